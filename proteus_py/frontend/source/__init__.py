"""Reads a Python function: its syntax tree, scopes, signature and annotations."""
