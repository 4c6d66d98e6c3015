"""Walks statements and expressions."""
