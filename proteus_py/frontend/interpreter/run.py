"""The meaning of what rewritten code does, and the running of a launch."""

import ast
import bdb
import dataclasses
import enum
import functools
import inspect
import itertools
import linecache
import math
import operator
import sys
import traceback
from collections.abc import Callable, Sequence
from types import CodeType, FrameType, FunctionType, MethodType, TracebackType
from typing import Any

import numpy as np

from ...core.errors import LaunchError
from ..captures.copies import substitute
from ..emission.joins import RESULT, Joins, Meeting, call_key
from ..language.stub import Stub, interpreting
from ..library import CHECKED, REPLACEMENTS
from ..library.compiling import in_kernel
from ..model.types import Scalar
from ..operations.clamps import is_conversion, is_extreme
from ..refusal import Place
from ..source.annotations import evaluated, expected_types
from ..source.definitions import Definition
from ..source.routine import Routine
from . import functions, memory, numbers, threads
from .debugger import filtered, is_debugger, showing_only
from .rewrite import BINARY_OPERATORS, is_rewritten, rewrite
from .settling import meeting_for, settled

Function = Callable[..., Any]

_WITHOUT_THREADS: dict[str, Function] = {
    **functions.STUBS,
    **memory.ATOMICS,
    "substitute": substitute,
    "local_array": memory.uninitialized,
    "thread_fence": lambda scope: None,
}
_RUN_AS_THEY_ARE = ("collections", "enum", "numpy")
_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "pow": "**", "lshift": "<<"
}  # fmt: skip


def _own(value: Any, name: str) -> Any:
    """A member of a class of the user's, which is kernel code too."""
    if isinstance(value, tuple | enum.Enum) or dataclasses.is_dataclass(type(value)):
        return inspect.getattr_static(type(value), name, None)
    return None


def _has_source(function: object) -> bool:
    return (
        isinstance(function, FunctionType)
        and function.__globals__.get("__name__", "").partition(".")[0] not in _RUN_AS_THEY_ARE
        and function.__globals__.get("__package__") != __package__
        and not function.__code__.co_qualname.startswith("__create_fn__")  # by dataclasses
        and not is_debugger(function)
    )


class _Target:
    """Stands for an array or a record on the left of an assignment."""

    _pair: tuple["Interpreter", Any]

    def __init__(self, interpreter: "Interpreter", owner: Any) -> None:
        object.__setattr__(self, "_pair", (interpreter, owner))

    def __getitem__(self, index: Any) -> "_Operand":
        interpreter, owner = self._pair
        return _Operand(interpreter, interpreter.item(owner, index))

    def __setitem__(self, index: Any, value: Any) -> None:
        interpreter, owner = self._pair
        if isinstance(owner, np.ndarray | np.void):
            memory.store(owner, index, value)
        else:
            interpreter.resolve(type(owner).__setitem__)(owner, index, value)

    __getattr__ = __getitem__
    __setattr__ = __setitem__


class _Operand:
    """Stands for a side of a comparison, or for the old value in `a[i] += x`."""

    def __init__(self, interpreter: "Interpreter", value: Any) -> None:
        self._interpreter, self._value = interpreter, value

    def update(self, name: str, other: Any) -> Any:
        return self._interpreter.augmented(name, self._value, other)

    def compare(self, name: str, other: "_Operand") -> Any:
        return self._interpreter.compare(name, self._value, other._value)


