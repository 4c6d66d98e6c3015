"""Hides from LLVM what it would otherwise act on before anything is folded: loop pragmas, and
`__builtin_constant_p`."""

from ...ir import Module

HELD = "held."
ROLLED = "proteus.rolled"  # a loop may be unrolled whole, and the assembler is to leave it alone
UNROLLED_BEFORE = "llvm.loop.unroll.runtime.disable"  # as far as the user's compiler saw fit
_HINTS = tuple(
    f"llvm.loop.{name}" for name in ("unroll.count", "vectorize", "interleave", "distribute")
)


def hold_pragmas(module: Module) -> None:
    for node in list(module.metadata):
        if (label := module.metadata.label(node)).startswith(_HINTS):
            module.metadata.relabel(node, HELD + label)
    tests = [each for each in module.functions if each.intrinsic == "llvm.is.constant"]
    module.rename({each: HELD + each.name for each in tests})


def release_pragmas(module: Module) -> None:
    """LLVM obeys `unroll(full)` whatever the size, and a folded count may be any number. It obeys
    a plain `unroll` in the same way, up to a limit."""
    for node in list(module.metadata):
        if (label := module.metadata.label(node)) == "llvm.loop.unroll.full":
            module.metadata.relabel(node, "llvm.loop.unroll.enable")
        elif label.startswith(HELD):
            module.metadata.relabel(node, label.removeprefix(HELD))
    for function in module.functions:
        if function.name.startswith(f"{HELD}llvm."):
            module.merge(function, function.name.removeprefix(HELD))


def keep_rolled(module: Module) -> None:
    """It follows the optimizer."""
    for node in list(module.metadata):
        if module.metadata.label(node) == ROLLED:
            module.metadata.relabel(node, "llvm.loop.unroll.disable")


def unroll_again(module: Module) -> None:
    """For the candidate that unrolls more."""
    for node in list(module.metadata):
        if module.metadata.label(node) == UNROLLED_BEFORE:
            module.metadata.relabel(node, HELD + UNROLLED_BEFORE)
