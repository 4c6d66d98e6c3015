"""Compiled code by key: in memory, then on disk."""
