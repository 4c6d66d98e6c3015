"""Lowers calls, and the functions that they reach."""
