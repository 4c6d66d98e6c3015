"""pj.torch.custom_op."""

import collections
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch

from ..api.decorators import Kernel
from ..core.errors import ConfigError, LaunchError
from ..frontend.model.types import Scalar
from ..frontend.source.annotations import expected_types
from ..frontend.source.signatures import signature_of
from ..tracing.shapes import Shape
from ..tracing.template import make_template
from . import allocations, inductor, operators, symbols
from .gradients import GRADIENT, register_backward

_SCHEMA_TYPES = {"b": "bool", "i": "SymInt", "u": "SymInt", "f": "float", "c": "complex"}
_C_TYPES = {
    "bool": "bool",
    "int": "SymInt",
    "uint": "SymInt",
    "integer": "SymInt",
    "float": "float",
}
_DEFAULT_TYPES = {bool: "bool", int: "SymInt", float: "float"}

_libraries: dict[str, Any] = {}  # an operator lasts as long as its library
_numbers = itertools.count()

_Formula = Callable[[Sequence[Any]], Any]


def _names_in(given: object) -> list[str]:
    """The arguments that a formula asks for."""
    parameters = inspect.signature(given).parameters.values() if callable(given) else ()
    return [parameter.name for parameter in parameters if parameter.default is parameter.empty]


def _checked_names(given: object, known: Sequence[str]) -> list[str]:
    names = _names_in(given)
    if unknown := [name for name in names if name not in known]:
        raise ConfigError(
            f"custom_op: a function takes `{unknown[0]}`, but there it can have only "
            f"{', '.join(known) or 'nothing'}"
        )
    return names


def _schema_types(kernel: Kernel) -> dict[str, str]:
    types = dict.fromkeys(kernel._names, "Tensor")
    if native := getattr(kernel, "_native", None):
        kinds = (parameter.type.kind for parameter in native._code.parameters)
        return {name: _C_TYPES.get(k, "Tensor") for name, k in zip(types, kinds, strict=True)}
    for name, default in _defaults(kernel).items():
        types[name] = _DEFAULT_TYPES.get(type(default), "Tensor")
    for name, wanted in expected_types(kernel._routine.function).items():
        if name in types:
            types[name] = _SCHEMA_TYPES[wanted.kind] if isinstance(wanted, Scalar) else "Tensor"
    return types


def _defaults(kernel: Kernel) -> dict[str, Any]:
    parameters = signature_of(kernel.py_func).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


