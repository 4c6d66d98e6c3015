"""Kernels in JAX. Importing this imports JAX."""

from .calls import call

__all__ = ["call"]
