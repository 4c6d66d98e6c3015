"""@kernel and @function."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, Never, Self, TypeVar, Unpack, overload

from ..compiler.targets import check_target
from ..core.config import JIT_MODES
from ..core.effort import checked_effort
from ..core.errors import CompileError, ConfigError
from ..core.link_input import LinkInput
from ..dispatch import head_start
from ..dispatch.dispatcher import FOLLOW_ARRAYS, Dispatcher
from ..dispatch.folding import GUESS, parameter_in
from ..dispatch.specialization import Specialization
from ..frontend.source.routine import Options, Routine
from ..frontend.source.signatures import signature_of
from ..inspection.choices import Choice

if TYPE_CHECKING:
    import typing_extensions

    from .options import FunctionOptions, KernelOptions
    from .pickling import Packer

    _Result = typing_extensions.TypeVar("_Result", covariant=True, default=Any)
else:
    _Result = TypeVar("_Result", covariant=True)  # it has no `default` before Python 3.13


class Decorated(Dispatcher):
    __qualname__: str

    def __init__(self, routine: Routine, specialize: tuple[str, ...], jit: str | None) -> None:
        # Not its __dict__, which `functools.wraps` may have filled from another kernel.
        functools.update_wrapper(self, routine.function, updated=())
        super().__init__(routine, specialize, jit)

    @property
    def py_func(self) -> FunctionType:
        """The function as it was written."""
        return self._routine.function

    @property
    def specializations(self) -> list[Specialization]:
        """Those that this process has made or loaded, oldest first."""
        entered = [s for tuner in list(self._tuners.values()) for s in tuner.specializations]
        return sorted({*list(self._specializations.values()), *entered}, key=lambda s: s._serial)

    @property
    def choices(self) -> list[Choice]:
        """How the candidates stand under `jit="auto"`, for each set of constants."""
        return [choice for tuner in list(self._tuners.values()) if (choice := tuner.choice)]

    def linked_with(self, *inputs: object) -> Self:
        """A copy that looks for external functions in `inputs` first. They are as in `link`."""
        from .linking import read_inputs

        return self._relinked(read_inputs(inputs, self.__name__))

    def _relinked(self, inputs: tuple[LinkInput, ...]) -> Self:
        routine = copy.copy(self._routine)
        routine.options = Options(link=inputs) | routine.options
        return type(self)(routine, self._specialize_names, self._jit)

    def __reduce__(self) -> str | tuple[Any, ...]:
        from .pickling import Packer, is_importable

        return self.__qualname__ if is_importable(self) else self._reduce_by_value(Packer())

    def _reduce_by_value(self, packer: "Packer") -> tuple[Any, ...]:
        names = "auto" if GUESS in self._specialize_names else self._specialize_names
        options = {**vars(self._routine.options), "specialize": names}
        options["device"], options["effort"] = self._routine.device, self._routine.effort
        decorate = functools.partial(_decorate, type(self), jit=self._jit, **options)
        return decorate, (packer.routine(self._routine),)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} {self.__name__}>"


def _target(target: str | None) -> str:
    return FOLLOW_ARRAYS if target is None else check_target(target)


class Kernel(Decorated):
    """Launch it with `kernel[grid, block](...)` or `kernel.forall(count)(...)`."""

    if TYPE_CHECKING:
        # So that a plain call is an error, which names the remedy.
        def __call__(self, *, use_brackets_or_forall: Never) -> None: ...

    def compile(
        self,
        /,
        *arguments: Any,
        grid: Any = None,
        block: Any = None,
        count: Any = None,
        target: str | None = None,
        **keywords: Any,
    ) -> Specialization:
        """The code that a launch would run, as `[grid, block]` or as `forall(count, block)`.

        Host arrays stand in for device arrays of the same type and layout. The target follows
        the arrays unless it is given. The launch shape defaults to one block of 256 threads.
        """
        if count is not None and grid is not None:
            raise ConfigError(f"{self.__name__}: compile() takes `grid` or `count`, not both")
        if count is None:
            launcher = self[1 if grid is None else grid, 256 if block is None else block]
        else:
            launcher = self.forall(count, block)
        compiled: Specialization = self._compile(launcher, _target(target), *arguments, **keywords)
        return compiled


class Function(Decorated, Generic[_Result]):
    """Call it from a kernel, or from Python, where it runs on the CPU."""

    if TYPE_CHECKING:
        # It takes more than its annotations name: a float for a float32, any library's arrays.
        def __call__(self, /, *arguments: Any, **keywords: Any) -> _Result: ...

    def compile(
        self, /, *arguments: Any, target: str | None = None, **keywords: Any
    ) -> Specialization:
        """The code that a call from Python would run."""
        compiled: Specialization = self._compile(None, _target(target), *arguments, **keywords)
        return compiled

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def _folded_names(function: FunctionType, specialize: object) -> tuple[str, ...]:
    parameters = list(signature_of(function).parameters)
    if specialize is None:
        return ()
    if isinstance(specialize, str) and specialize == "auto":
        return (GUESS,)
    names = (specialize,) if isinstance(specialize, str) else specialize
    for name in (names := tuple(names) if isinstance(names, Iterable) else (names,)):
        if not isinstance(name, str) or parameter_in(name) not in parameters:
            raise ConfigError(
                f"{function.__name__}: `specialize` names {name!r}, which is not a parameter; "
                f"the parameters are {', '.join(parameters) or 'none'}"
            )
    return tuple(sorted(set(names), key=lambda name: (parameters.index(parameter_in(name)), name)))


def _check_parameters(function: FunctionType) -> None:
    code = function.__code__
    if not code.co_flags & (inspect.CO_VARKEYWORDS | inspect.CO_VARARGS):
        return
    where = f"({code.co_filename}, line {code.co_firstlineno})"
    if hasattr(function, "__wrapped__"):
        raise CompileError(
            f"{function.__name__} is wrapped in `{code.co_name}` {where}, which has a `*` or `**` "
            "parameter; give the wrapper named parameters, or put this decorator next to the `def`"
        )
    raise CompileError(
        f"{function.__name__} {where} has a `*` or `**` parameter; name each one, or pass a tuple"
    )


_D = TypeVar("_D", bound=Decorated)


def _decorate(class_: type[_D], function: object, /, **given: Any) -> _D:
    if isinstance(function, Decorated):
        function = function.py_func
    if not isinstance(function, FunctionType):
        raise CompileError(
            f"only a Python function can be decorated, not {function!r}; give options by keyword"
        )
    name, specialize, jit = function.__name__, given.pop("specialize", None), given.pop("jit", None)
    _check_parameters(function)
    if jit is not None and jit not in JIT_MODES:
        raise ConfigError(f"{name}: jit must be 'auto', 'always', 'off' or 'tune', not {jit!r}")
    device = given.pop("device", None)
    if device is not None and (class_ is not Kernel or device not in ("cpu", "gpu")):
        raise ConfigError(f"{name}: only a kernel has a device, 'cpu' or 'gpu'; got {device!r}")
    effort = checked_effort(name, given.pop("effort", None))
    link = given.pop("link", ())
    for option, value in given.items():
        if option not in vars(Options()):
            raise ConfigError(
                f"{name}: there is no option `{option}`; "
                f"there are specialize, jit, device, effort, {', '.join(vars(Options()))}"
            )
        if not isinstance(value, bool):
            raise ConfigError(f"{name}: {option} must be True or False, not {value!r}")
    if not isinstance(link, tuple) or link:
        from .linking import read_inputs

        given["link"] = read_inputs(link, name)
    routine = Routine(function, Options(**given), class_ is Kernel, device)
    routine.effort = effort
    head_start.at_definition(routine)
    return class_(routine, _folded_names(function, specialize), jit)


@overload
def kernel(function: Callable[..., object], /, **options: "Unpack[KernelOptions]") -> Kernel: ...
@overload
def kernel(
    **options: "Unpack[KernelOptions]",
) -> Callable[[Callable[..., object]], Kernel]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Marks a function that each thread of a launch runs.

    specialize: names of the parameters to fold, or "x.shape" for an array's shape and strides;
        or "auto", to fold those that stay the same and could gain something.
    jit: "auto", "always", "off" or "tune", for this kernel.
    device: "cpu" or "gpu", to run only there and refuse arrays that are elsewhere.
    effort: "auto", "high", "medium" or "low": how hard the compiler works.
    fastmath: use approximate instructions, as nvcc's --use_fast_math does.
    fuse: compute a * b + c with one rounding, as nvcc does by default.
    debug: check indices.
    link: paths, bytes or `Source`s, which define the `@extern` functions that it calls.
    """
    decorate = functools.partial(_decorate, Kernel, **options)
    return decorate if function is None else decorate(function)


@overload
def function(
    function: Callable[..., _Result], /, **options: "Unpack[FunctionOptions]"
) -> Function[_Result]: ...
@overload
def function(
    **options: "Unpack[FunctionOptions]",
) -> Callable[[Callable[..., _Result]], Function[_Result]]: ...
def function(function: Any = None, /, **options: Any) -> Any:
    """Marks a function that kernels and Python can call. The options are those of `kernel`."""
    decorate = functools.partial(_decorate, Function, **options)
    return decorate if function is None else decorate(function)
