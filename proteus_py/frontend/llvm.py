"""llvmlite's IR builder. The package imports without it, so that precompiled kernels still run."""


class _Absent:
    """Stands for the types that modules make as they are imported. Nothing is lowered with it."""

    def __getattr__(self, name: str) -> "_Absent":
        return self

    def __call__(self, *arguments: object) -> "_Absent":
        return self


try:
    from llvmlite import ir
except ImportError:
    ir = _Absent()

__all__ = ["ir"]
