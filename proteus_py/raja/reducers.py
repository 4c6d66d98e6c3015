"""Reducers, as the host sees them. In a loop each is replaced by an accumulator.

A loop leaves one partial result for each block, where it ran, and `get` combines those in a fixed
order. So there are no atomics, and a loop on a GPU need not wait.
"""

import math
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np
from numpy import empty

import proteus_py as pj
from proteus_py.deferred import run_queued

from . import accumulators, scratch
from .integers import integers
from .planning import MOST_PARTIALS
from .wrappers import gather

_KINDS = {"b": "bools", "i": "integers", "u": "integers", "f": "floats", "c": "complex numbers"}
_KIND_OF = {np.dtype(code).type: np.dtype(code).kind for code in "?bhilqBHILQefdFD"}
_NOWHERE = np.int64(np.iinfo(np.int64).max)
_FIRST_LANE = np.zeros((), np.int64)


class _Form:
    """What a kernel has to know of a reducer. There is one for each kind and type of state."""

    def __init__(self, kind: type[accumulators.Accumulator], identity: accumulators.State) -> None:
        self.kind, self.identity = kind, identity
        self.record = np.dtype([("", type(item)) for item in identity], align=True)


_FLOAT_SUM = _Form(accumulators.Sum, (np.float64(0),))
_forms: dict[tuple[type, ...], _Form] = {(accumulators.Sum, np.float64): _FLOAT_SUM}


class _Borrowed:
    """A reducer's partial results on a GPU."""

    __slots__ = ("array", "filled")

    def __init__(self, array: pj.DeviceArray) -> None:
        self.array, self.filled = array, 0

    def __del__(self) -> None:
        scratch.give_back(self.array)


def extreme(dtype: np.dtype[Any], is_highest: bool) -> Any:
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if is_highest else np.iinfo(dtype).min)
    return dtype.type(is_highest if dtype.kind == "b" else math.inf if is_highest else -math.inf)


class Reducer(pj.Placeholder):
    _takes: ClassVar[str]  # the kinds of dtype
    _kind: type[accumulators.Accumulator]
    _is_python = True  # whether the result is a Python number
    _filled = 1  # of the host's records
    _on_gpu: _Borrowed | None = None

    def __init__(self, initial: Any) -> None:
        self.reset(initial)

    def _neutral(self, dtype: np.dtype[Any]) -> accumulators.State:
        return (dtype.type(0),)

    def _number(self, initial: Any) -> Any:
        """Every `reset` begins here."""
        run_queued(self)
        self._is_python, number = not isinstance(initial, np.generic), initial
        if type(initial) is float and "f" in self._takes:
            return np.float64(initial)
        if type(initial) not in _KIND_OF and isinstance(initial, (int, float, complex, np.generic)):
            number = np.asarray(initial)[()]
        if _KIND_OF.get(type(number), "?") not in self._takes:
            kinds = " or ".join(dict.fromkeys(_KINDS[kind] for kind in self._takes))
            raise pj.ConfigError(
                f"a {type(self).__name__} works on {kinds}, and cannot start from {initial!r}"
            )
        if self._is_python and number.dtype.kind == "u" and "f" in self._takes:
            raise pj.ConfigError(
                f"a {type(self).__name__} cannot start from {initial}, which is beyond a 64-bit "
                "int; start from sys.maxsize, or from a numpy.uint64 if no value is negative"
            )
        return number

    def _start(self, state: accumulators.State) -> None:
        if not (form := _forms.get(key := (self._kind, *map(type, state)))):
            form = _forms.setdefault(key, _Form(self._kind, self._neutral(state[0].dtype)))
        self._form, self._on_host = form, empty(MOST_PARTIALS, form.record)
        self._on_host[0] = state
        self._filled, self._on_gpu = 1, None

    def reset(self, initial: Any) -> None:
        """Starts again. The result has the type of `initial`."""
        self._start((self._number(initial),))

    def _lend_on_cpu(self) -> tuple[Any, ...]:
        """What a reducing kernel takes."""
        return self._kind, self._form.identity, self._on_host, self._filled

    def _lend_on_gpu(self, gpu: int | None) -> tuple[Any, ...]:
        if self._on_gpu is not None and gpu not in (None, self._on_gpu.array.device):
            self._settle()
        if self._on_gpu is None:
            self._on_gpu = _Borrowed(scratch.borrow(gpu, MOST_PARTIALS, self._form.record))
        return self._kind, self._form.identity, self._on_gpu.array, self._on_gpu.filled

    def _note(self, device: str, partials: int) -> None:
        if device == "cpu":
            self._filled = partials if partials > self._filled else self._filled
        elif self._on_gpu is not None and partials > self._on_gpu.filled:
            self._on_gpu.filled = partials

    def _settle(self) -> Any:
        """Leaves the whole result in the host's first record, and returns that as a tuple."""
        run_queued(self)
        if self._filled > 1:
            gather(self._kind, self._on_host, self._filled, None)
            self._filled = 1
        if (borrowed := self._on_gpu) is not None:
            if filled := borrowed.filled:
                gather(self._kind, borrowed.array.to_host(filled), filled, self._on_host)
            self._on_gpu = None
        return self._on_host.item(0)

    def _take(self, method: str, *arguments: Any) -> None:
        """Outside a loop."""
        run_queued(self)
        fields = tuple(self._on_host[name] for name in self._on_host.dtype.names or ())
        with np.errstate(all="ignore"):
            getattr(self._kind(fields, _FIRST_LANE), method)(*arguments)

    def get(self) -> Any:
        """The result so far. It waits for the loops that are still running."""
        result = self._settle()[0]
        return result if self._is_python else self._on_host[0][0]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._on_host.dtype[0]}>"

    def __reduce__(self) -> Any:
        raise TypeError("a reducer cannot be copied or pickled; use the result of its get()")


