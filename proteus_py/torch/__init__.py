"""Kernels in PyTorch. Importing this imports PyTorch."""

from .custom_ops import custom_op

__all__ = ["custom_op"]
