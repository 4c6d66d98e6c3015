"""Functions that Python code declares and a link input defines, and their calls."""

import inspect
from collections.abc import Sequence
from typing import Any

from ...core.errors import LaunchError
from ...core.link_input import External, LinkInput, origins
from ..captures.captured import capture
from ..emission.conversions import convert
from ..emission.emitter import Emitter
from ..emission.print_and_fail import fail_if
from ..model.types import F64, FLOAT, Scalar
from ..model.values import IR_TYPES, NONE, Operand, Value, i64
from ..operations.arrays import axes_of, element_if_0d, note_write
from ..operations.overflow import require_fit
from ..refusal import Refusal
from ..source.annotations import Array, Expected, admits, meaning

NOT_DENSE = "`{}` is a view with gaps, or is not in C order; pass a contiguous copy of it"


def require_dense(e: Emitter, array: Value, itemsize: int, name: str) -> None:
    size, gaps = i64(itemsize), IR_TYPES["i1"](0)
    for extent, stride in reversed(axes_of(array)):
        is_long = e.ir.icmp_signed(">", extent, i64(1))
        gaps = e.ir.or_(gaps, e.ir.and_(is_long, e.ir.icmp_signed("!=", stride, size)))
        size = e.ir.mul(size, extent)
    fail_if(e, e.ir.and_(gaps, e.ir.icmp_signed("!=", size, i64(0))), NOT_DENSE.format(name))


def inputs_in_force(e: Emitter, own: Sequence[LinkInput] = ()) -> tuple[LinkInput, ...]:
    """A caller's come before its callee's."""
    return tuple(dict.fromkeys([*e.user.options.link, *e.options.link, *own]))


def symbol_for(e: Emitter, symbol: str, types: tuple[str, ...], own: Sequence[LinkInput]) -> str:
    """The name under which the compiler will supply the function, for a call made here."""
    unit, inputs = e.unit, inputs_in_force(e, own)
    unit.inputs += [each for each in inputs if each not in unit.inputs]
    external = External(symbol, types, tuple(map(unit.inputs.index, inputs)))
    if external not in unit.externals:
        unit.externals.append(external)
    unit.communicates = True  # as far as can be known
    return f"extern.{unit.externals.index(external)}"


def _spelled(wanted: Expected | None) -> str:
    if isinstance(wanted, Array):
        return f"{'void' if wanted.dtype is None or wanted.dtype.names else wanted.dtype.name}*"
    return wanted.dtype.name if wanted else "void"


class Extern:
    """What `@pj.extern` returns. Only compiled code can call it."""

    def __init__(
        self,
        name: str,
        symbol: str,
        annotations: dict[str, Any],
        defaults: dict[str, Any],
        read_only: tuple[str, ...],
        link: tuple[LinkInput, ...],
        place: str,
    ) -> None:
        """`annotations` are those of the parameters in order, and then of "return"."""
        self._given = name, symbol, annotations, defaults, read_only, link, place
        self.__name__, self._symbol, self._place = name, symbol, place
        self._read_only, self._link = read_only, link
        self._parameters = {each: meaning(given) for each, given in annotations.items()}
        self._result = self._parameters.pop("return")
        self._types = tuple(map(_spelled, [self._result, *self._parameters.values()]))
        self._defaults = defaults

    def __reduce__(self) -> tuple[Any, ...]:
        return Extern, self._given

    def __repr__(self) -> str:
        return f"<extern {self.__name__}>"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise LaunchError(
            f"`{self.__name__}` ({self._place}) is defined by a link input, so only compiled code "
            "can call it; call it from a @pj.function or a kernel, with `interpret` off"
        )

    def _bind(self, arguments: Sequence[Value], keywords: dict[str, Value]) -> dict[str, Value]:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature(
            [
                inspect.Parameter(n, kind, default=self._defaults.get(n, inspect.Parameter.empty))
                for n in self._parameters
            ]
        )
        try:
            return dict(signature.bind(*arguments, **keywords).arguments)
        except TypeError as error:
            remedy = f"its parameters are {signature}"
            raise Refusal(f"{self.__name__}(): {error}", remedy) from None

    def _operand(self, e: Emitter, name: str, value: Value) -> Operand:
        wanted = self._parameters[name]
        assert wanted
        if isinstance(wanted, Scalar):
            value = element_if_0d(e, value)
        if not admits(wanted, value.type):
            raise Refusal(
                f"the parameter `{name}` of `{self.__name__}` is declared as {wanted}, "
                f"but is {value.type}",
                "convert the value, or change the declaration",
            )
        if isinstance(wanted, Scalar):
            require_fit(e, value, wanted)
            return convert(e, value, wanted).parts[0]
        if name not in self._read_only:
            note_write(e, value)
        require_dense(e, value, value.type.itemsize, name)  # type: ignore[attr-defined]
        return value.first

    def _lower_call(
        self, e: Emitter, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Value:
        label = External(self._symbol, self._types, ()).label
        origins[label] = f"its declaration in {self._place}"
        given = self._bind(arguments, keywords)
        operands = [
            self._operand(e, name, given.get(name) or capture(e, self._defaults[name], name))
            for name in self._parameters
        ]
        result, symbol = e.allocate(8), symbol_for(e, self._symbol, self._types, self._link)
        threw = e.external(symbol, "i1", *operands, result)
        fail_if(e, threw, f"`{self.__name__}` threw a C++ exception")
        if not isinstance(self._result, Scalar):
            return NONE
        stored = F64 if self._result is FLOAT else self._result
        value = Value(stored, (e.ir.load(result, typ=IR_TYPES[stored.parts[0]]),))
        return convert(e, value, self._result)
