"""Lowers a Python function to an LLVM function, once for each set of argument types."""

import ast
import itertools
from collections.abc import Sequence

from ..emission.conversions import convert
from ..emission.emitter import Edge, Emitter, Lowered, Unit
from ..emission.flow import RESULT, resume, usable
from ..library import CHECKED
from ..model import ir
from ..model.fusion import Products, factored, multiplied, products_in
from ..model.types import Local, Scalar, Static, Type, at_run_time, origins_in
from ..model.values import IR_TYPES, NONE, Value, items_of, kind_of, known, make_tuple, static
from ..operations.overflow import require_fit
from ..refusal import Refusal, as_refusal
from ..source.annotations import Expected, admits, expected_types
from ..source.routine import Closure, Options
from ..syntax.statements import execute

_DEEPEST_CALL = 48  # each takes a dozen of Python's own frames


def _annotated(e: Emitter, value: Value, expected: Expected | None, what: str) -> Value:
    if expected is None:
        return value
    if not admits(expected, value.type):
        raise Refusal(
            f"{what} of `{e.definition.name}` is annotated as {expected}, but is {value.type}",
            "convert the value, or change the annotation",
        )
    if not isinstance(expected, Scalar) or expected.weak:
        return value
    if what == RESULT or len(e.unit.stack) > 1 or not value.parts:  # a launch checks its own
        require_fit(e, value, expected)
    if isinstance(value.type, Static) and expected.is_integer:
        return static(expected.python_type(known(value)))
    return convert(e, value, expected)


def _finish(e: Emitter, expected: Expected | None) -> tuple[Type, Products]:
    if not resume(e, e.returns):
        return NONE.type, ()
    e.move_to(e.definition.node)
    result = _annotated(e, usable(e.variables[RESULT], RESULT), expected, RESULT)
    if any(isinstance(o, Local) and o.function == e.function.name for o in origins_in(result.type)):
        raise Refusal(
            "a local array ends with its function, so it cannot be returned",
            "make it in the caller and pass it in, or return a tuple",
        )
    if not result.parts:
        e.ir.ret_void()
        return result.type, ()
    products = products_in(result.parts, e.options.fuse)
    e.give(factored(result.parts, products))
    return result.type, products


def lower_function(
    unit: Unit, closure: Closure, options: Options, variables: dict[str, Value]
) -> Lowered:
    """Uses only the types of `variables`, and those of their parts that are constants."""
    whole = make_tuple(variables.values())
    sizes = tuple(p.constant if _is_size(p) else None for p in whole.parts)
    given = products_in(whole.parts, options.fuse)
    key = (closure, options, tuple(variables), whole.type, sizes, given)
    if key in unit.functions:
        return unit.functions[key]
    # A function may call itself with other types, as on the rest of a tuple, since that ends.
    call = key if closure.definition.is_ours else (closure, at_run_time(whole.type))
    if call in unit.unfinished:
        raise Refusal(f"{closure} calls itself", "rewrite the recursion as a loop")
    if len(unit.stack) >= _DEEPEST_CALL:
        raise Refusal(f"calls nest more than {_DEEPEST_CALL} deep", "write some of them as a loop")
    e = Emitter(unit, closure, options, [part.type for part in factored(whole.parts, given)])
    arrived = multiplied(e.ir, e.function.args[1:], given)
    own = [p if _is_size(p) else a for p, a in zip(whole.parts, arrived, strict=True)]
    sites = len(unit.sites)
    unit.stack.append(e)
    unit.unfinished.add(call)
    try:
        expected = dict(closure.expected)
        if closure.annotated and closure.outer:
            expected = expected_types(closure.outer)
        for name, value in zip(variables, items_of(Value(whole.type, tuple(own))), strict=True):
            e.variables[name] = _annotated(e, value, expected.get(name), f"the parameter `{name}`")
        e.returns += [Edge(edge.block, {RESULT: NONE}) for edge in execute(e, e.definition.body)]
        result, returned = _finish(e, expected.get("return"))
        lowered = Lowered(e.function, result, e.stack_bytes, given, returned)
    except Exception as error:
        refusal = as_refusal(error)
        refusal.places.append(e.definition.place(e.node))
        raise refusal from refusal.__cause__
    finally:
        unit.stack.pop()
        unit.unfinished.remove(call)
    # A failure in the library is reported at the user's line, which differs from call to call.
    if not (closure.definition.is_ours and len(unit.sites) > sites):
        unit.functions[key] = lowered
    return lowered


def _is_size(part: object) -> bool:
    return isinstance(part, ir.Constant) and part.type == IR_TYPES["i64"]


def _bind(
    closure: Closure, carried: dict[str, Value], given: Sequence[Value], keywords: dict[str, Value]
) -> dict[str, Value]:
    parameters: ast.arguments = closure.definition.node.args

    def refuse(problem: str) -> Refusal:
        return Refusal(f"{closure} {problem}", f"its parameters are ({ast.unparse(parameters)})")

    positional = [p.arg for p in (*parameters.posonlyargs, *parameters.args)]
    named = [p.arg for p in (*parameters.args, *parameters.kwonlyargs)]
    bound = dict(zip(positional, given, strict=False))
    if parameters.kwarg:
        raise Refusal(f"{closure} has a `**` parameter", "name each parameter")
    if len(given) > len(positional) and not parameters.vararg:
        raise refuse(f"takes {len(positional)} positional arguments, not {len(given)}")
    for name in keywords:
        if name in bound or name not in named:
            raise refuse(
                f"got {'a second' if name in bound else 'an unexpected'} argument `{name}`"
            )
    values = {}
    for name in dict.fromkeys(positional + named):
        value = bound.get(name) or keywords.get(name) or carried.get(f"={name}")
        if value is None:
            raise refuse(f"needs an argument for `{name}`")
        values[name] = value
    if parameters.vararg:
        values[parameters.vararg.arg] = make_tuple(given[len(positional) :])
    return values


def invoke(builder: ir.IRBuilder, thread: object, lowered: Lowered, whole: Value) -> Value:
    result = builder.call(lowered.function, [thread, *factored(whole.parts, lowered.given)])
    parts = (builder.extract_value(result, n) for n in itertools.count())
    return Value(lowered.result, multiplied(builder, parts, lowered.returned))


def call_closure(
    e: Emitter, callee: Value, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    closure: Closure = kind_of(callee)
    carried = dict(zip(closure.names, items_of(callee), strict=True))
    variables = {name: value for name, value in carried.items() if not name.startswith("=")}
    variables |= _bind(closure, carried, arguments, keywords)
    options = e.user.options | e.options | closure.options
    if closure.definition.is_library:  # the library's arithmetic is exactly as written
        debug = options.debug and closure.outer in CHECKED
        options = Options(fastmath=options.fastmath, debug=debug)
    lowered = lower_function(e.unit, closure, options, variables)
    e.stack_bytes += lowered.stack_bytes
    return invoke(e.ir, e.thread, lowered, make_tuple(variables.values()))