for _name in BINARY_OPERATORS:
    setattr(_Operand, f"__i{_name}__", functools.partialmethod(_Operand.update, _name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(_Operand, f"__{_name}__", functools.partialmethod(_Operand.compare, _name))


class Interpreter:
    """Serves one signature of one kernel. Rewritten code calls its public methods."""

    def __init__(self, routine: Routine, joins: Joins, blockwise: bool) -> None:
        self._routine, self._meetings, self._blockwise = routine, joins.meetings(), blockwise
        self._constants = joins.constants
        self._sites: list[list[Meeting]] = []
        self._codes: dict[tuple[object, ...], CodeType] = {}
        self._debugged: set[int] = set()  # ids of the codes that have debug=True
        self._unchecked: set[int] = set()  # and of those that wrap on purpose
        self._definitions: dict[str, Definition] = {}  # one of each file
        self.get_trace, self.set_trace = sys.gettrace, sys.settrace
        self.filter_trace = functools.partial(functools.partial, filtered, self._is_users)
        self._built_in: dict[int, Function] = {
            id(function): meaning for function, meaning in self._built_ins().items()
        }

    def _is_users(self, code: CodeType) -> bool:
        return is_rewritten(code, self) and not self._definitions[code.co_filename].is_ours

    def _built_ins(self) -> dict[object, Function]:
        binary = {name: functools.partial(self.binary, name) for name in BINARY_OPERATORS}
        unary = {n: functools.partial(self.unary, n) for n in ("neg", "pos", "invert", "abs")}
        return {
            **{getattr(operator, f"__{name}__"): f for name, f in (binary | unary).items()},
            **{
                getattr(math, name): functools.partial(self._math, getattr(math, name))
                for name, *_ in self._constants
            },
            abs: unary["abs"],
            min: functools.partial(self._extreme, "lt"),
            max: functools.partial(self._extreme, "gt"),
            in_kernel: lambda: True,
            round: functions.round_,
            operator.index: lambda number: numbers.convert(number, int),
        }

    def _as_folded(self, name: str, given: Sequence[Any], result: Any) -> Any:
        """Python's result, if the kernel makes this call on literals."""
        if type(result) is not float or not all(map(numbers.is_weak, given)):
            return result
        return self._constants.get(call_key(name, given), result)

    def _math(self, function: Function, *given: Any) -> Any:
        meaning = functions.find(function) or function
        return self._as_folded(function.__name__, given, meaning(*given))

    def _rewritten(self, function: FunctionType, routine: Routine | None = None) -> Function:
        original = function.__code__
        if is_rewritten(original, self):
            return function
        debug = bool(routine and routine.options.debug)
        key = original, original.co_filename, debug, *expected_types(function).items()
        if key not in self._codes:
            definition = (routine or Routine(function)).definition
            self._definitions[definition.file] = definition
            annotated = {
                name: type_.dtype.name
                for name, type_ in expected_types(function).items()
                if isinstance(type_, Scalar) and not type_.weak
            }
            self._codes[key] = rewrite(
                original, definition, annotated, self._meetings, self._sites, self
            )
            if debug:
                self._debugged.add(id(self._codes[key]))
            if definition.is_library and function not in CHECKED:
                self._unchecked.add(id(self._codes[key]))
        code = self._codes[key]
        cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in code.co_freevars)
        copy = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    def resolve(self, target: Any) -> Any:
        """What to call in place of `target`."""
        if meaning := self._built_in.get(id(target)):
            return meaning
        if isinstance(target, Stub):
            return target
        if not isinstance(target, np.ufunc) and id(target) in REPLACEMENTS:
            target = REPLACEMENTS[id(target)]
        if isinstance(target, FunctionType):
            return self._rewritten(target) if _has_source(target) else target
        if isinstance(target, MethodType):
            return MethodType(self.resolve(target.__func__), target.__self__)
        if isinstance(target, functools.partial):
            return functools.partial(self.resolve(target.func), *target.args, **target.keywords)
        if isinstance(routine := getattr(target, "_routine", None), Routine):
            return self._rewritten(routine.function, routine)
        return functions.find(target) or self._method(target, "__call__") or target

    def resolve_within(self, around: Any, target: Any) -> Any:
        """The same, where the result is an argument of `around`."""
        usual = self.resolve(target)
        if is_extreme(around) and is_conversion(target):
            return functools.partial(functions.clamped, target, usual)
        is_inner = is_extreme(around) and is_extreme(target)
        return functools.partial(usual, is_clamped=True) if is_inner else usual

    def _method(self, value: Any, name: str) -> Function | None:
        member = _own(value, name)
        if _has_source(member) or hasattr(member, "_routine"):
            return MethodType(self.resolve(member), value)
        return None

    def binary(self, name: str, a: Any, b: Any) -> Any:
        operation, a, b = getattr(operator, f"__{name}__"), memory.element(a), memory.element(b)
        if method := self._method(a, f"__{name}__"):
            return method(b)
        if method := self._method(b, f"__r{name}__"):
            return method(a)
        are_flags = name in ("and", "or", "xor") and numbers.is_weak(a) and numbers.is_weak(b)
        are_flags &= isinstance(a, enum.Flag) or isinstance(b, enum.Flag)
        if numbers.kind_of(a) and numbers.kind_of(b) and not are_flags:
            result = self._watched(_SYMBOLS.get(name, ""), a, b, numbers.binary(operation, a, b))
            return self._as_folded(name, (a, b), result) if name == "pow" else result
        return operation(a, b)

    def _is_watched(self) -> bool:
        """Whether debug=True holds in the code that is running."""
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        codes = [id(frame.f_code) for frame in frames if is_rewritten(frame.f_code, self)]
        return codes[0] not in self._unchecked and not self._debugged.isdisjoint(codes)

    def _watched(self, symbol: str, a: Any, b: Any, result: Any) -> Any:
        problem = self._debugged and numbers.problem_with(symbol, a, b, result)
        if problem and self._is_watched():
            raise problem
        return result

    def comparand(self, value: Any) -> _Operand:
        return _Operand(self, memory.element(value))

    def compare(self, name: str, a: Any, b: Any) -> Any:
        method = self._method(a, f"__{name}__")
        return method(b) if method else getattr(operator, name)(*numbers.beside_bfloat16(a, b))

    def augmented(self, name: str, a: Any, b: Any) -> Any:
        if method := self._method(a, f"__i{name}__"):
            return method(memory.element(b))
        if not isinstance(a, np.ndarray):
            return self.binary(name, a, b)
        memory.store(a, ..., self.binary(name, a, b))
        return a

    def unary(self, name: str, value: Any) -> Any:
        operation, value = getattr(operator, f"__{name}__"), memory.element(value)
        if method := self._method(value, f"__{name}__"):
            return method()
        if not numbers.kind_of(value) or (name == "invert" and isinstance(value, enum.Flag)):
            return operation(value)
        result = functions.absolute(value) if name == "abs" else numbers.unary(operation, value)
        negates = name == "neg" or (name == "abs" and numbers.is_integer(value) and value < 0)
        return self._watched("-", 0, value, result) if negates else result

    def _extreme(self, better: str, *items: Any, key: Any = None, is_clamped: bool = False) -> Any:
        if not (items := tuple(items[0]) if len(items) == 1 else items):
            raise ValueError("min() and max() need at least one item")
        are_ints = all(numbers.fits_always(memory.element(item)) for item in items)
        first, *others = items if are_ints else map(numbers.bounded, items)
        measure = self.resolve(key) if key else lambda item: item
        for other in others:
            wins = self.compare(better, measure(other), measure(first))
            first = numbers.meet(other, first) if wins else numbers.meet(first, other)
        return first if is_clamped else numbers.bounded(first)

    def item(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, np.ndarray):
            return memory.load(owner, index)
        method = self._method(owner, "__getitem__")
        return method(index) if method else owner[index]

    def target(self, owner: Any) -> _Target:
        return _Target(self, owner)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, np.ndarray | np.void) and name in (owner.dtype.names or ()):
            if isinstance(owner, np.void) or not hasattr(np.ndarray, name):
                return owner[name]
        elif isinstance(owner, np.ndarray) and name in memory.METHODS:
            return functools.partial(memory.METHODS[name], owner)
        elif name in functions.METHODS and numbers.kind_of(owner):
            return functools.partial(functions.METHODS[name], owner)
        elif isinstance(member := _own(owner, name), property):
            return self.resolve(member.fget)(owner)
        return getattr(owner, name)

    def annotated(self, dtype: str, number: Any) -> Any:
        return numbers.convert(number, np.dtype(dtype).type)

    def annotated_by(self, annotation: Callable[[], object], value: Any) -> Any:
        wanted = evaluated(annotation)
        converts = isinstance(wanted, Scalar) and not wanted.weak
        return numbers.convert(value, np.dtype(wanted.dtype).type) if wanted and converts else value

    def assertion(self, *parts: Any) -> str:
        return ": ".join(map(str, parts))

    def settle(self, site: int, value: Any) -> Any:
        meeting = meeting_for(self._sites[site], sys._getframe(1).f_locals)
        return settled(value, meeting.joined.get(RESULT))

    def settle_variable(self, site: int, name: str) -> Any:
        variables = sys._getframe(1).f_locals
        return settled(
            variables.get(name), meeting_for(self._sites[site], variables).joined.get(name)
        )

    def _call_site(self) -> tuple[object, ...]:
        frame: FrameType | None = sys._getframe()
        while frame and not is_rewritten(frame.f_code, self):
            frame = frame.f_back
        assert frame
        return frame.f_code.co_filename, _position(frame.f_code, frame.f_lasti)

    def _perform(self, thread: threads.Thread | None, name: str, *arguments: Any) -> Any:
        if function := _WITHOUT_THREADS.get(name):
            return function(*arguments)
        if thread is None:
            raise LaunchError("a function that is called from Python has no threads")
        if name == "shared_array":
            return thread.block.shared_array(self._call_site(), *arguments)
        return threads.OPERATIONS[name](thread, *arguments)

    def _failure(self, error: Exception, thread: threads.Thread | None) -> LaunchError:
        """Its traceback ends at the user's line, which is where pdb.pm() then starts."""
        last, entry = None, error.__traceback__
        while entry:
            if self._is_users(entry.tb_frame.f_code):
                last = entry
            entry = entry.tb_next
        is_worded = isinstance(error, AssertionError | IndexError) and error.args
        words = [] if is_worded else [type(error).__name__]
        text = ": ".join([self._routine.function.__name__, *words, *map(str, error.args)])
        if last:
            last.tb_next = None
            text += f"\n{_place(last)}"
        failure = LaunchError(f"{text}\nIn {thread}." if thread else text)
        return failure.with_traceback(error.__traceback__)

    def _call(self, arguments: Sequence[Any], thread: threads.Thread | None) -> Any:
        count = self._routine.function.__code__.co_argcount
        names = self._routine.function.__code__.co_varnames[count:]
        keywords = dict(zip(names, arguments[count:], strict=False))
        outer = getattr(interpreting, "perform", None)
        interpreting.perform = functools.partial(self._perform, thread)
        try:
            with np.errstate(all="ignore"), showing_only(self._is_users):
                function = self._rewritten(self._routine.function, self._routine)
                return function(*arguments[:count], **keywords)
        except bdb.BdbQuit:
            raise
        except Exception as error:
            raise self._failure(error, thread) from None
        finally:
            interpreting.perform = outer

    def run(self, arguments: Sequence[Any], launch: threads.Launch) -> Any:
        """`arguments` are in the order of the parameters, and all arrays in them are NumPy's."""
        if not self._routine.is_kernel:
            return self._call(arguments, None)
        body = functools.partial(self._call, arguments)
        for block in threads.blocks_of(launch):
            try:
                (block.run_together if self._blockwise else block.run_in_turn)(body)
            except threads.Deadlock as error:
                raise LaunchError(f"{self._routine.function.__name__}: {error}") from None
        return None


def _position(code: CodeType, instruction: int) -> tuple[Any, ...]:
    return next(itertools.islice(code.co_positions(), instruction // 2, None))


def _place(entry: TracebackType) -> Place:
    code = entry.tb_frame.f_code
    line, end_line, column, end_column = _position(code, entry.tb_lasti)
    line = line or code.co_firstlineno
    node = ast.Pass(
        lineno=line, end_lineno=end_line, col_offset=column or 0, end_col_offset=end_column
    )
    return Place(code.co_filename, code.co_name, node, linecache.getline(code.co_filename, line))
