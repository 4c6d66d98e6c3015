"""A call of C++ from a Python kernel, which must not let an exception through."""

from ...ir import Module, parse_into

PERSONALITY = "personality ptr @__gxx_personality_v0"
_DECLARATIONS = {
    "__cxa_begin_catch": "ptr @__cxa_begin_catch(ptr)",
    "__cxa_end_catch": "void @__cxa_end_catch()",
    "__gxx_personality_v0": "i32 @__gxx_personality_v0(...)",
}
_CAUGHT = """
caught:
%exception = landingpad {ptr, i32} catch ptr null
%object = extractvalue {ptr, i32} %exception, 0
call ptr @__cxa_begin_catch(ptr %object)
call void @__cxa_end_catch()
ret i1 true"""


def declare_catching(module: Module) -> None:
    for name, declaration in _DECLARATIONS.items():
        if name not in module.globals:
            parse_into(module, f"declare {declaration}")


def catching(call: str, result: str, may_throw: bool) -> list[str]:
    """The end of a function that stores the value at %result, and returns whether it threw."""
    assignment = "" if result == "void" else "%value = "
    if may_throw:
        lines = [f"{assignment}invoke {call} to label %done unwind label %caught", "done:"]
    else:
        lines = [f"{assignment}call {call}"]
    if assignment:
        lines.append(f"store {result} %value, ptr %result, align 1")
    return [*lines, "ret i1 false", _CAUGHT if may_throw else ""]
