"""What a mangled symbol says of a kernel."""

from ...core.demangling import demangled, signature_of, split_list

__all__ = ["demangled", "signature_of", "split_list"]
