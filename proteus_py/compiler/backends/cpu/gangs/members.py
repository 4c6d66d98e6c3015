"""Wraps the code of a thread as that of a gang's member."""

from collections.abc import Sequence

from ..... import ir
from .....ir import Function, Parameter
from ....code import Code
from ....optimizer import inline_marked, tidy
from ..names import THREAD
from .fission import MEMBER
from .strided_loops import find_strided_loops, run_in_step


class Signature:
    """Parameters as text, for a function that passes them on under the same names."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        kept = ("range", "noundef")
        self.parameters = ", ".join(
            f"{each.type} {(each.attributes & kept).text} %{each.name}" for each in parameters
        )
        self.arguments = ", ".join(f"{each.type} %{each.name}" for each in parameters)


def _member(code: Code) -> Function:
    member = code.ir.function(MEMBER)
    assert member
    return member


def copy_thread(code: Code) -> str:
    """Returns the name of a copy of THREAD, for the launches that no gang suits."""
    thread = code.ir.function(THREAD)
    assert thread
    return code.ir.add(thread.clone(f"{THREAD}.alone")[0]).name


def add_member(code: Code, limits: Sequence[int], parameters: str, body: str) -> Function:
    """`body` calls THREAD, and may use %x, %y and %z, which are below the limits."""
    module = code.ir
    thread = module.function(THREAD)
    assert thread
    thread.linkage, thread.attributes = "internal", thread.attributes + "alwaysinline"
    for parameter in thread.parameters:
        parameter.attributes = ir.NO_ATTRIBUTES
    position = (f"i64 noundef range(i64 0, {n}) %{a}" for a, n in zip("xyz", limits, strict=True))
    header = f"define void @{MEMBER}({', '.join(position)}, {parameters}) nounwind"
    ir.parse_into(module, f"{header} {{\n{body}\nret void\n}}")
    inline_marked(code)
    tidy(code)
    return _member(code)


def with_strided_loops(code: Code, is_wanted: bool = True) -> None:
    """Puts the member's grid-stride loops in step."""
    if not is_wanted or not find_strided_loops(member := _member(code), member.parameters[:3]):
        return
    code.run("loop_simplify")
    member = _member(code)
    context = next(each for each in member.parameters if each.name == "context")
    for loop in find_strided_loops(member, member.parameters[:3]):
        run_in_step(member, loop, context)
    tidy(code)
