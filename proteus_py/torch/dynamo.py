"""Teaches Dynamo, the tracer of torch.compile, what a kernel is. It has no public way for that, so
this adds to the tables by which it wraps the objects that it meets."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._dynamo import eval_frame, exc, trace_rules, variables
from torch._dynamo.bytecode_transformation import create_call_function
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource, GetItemSource
from torch._dynamo.variables.builder import VariableBuilder, wrap_fx_proxy

from .. import _runtime
from ..api.decorators import Kernel
from ..api.loaded import LoadedKernel
from ..api.loading import Bundle
from ..core.errors import ProteusError
from ..dispatch.dispatcher import Dispatcher
from ..frontend.language import marks
from ..frontend.model.objects import composite
from ..frontend.model.types import field_names, is_frozen_dataclass
from ..tracing.shapes import Shape
from ..tracing.template import in_order
from .launches import operator_for, shape_arguments
from .symbols import NumpyScalar

_Variable: Any = variables.VariableTracker
_FORALL = ("count", "block", "stream", "shared_bytes")


def _break_graph(reason: str) -> Any:
    """Then the launch runs outside the graph, unless the user has asked for a full one."""
    exc.unimplemented(gb_type="proteus_py launch", context="", explanation=reason, hints=[])


def _call(codegen: Any, function: Any, *arguments: Any) -> None:
    """Writes the bytecode that makes an object again after a break of the graph."""
    codegen.add_push_null(lambda: codegen.load_import_from(function.__module__, function.__name__))
    codegen.foreach(arguments)
    codegen.extend_output(create_call_function(len(arguments), False))


def make_launcher(kernel: Kernel, *shape: Any) -> _runtime.Launcher:
    return Shape(*shape).launcher(kernel)


class _Examples:
    """Turns Dynamo's variables into values that hold fake tensors and symbols, and back."""

    def __init__(self, tx: Any) -> None:
        self._tx = tx
        self._proxies: dict[int, Any] = {}

    def proxy(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.proxy(item) for item in value]
        return self._proxies.get(id(value), value)

    def _traced(self, variable: Any) -> Any:
        proxy = variable.as_proxy()
        example = proxy.node.meta["example_value"]
        example = (
            example if isinstance(example, torch.Tensor) else getattr(example, "tensor", example)
        )
        self._proxies[id(example)] = proxy
        return example

    def _attribute(self, variable: Any, name: str) -> Any:
        given = [variable, variables.ConstantVariable.create(name)]
        return self.of(_Variable.build(self._tx, getattr).call_function(self._tx, given, {}))

    def of(self, variable: Any) -> Any:
        variable = variable.realize()
        if isinstance(variable, MarkedVariable):
            return marks.jit_variable(self.of(variable.inner))
        if isinstance(variable, variables.TensorVariable | variables.SymNodeVariable):
            example = self._traced(variable)
            is_number = isinstance(variable, variables.NumpyNdarrayVariable) and not example.ndim
            return NumpyScalar(example) if is_number else example
        kind = variable.python_type()
        if is_frozen_dataclass(kind) or (issubclass(kind, tuple) and field_names(kind)):
            return composite(kind, [self._attribute(variable, name) for name in field_names(kind)])
        if issubclass(kind, tuple | list):
            items = [self.of(item) for item in variable.unpack_var_sequence(self._tx)]
            return items if kind is list else tuple(items)
        if variable.source is None or isinstance(variable, variables.ConstantVariable):
            if not variable.is_python_constant():
                _break_graph(f"a launch cannot take a {kind.__name__} that compiled code has made")
            return variable.as_python_constant()
        install_guard(variable.source.make_guard(GuardBuilder.ID_MATCH))
        output = self._tx.output
        return eval(variable.source.name, {"L": output.local_scope, "G": output.global_scope})


