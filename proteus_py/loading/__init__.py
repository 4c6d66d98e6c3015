"""Code that was built ahead of time, made to look to the dispatcher like a Python function."""
