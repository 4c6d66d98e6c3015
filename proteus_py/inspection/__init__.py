"""The text of each stage of a compile, and how it differs from the generic kernel's."""