class MarkedVariable(_Variable):  # type: ignore[misc]
    def __init__(self, inner: Any, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.inner = inner

    def python_type(self) -> type:
        return marks.JitVariable

    def reconstruct(self, codegen: Any) -> None:
        _call(codegen, marks.jit_variable, self.inner)


class _ObjectVariable(_Variable):  # type: ignore[misc]
    """An object of ours that never changes, so that a guard on its identity is enough."""

    _nonvar_fields = {"value", *_Variable._nonvar_fields}  # noqa: RUF012

    def __init__(self, value: Any, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.value = value

    def python_type(self) -> type:
        return type(self.value)

    def as_python_constant(self) -> Any:
        return self.value

    def call_method(self, tx: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name == "__getitem__":
            return self.mp_subscript_impl(tx, *args)
        return super().call_method(tx, name, args, kwargs)


class BundleVariable(_ObjectVariable):
    def var_getattr(self, tx: Any, name: str) -> Any:
        source = GetItemSource(self.source, name)
        try:
            member = self.value[name]
        except KeyError as error:
            return _break_graph(error.args[0])
        if isinstance(member, Bundle):  # a namespace is made anew each time, so it gets no guard
            return BundleVariable(member, source=source)
        return _Variable.build(tx, member, source)

    def mp_subscript_impl(self, tx: Any, key: Any) -> Any:
        return self.var_getattr(tx, key.as_python_constant())


class KernelVariable(_ObjectVariable):
    def var_getattr(self, tx: Any, name: str) -> Any:
        if name == "forall":
            return variables.GetAttrVariable(self, name, source=AttrSource(self.source, name))
        return _Variable.build(tx, getattr(self.value, name), AttrSource(self.source, name))

    def _launcher(self, counted: bool, given: Sequence[Any]) -> Any:
        none = variables.ConstantVariable.create(None)
        parts = [none if part is None else part for part in given]
        shape = [variables.ConstantVariable.create(counted), *parts, *[none] * (4 - len(parts))]
        return LauncherVariable(self, shape)

    def mp_subscript_impl(self, tx: Any, key: Any) -> Any:
        parts = key.unpack_var_sequence(tx) if key.python_type() is tuple else []
        if not 2 <= len(parts) <= 4:
            _break_graph("a launch shape is [grid, block], then a stream and shared_bytes")
        return self._launcher(False, parts)

    def call_method(self, tx: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name != "forall":
            return super().call_method(tx, name, args, kwargs)
        given = dict(zip(_FORALL, args, strict=False)) | kwargs
        if "count" not in given or len(given.keys() & {*_FORALL}) != len(args) + len(kwargs):
            _break_graph("write forall(count, block=None, stream=None, shared_bytes=0)")
        return self._launcher(True, [given.get(name) for name in _FORALL])


class LauncherVariable(_Variable):  # type: ignore[misc]
    def __init__(self, kernel: KernelVariable, shape: list[Any], **keywords: Any) -> None:
        super().__init__(**keywords)
        self.kernel, self.shape = kernel, shape

    def python_type(self) -> type:
        return _runtime.Launcher

    def reconstruct(self, codegen: Any) -> None:
        _call(codegen, make_launcher, self.kernel, *self.shape)

    def call_function(self, tx: Any, args: Any, kwargs: Any) -> Any:
        kernel, examples = self.kernel.value, _Examples(tx)
        shape = Shape(*map(examples.of, self.shape))
        arguments = [examples.of(each) for each in args]
        keywords = {name: examples.of(each) for name, each in kwargs.items()}
        try:
            sizes = shape_arguments(kernel, shape)
            operator, pieces = operator_for(
                kernel, shape.counted, in_order(kernel, arguments, keywords)
            )
        except ProteusError as error:
            return _break_graph(str(error))
        proxies = tuple(examples.proxy([*sizes, *pieces]))
        wrap_fx_proxy(tx, tx.output.create_proxy("call_function", operator, proxies, {}))
        return variables.ConstantVariable.create(None)


def _wrap_object(builder: Any, value: Kernel | Bundle) -> Any:
    builder.install_guards(GuardBuilder.ID_MATCH)
    class_ = BundleVariable if isinstance(value, Bundle) else KernelVariable
    return class_(value, source=builder.source)


def _wrap_launcher(builder: Any, launcher: _runtime.Launcher) -> Any:
    builder.install_guards(GuardBuilder.ID_MATCH)
    kernel, shape = _runtime.launcher_parts(launcher)
    parts = [variables.ConstantVariable.create(part) for part in shape]
    return LauncherVariable(KernelVariable(kernel), parts, source=builder.source)


def _wrap_marked(builder: Any, marked: marks.JitVariable) -> Any:
    builder.install_guards(GuardBuilder.TYPE_MATCH)
    inner = _Variable.build(builder.tx, marked._value_, AttrSource(builder.source, "_value_"))
    return MarkedVariable(inner, source=builder.source)


def _wrap_marker(builder: Any, function: Any) -> Any:
    builder.install_guards(GuardBuilder.CLOSURE_MATCH)
    return variables.LambdaVariable(MarkedVariable, source=builder.source)


def install() -> None:
    trace_rules.add("proteus_py")
    # A launch outside the graph may miss, and then nothing below these is to be traced either.
    skip = eval_frame.FrameAction.SKIP
    for method in (Dispatcher._plan, Dispatcher._entry, LoadedKernel._entry):
        eval_frame.set_code_exec_strategy(method.__code__, eval_frame.FrameExecStrategy(skip, skip))
    wrappers: dict[Any, Any] = {
        **dict.fromkeys((Bundle, Kernel, LoadedKernel), _wrap_object),
        **dict.fromkeys((marks.JitVariable, marks._NotNumber), _wrap_marked),
        _runtime.Launcher: _wrap_launcher,
    }
    for traces_numpy in (False, True):
        VariableBuilder._type_dispatch_impl(traces_numpy).update(wrappers)
    VariableBuilder._id_dispatch()[id(marks.jit_variable)] = _wrap_marker