class ReduceSum(Reducer):
    """With `reproducible`, a sum of floats has the same bits under every policy."""

    _takes, _is_reproducible = "iufc", False
    _kind: type[accumulators.Accumulator] = accumulators.Sum

    def __init__(self, initial: Any = 0.0, *, reproducible: bool = False) -> None:
        if type(initial) is float and not reproducible:  # a solver makes several in each step
            self._form, self._on_host = _FLOAT_SUM, empty(MOST_PARTIALS, _FLOAT_SUM.record)
            self._on_host[0] = (initial,)
        else:
            self._is_reproducible = reproducible
            self.reset(initial)

    def _neutral(self, dtype: np.dtype[Any]) -> accumulators.State:
        digits = 5 if self._kind is accumulators.DigitSum else 0
        return dtype.type(0), *[np.int64(0)] * digits

    def reset(self, initial: Any = 0.0) -> None:
        number = self._number(initial)
        if not self._is_reproducible or number.dtype.kind in "iu":
            self._kind = accumulators.Sum
            self._start((number,))
        elif number.dtype.kind == "c":
            raise pj.ConfigError("a reproducible sum is real; use one for each part")
        else:
            self._kind = accumulators.DigitSum
            self._start(self._neutral(number.dtype))
            self.add(number)

    def get(self) -> Any:
        """The result so far. It waits for the loops that are still running."""
        state = self._settle()
        if self._kind is accumulators.Sum or state[0] != 0:
            return state[0] if self._is_python else self._on_host[0][0]
        _, place, *digits = state
        bits = accumulators.DIGIT_BITS
        whole = sum(digit << bits * at for at, digit in enumerate(reversed(digits)))
        try:
            total = float(whole * Fraction(2) ** (bits * (place - 1) - 1075))
        except OverflowError:
            total = math.copysign(math.inf, whole)
        with np.errstate(over="ignore"):
            return total if self._is_python else self._form.identity[0].dtype.type(total)

    def add(self, value: Any) -> None:
        self._take("add", value)


class _Extreme(Reducer):
    _takes = "biuf"
    _seeks_least: ClassVar[bool]

    def _neutral(self, dtype: np.dtype[Any]) -> accumulators.State:
        return (extreme(dtype, self._seeks_least),)

    def _number(self, initial: Any) -> Any:
        number = super()._number(initial)
        return number if number == number else extreme(number.dtype, self._seeks_least)


class ReduceMin(_Extreme):
    """The least value. NaNs are ignored."""

    _kind, _seeks_least = accumulators.Min, True

    def min(self, value: Any) -> None:
        self._take("min", value)


class ReduceMax(_Extreme):
    """The greatest value. NaNs are ignored."""

    _kind, _seeks_least = accumulators.Max, False

    def max(self, value: Any) -> None:
        self._take("max", value)


class _Located(_Extreme):
    def __init__(self, initial: Any, location: int | tuple[int, ...] = -1) -> None:
        self.reset(initial, location)

    def _neutral(self, dtype: np.dtype[Any]) -> accumulators.State:
        return *super()._neutral(dtype), *[_NOWHERE] * self._rank

    def reset(self, initial: Any, location: int | tuple[int, ...] = -1) -> None:
        number, indices = self._number(initial), integers("a location", location)
        self._rank, self._is_tuple = len(indices), isinstance(location, tuple | list)
        self._start((number, *map(np.int64, indices)))

    def get_loc(self) -> Any:
        """Where the result was found. Among equal values, the lowest location."""
        indices = self._settle()[1:]
        return indices if self._is_tuple else indices[0]


class ReduceMinLoc(_Located):
    """The least value and its location, an int or a tuple of them."""

    _kind, _seeks_least = accumulators.MinLoc, True

    def minloc(self, value: Any, location: Any) -> None:
        self._take("minloc", value, location)


class ReduceMaxLoc(_Located):
    """The greatest value and its location, an int or a tuple of them."""

    _kind, _seeks_least = accumulators.MaxLoc, False

    def maxloc(self, value: Any, location: Any) -> None:
        self._take("maxloc", value, location)


class ReduceBitOr(Reducer):
    _kind, _takes = accumulators.BitOr, "biu"

    def or_(self, value: Any) -> None:
        self._take("or_", value)


class ReduceBitXor(Reducer):
    _kind, _takes = accumulators.BitXor, "biu"

    def xor(self, value: Any) -> None:
        self._take("xor", value)


class ReduceBitAnd(Reducer):
    _kind, _takes = accumulators.BitAnd, "biu"

    def _neutral(self, dtype: np.dtype[Any]) -> accumulators.State:
        return (~dtype.type(0),)

    def and_(self, value: Any) -> None:
        self._take("and_", value)
