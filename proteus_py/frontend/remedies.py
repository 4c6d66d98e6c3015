"""What to write in place of the things that people try, and that kernels do not have."""

from types import FunctionType, ModuleType

import numpy as np

from .language.marks import Placeholder
from .refusal import Refusal

_GENERAL = "call it before the launch and pass the result, or write it in plain Python"

_BY_NAME = {
    name: remedy
    for names, remedy in {
        "zeros ones empty full array asarray arange zeros_like empty_like ones_like list": (
            "a kernel allocates nothing: use a tuple, pj.local_array or pj.shared_array"
        ),
        "sum prod mean dot matmul cumsum min max argmin argmax norm any all sort sorted": (
            "write a loop; the built-in sum(), min(), max(), any() and all() take a 1-d array"
        ),
        "copy flatten": "assign it to a pj.local_array, as in own[:] = row",
        "ravel flat": "write .ravel() on a contiguous array, or loop over its axes",
        "transpose": "write .T",
        "str repr format": "print an f-string",
        "rand randn random randint uniform normal standard_normal default_rng": "use pj.random",
        "shape size ndim": "read the array's attribute of that name",
        "numel nelement": "write .size",
        "dim": "write .ndim",
        "map filter iter next product ndindex": "write `for` loops",
    }.items()
    for name in names.split()
}


def remedy_for(name: str, otherwise: str = _GENERAL) -> str:
    return _BY_NAME.get(name, otherwise)


def remedy_for_number(name: str, otherwise: str = _GENERAL) -> str:
    """For a function or a method of tensors, which NumPy may have for numbers."""
    name = "clip" if name == "clamp" else name
    found = vars(np).get(name)
    is_elementwise = isinstance(found, np.ufunc) and not found.signature
    return f"call np.{name} on a number" if is_elementwise or name == "clip" else otherwise


def remedy_for_call(target: object, name: str) -> str:
    home = str(getattr(target, "__module__", None)).partition(".")[0]
    return remedy_for(name, remedy_for_number(name) if home in ("torch", "jax") else _GENERAL)


def refuse_numba(target: object) -> None:
    """Names the port that was forgotten, where the error would be about Numba's own code."""
    home = target.__name__ if isinstance(target, ModuleType) else None
    homes = (home, getattr(target, "__module__", None), type(target).__module__)
    if any(str(name).partition(".")[0] in ("numba", "numba_cuda") for name in homes):
        raise Refusal(
            "this belongs to Numba",
            "write pj.function for a device function, pj.f32 and its kin for a type, and pj.grid, "
            "pj.thread_idx, pj.sync_threads and so on for the names in numba.cuda",
        )


def refuse_host_only(target: object) -> None:
    """For what this package offers to Python alone, where the error would be about its insides."""
    name, receiver = getattr(target, "__name__", None), getattr(target, "__self__", None)
    if isinstance(target, type) and issubclass(target, Placeholder):
        raise Refusal(f"a kernel cannot make a `{name}`", "make it before the launch")
    if type(target).__name__ == "Launcher" or (name == "forall" and hasattr(receiver, "_routine")):
        raise Refusal("only Python can launch a kernel", "call a @pj.function in a loop")
    home = str(target.__module__).split(".") if isinstance(target, FunctionType) else []
    if home[:2] in (["proteus_py", "api"], ["proteus_py", "devices"]):
        raise Refusal(f"only Python can call pj.{name}", "call it before or after the launch")
