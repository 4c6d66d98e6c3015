"""The state of lowering, and the steps that all lowerings share."""
