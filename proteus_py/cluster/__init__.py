"""Compiles each specialization once for all the ranks of a job."""
