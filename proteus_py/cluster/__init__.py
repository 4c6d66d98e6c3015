"""Compiling once for many processes: among the ranks of a job, and ahead of a run."""
