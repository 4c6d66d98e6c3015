"""The functions that the front end lowers itself."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..emission.emitter import Emitter
from ..language.stub import Stub
from ..model.values import Value, static
from ..refusal import Refusal

Lowering = Callable[..., Value]  # of an Emitter, and the call's arguments as Values
Intrinsic = Callable[[Emitter, Sequence[Value], dict[str, Value]], Value]
_L = TypeVar("_L", bound=Lowering)

INTRINSICS: dict[int, Intrinsic] = {}  # by the function's id, since not every object has a hash


def checked(target: object, lowering: Lowering) -> Intrinsic:
    """Binds the arguments: for a stub as it is declared, and otherwise as the lowering is."""

    def lower(e: Emitter, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        is_stub = isinstance(target, Stub)
        signature = _signature(target.declaration if isinstance(target, Stub) else lowering)
        try:
            bound = signature.bind(*([] if is_stub else [e]), *arguments, **keywords)
        except TypeError as error:
            name = getattr(target, "name" if is_stub else "__name__")
            remedy = "see the language reference"
            if "mask" in signature.parameters:
                call = ", ".join(signature.parameters).replace("mask", "mask=mask")
                remedy = f"write {name}({call}); the mask comes last, and may be left out"
            raise Refusal(f"{name}() in a kernel: {error}", remedy) from None
        if not is_stub:
            return lowering(e, *arguments, **keywords)
        parameters = signature.parameters.values()
        return lowering(e, *(bound.arguments.get(p.name) or static(p.default) for p in parameters))

    return lower


_signature = functools.cache(inspect.signature)


def lowers(*targets: object) -> Callable[[_L], _L]:
    def register(lowering: _L) -> _L:
        INTRINSICS.update({id(target): checked(target, lowering) for target in targets})
        return lowering

    return register