class _Definition:
    """A call's values are a list of its inputs, then its constants, then its outputs."""

    def __init__(
        self,
        kernel: Kernel,
        inputs: Mapping[str, str],
        constants: Mapping[str, Any],
        outputs: Mapping[str, Callable[..., Any]],
        mutates: Sequence[str],
        shape: Shape,
    ) -> None:
        self.kernel, self.inputs, self.outputs, self.mutates = kernel, inputs, outputs, mutates
        defaults = {n: v for n, v in _defaults(kernel).items() if type(v) in _DEFAULT_TYPES}
        trailing = list(itertools.takewhile(defaults.__contains__, reversed(list(inputs))))
        self._defaults = {name: defaults[name] for name in reversed(trailing)}
        self._fixed = [*self._defaults.values(), *constants.values()]
        self._required = len(inputs) - len(trailing)
        self._names = names = [*inputs, *constants, *outputs]
        self._first_output = first = len(names) - len(outputs)
        self._makers = [
            self._formula(make, names[: first + n]) for n, make in enumerate(outputs.values())
        ]
        self._arguments = self._picker(kernel._names)
        self._launch = self._write_launch(constants, shape)
        self._is_checked = False

    def _write_launch(self, constants: Mapping[str, Any], shape: Shape) -> Callable[..., None]:
        """It takes the inputs and the outputs. Walking lists instead would double a call's time."""
        variable = {name: f"v{n}" for n, name in enumerate(self._names)}
        scope = {variable[name]: value for name, value in constants.items()}
        scope["shaped"] = self.kernel.forall if shape.counted else self.kernel
        parts = []
        for name in ("size", "block", "stream", "shared_bytes"):
            scope[name] = given = getattr(shape, name)
            taken = ", ".join(variable[each] for each in _checked_names(given, self._names))
            parts.append(f"{name}({taken})" if callable(given) else name)
        launcher = ("shaped({})" if shape.counted else "shaped[{}]").format(", ".join(parts))
        positional = self.kernel.py_func.__code__.co_argcount
        arguments = ", ".join(
            variable[name] if n < positional else f"{name}={variable[name]}"
            for n, name in enumerate(self.kernel._names)
        )
        parameters = ", ".join(variable[name] for name in (*self.inputs, *self.outputs))
        launch: Callable[..., None] = eval(f"lambda {parameters}: {launcher}({arguments})", scope)
        return launch

    def _picker(self, names: Sequence[str]) -> Callable[[Sequence[Any]], Sequence[Any]]:
        positions = [self._names.index(name) for name in names]
        if len(positions) > 1:
            return operator.itemgetter(*positions)
        first = positions[0] if positions else 0
        return operator.itemgetter(slice(first, first + len(positions)))

    def _formula(self, given: Any, known: Sequence[str]) -> _Formula:
        pick = self._picker(_checked_names(given, known))
        return lambda values: given(*pick(values))

    @property
    def schema(self) -> str:
        inputs = [
            f"Tensor(a{n}!) {name}" if name in self.mutates else f"{type_} {name}"
            for n, (name, type_) in enumerate(self.inputs.items())
        ]
        for n, name in enumerate(self._defaults, len(inputs) - len(self._defaults)):
            inputs[n] += f"={self._defaults[name]!r}"
        return f"({', '.join(inputs)}) -> ({', '.join(f'Tensor {o}' for o in self.outputs)})"

    def _values(self, inputs: Sequence[Any]) -> list[Any]:
        """PyTorch leaves out the last inputs if they equal their defaults."""
        values = [*inputs, *self._fixed[len(inputs) - self._required :]]
        for make in self._makers:
            values.append(make(values))
        return values

    def _result(self, values: list[Any]) -> Any:
        return values[-1] if len(self._makers) == 1 else tuple(values[self._first_output :]) or None

    def _check(self, values: Sequence[Any]) -> None:
        """PyTorch believes the schema, so the kernel has to keep to it."""
        kernel, named = self.kernel, dict(zip(self._names, values, strict=True))
        tensors = [named[name] for name, type_ in self.inputs.items() if type_ == "Tensor"]
        for name in self.outputs:
            made = named[name]
            if not isinstance(made, torch.Tensor) or any(
                torch._C._is_alias_of(made, other) for other in tensors
            ):
                raise LaunchError(f"{kernel.__name__}: the output `{name}` must be a new tensor")
            tensors.append(made)
        template, holes = make_template(kernel, self._arguments(values), symbols.is_traced)
        probe, plan = symbols.lower(
            kernel, template.fill(symbols.stand_ins(kernel, template, holes))
        )
        written = [template.paths[n] for n in probe.written(plan.recipe)]
        if more := [p for p in written if p not in self.outputs and p not in self.mutates]:
            raise LaunchError(
                f"{kernel.__name__}: it may write to `{more[0]}`; name that in `outputs` or in "
                "`mutates`"
            )
        if unwritten := [name for name in self.outputs if name not in written]:
            raise LaunchError(f"{kernel.__name__}: the output `{unwritten[0]}` is never written")

    def run_fake(self, *inputs: Any) -> Any:
        self._check(values := self._values(inputs))
        return self._result(values)

    def in_order(self, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """Inductor passes those that have defaults by keyword."""
        named = {**self._defaults, **keywords}
        return [*inputs, *(named[name] for name in list(self.inputs)[len(inputs) :])]

    def run(self, /, *inputs: Any, **keywords: Any) -> Any:
        values = self._values(self.in_order(inputs, keywords) if keywords else inputs)
        if not self._is_checked:
            self._check(values)
            self._is_checked = True
        self._launch(*values[: len(self.inputs)], *values[self._first_output :])
        return self._result(values)

    def empty_outputs(self, inputs: Sequence[Any]) -> list[Any] | None:
        """None unless they are new tensors with nothing in them."""
        values = allocations.if_only_allocating(lambda: self._values(inputs))
        if values is None:
            return None
        self._check(values)
        return values[self._first_output :]

    def run_and_copy(self, *given: Any) -> None:
        """Takes the inputs and then outputs that were allocated for another definition."""
        inputs, outputs = given[: len(self.inputs)], given[len(self.inputs) :]
        made = self.run(*inputs)
        made = made if isinstance(made, tuple) else (made,)
        if [(t.shape, t.dtype) for t in made] != [(t.shape, t.dtype) for t in outputs]:
            raise LaunchError(
                f"{self.kernel.__name__}: the outputs of its operator have changed since PyTorch "
                "compiled a call of it; give the operator another name, or empty PyTorch's cache"
            )
        for output, result in zip(outputs, made, strict=True):
            output.copy_(result)

    def fillers(self, digest: str | None) -> Mapping[str | None, Callable[..., None]]:
        """What fills the outputs that Inductor's code has allocated, by the digest of the
        functions that it was written for. PyTorch's caches know only the operator's name."""

        def check_and_launch(*given: Any) -> None:
            self._check(self._values(given[: len(self.inputs)]))
            fillers[digest] = self._launch
            self._launch(*given)

        fillers = collections.defaultdict(lambda: self.run_and_copy, {digest: check_and_launch})
        return fillers


def _let_inductor_allocate(made: Any, definition: _Definition, can_be_captured: bool) -> None:
    makers = definition.outputs.values()
    taken = {name for make in makers for name in _names_in(make)}
    takes_constants = not taken <= {*definition.inputs, *definition.outputs}
    digest = None if takes_constants else allocations.digest_of(makers, definition.schema)
    made.overloadpacket.fill = fill = definition.fillers(digest)
    if digest is None or definition.mutates:
        return

    @functools.cache
    def filling_operator() -> Any:
        parameters = [f"{type_} {name}" for name, type_ in definition.inputs.items()]
        parameters += [f"Tensor(a{n}!) {name}" for n, name in enumerate(definition.outputs)]
        return operators.define(
            operators.OURS,
            f"fill_{next(_numbers)}",
            f"({', '.join(parameters)}) -> ()",
            lambda *given: fill[digest](*given),
            lambda *_: None,
            can_be_captured,
            f"{inductor.path_of(made)}.fill[{digest!r}]",
        )

    steps = inductor.Steps(definition.in_order, definition.empty_outputs, filling_operator)
    inductor.allocate_outputs(made, steps)


def _register(name: str, definition: _Definition) -> tuple[Any, Any]:
    """A new definition replaces an old one, as when a notebook's cell is run again."""
    namespace, _, short = name.partition("::")
    if not (name.isascii() and namespace.isidentifier() and short.isidentifier()):
        raise ConfigError(f"custom_op: the name must be like 'library::operator', not {name!r}")
    if name in _libraries:
        _libraries.pop(name)._destroy()
    library = _libraries[name] = torch.library.Library(namespace, "FRAGMENT")
    run, run_fake = definition.run, definition.run_fake
    can_be_captured = not definition.kernel._routine.options.debug
    made = operators.define(library, short, definition.schema, run, run_fake, can_be_captured)
    _let_inductor_allocate(made, definition, can_be_captured)
    return library, made


def _backward_operator(
    name: str, kernel: Kernel, forward: _Definition, constants: Mapping[str, Any], shape: Shape
) -> Any:
    """It runs with the forward launch's shape, and adds to gradients that start at zero."""
    tensors = [each for each, type_ in forward.inputs.items() if type_ == "Tensor"]
    wanted = [each for each in tensors if GRADIENT + each in kernel._names]
    available = {**forward.inputs}
    available |= {p + each: "Tensor" for p in ("", GRADIENT) for each in forward.outputs}
    known = {*available, *constants, *(GRADIENT + each for each in wanted)}
    defaults = {n: value for n, value in _defaults(kernel).items() if n not in known}
    if unknown := [each for each in kernel._names if each not in known and each not in defaults]:
        raise ConfigError(
            f"custom_op: {kernel.__name__} takes `{unknown[0]}`, which is neither a parameter of "
            f"{forward.kernel.__name__} nor `{GRADIENT}` and the name of one of its tensors"
        )

    def zeros_like(each: str) -> Any:
        make: Any = lambda tensor: torch.zeros_like(tensor)  # noqa: E731
        make.__signature__ = inspect.Signature(
            [inspect.Parameter(each, inspect.Parameter.POSITIONAL_ONLY)]
        )
        return make

    needed = {*kernel._names, *wanted, *(each for part in shape for each in _names_in(part))}
    inputs = {each: type_ for each, type_ in available.items() if each in needed}
    outputs = {GRADIENT + each: zeros_like(each) for each in wanted}
    definition = _Definition(kernel, inputs, {**constants, **defaults}, outputs, (), shape)
    library, backward = _register(f"{name}_backward", definition)
    if outputs:
        register_backward(library, backward, None)
    return backward


def custom_op(
    name: str,
    kernel: Kernel,
    /,
    *,
    outputs: Mapping[str, Callable[..., Any]] | None = None,
    count: Any = None,
    grid: Any = None,
    block: Any = None,
    shared_bytes: Any = 0,
    constants: Mapping[str, Any] | None = None,
    mutates: Iterable[str] = (),
    backward: Any = None,
) -> Any:
    """Makes the PyTorch operator `name`, such as "demo::square", and returns it.

    It takes the kernel's parameters that are neither outputs nor constants. Each is a tensor,
    unless its annotation or its default is a number.

    outputs: for each parameter that is a result, a function that makes its tensor.
    count, or grid and block; shared_bytes: the launch's shape, as numbers or functions.
    constants: parameters that always get the same value, such as a table to fold.
    mutates: the inputs that the kernel writes.
    backward: a kernel or an operator, which gets `grad_y` for an output `y` and gives `grad_x` for
        an input `x`.

    Each function gets the values that its parameters name.
    """
    if not isinstance(kernel, Kernel):
        raise ConfigError(f"custom_op: it takes a name and then a kernel, not {kernel!r}")
    if (count is None) == (grid is None) or (count is None and block is None):
        raise ConfigError("custom_op: give either `count`, or `grid` and `block`")
    outputs, constants = dict(outputs or {}), dict(constants or {})
    mutates = [mutates] if isinstance(mutates, str) else list(mutates)
    named = [*outputs, *constants, *mutates]
    for each in named:
        if each not in kernel._names or named.count(each) > 1:
            raise ConfigError(
                f"custom_op: `{each}` must be a parameter of {kernel.__name__}, and be named in "
                "only one of `outputs`, `constants` and `mutates`"
            )
    if not all(map(callable, outputs.values())) or not (outputs or mutates):
        raise ConfigError(
            "custom_op: say what the kernel writes, as in outputs={'y': lambda x: "
            "torch.empty_like(x)} or mutates=['x']"
        )
    if mutates and backward is not None:
        raise ConfigError("custom_op: an operator that changes its inputs cannot have a backward")
    shape = Shape(count is not None, grid if count is None else count, block, None, shared_bytes)
    types = _schema_types(kernel).items()
    inputs = {each: type_ for each, type_ in types if each not in outputs and each not in constants}
    definition = _Definition(kernel, inputs, constants, outputs, mutates, shape)
    if shares_threads := isinstance(backward, Kernel):
        backward = _backward_operator(name, backward, definition, constants, shape)
    library, made = _register(name, definition)
    if mutates:
        operators.hide_from_autograd(library, made, [list(inputs).index(m) for m in mutates])
    else:
        register_backward(library, made, backward, shares_threads)
    return made
