"""Lowers operators and indexing on numbers, flags, tuples and arrays."""
