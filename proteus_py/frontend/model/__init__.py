"""What the front end knows of a value while it compiles: its type, and its operands in the IR."""
