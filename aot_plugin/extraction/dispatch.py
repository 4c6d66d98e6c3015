"""Rewrites a host unit so that each annotated function asks the runtime which code to run.

The function keeps its symbol, and so its address, but its body becomes a stub. The tables have the
layouts of runtime/program/program.h.
"""

import os
import re
import sys
from collections.abc import Sequence

from proteus_py.core.bundle import write_bundle
from proteus_py.core.ir_syntax import byte_string, plain_name

from .ir_text import Function, Module, rename
from .metadata import module_flags, nodes_used_by, without_debug_attachments
from .unit import Extracted

_DISPATCH = "@proteus_dispatch_v1"
_FINISH = "@proteus_finish_v1"
_FUNCTION = "{ ptr, ptr, i64, ptr }"


def _bytes_constant(symbol: str, data: bytes) -> str:
    return f"{symbol} = private constant {byte_string(data)}, align 8"


def _generic(function: Function, symbol: str) -> list[str]:
    """The original body. When it calls itself it skips the stub, as a specialization does."""
    header = function.header
    arguments = ", ".join(argument.text for argument in header.arguments)
    rest = re.sub(r' comdat(?:\(\$(?:"[^"]*"|[^)]*)\))?', "", header.rest)
    own = {function.symbol: symbol}
    return [
        f"define internal {header.result} {symbol}({arguments}){rest} {{",
        *(
            rename(line, {}, own) if function.symbol in line else line
            for line in function.lines[1:]
        ),
    ]


def address_of_argument(position: int) -> str:
    return f"%proteus.{position}"


def _stub(module: Module, function: Function, item: Extracted, index: int) -> list[str]:
    arguments, code = function.header.arguments, item.code
    assert code
    # A function may be `const` or `pure`, but its stub counts and compiles.
    attributes = re.sub(r"\bmemory\([^)]*\)", "", module.attributes_of(function))
    header = re.sub(r" #\d+", lambda _: f" {attributes}", function.lines[0], count=1)
    lines = [without_debug_attachments(header), "entry.proteus:"]
    lines.append(f"  %proteus.all = alloca [{max(len(code.argument_sizes), 1)} x ptr]")
    lines += ["  %proteus.call = alloca [4 x ptr]", *item.readings]
    read = {position for fold in code.folds for position in (fold.argument, fold.count_argument)}
    read.update(factor[0] for fold in code.folds for factor in fold.count_factors)
    for position in sorted(read - {-1}):
        address = slot = address_of_argument(position)
        for argument in arguments[position : position + 1]:  # the others are among the readings
            type_, value = argument.type, argument.name
            if type_ == "i1":
                lines.append(f"  {slot}.byte = zext i1 {value} to i8")
                type_, value = "i8", f"{slot}.byte"
            if argument.byval:
                address = value
            else:
                lines += [f"  {slot} = alloca {type_}", f"  store {type_} {value}, ptr {slot}"]
        lines.append(f"  {slot}.at = getelementptr ptr, ptr %proteus.all, i64 {position}")
        lines.append(f"  store ptr {address}, ptr {slot}.at")
    return [
        *lines,
        f"  %proteus.given = select i1 {item.may_fold}, ptr %proteus.all, ptr null",
        f"  %proteus.code = call ptr {_DISPATCH}(ptr @proteus.unit, i64 {index}, "
        "ptr %proteus.given, ptr %proteus.call)",
        "  %proteus.timer = load ptr, ptr %proteus.call",
        "  %proteus.is_untimed = icmp eq ptr %proteus.timer, null",
        "  br i1 %proteus.is_untimed, label %proteus.untimed, label %proteus.timed",
        *_call_and_return(function, "proteus.untimed"),
        *_call_and_return(function, "proteus.timed", f"  call void {_FINISH}(ptr %proteus.call)"),
        "}",
    ]


def _call_and_return(function: Function, label: str, *after: str) -> list[str]:
    arguments, type_ = function.header.arguments, function.header.result_type
    # LLVM has miscompiled tail calls that pass on a struct in the caller's own stack frame.
    call = "call" if after or any(argument.byval for argument in arguments) else "tail call"
    call += f" {function.header.result} %proteus.code({', '.join(a.text for a in arguments)})"
    if type_ == "void":
        return [f"{label}:", f"  {call}", *after, "  ret void"]
    return [f"{label}:", f"  %{label}.result = {call}", *after, f"  ret {type_} %{label}.result"]


def _import_address(module: Module, symbol: str, accessors: dict[str, str]) -> str:
    if function := module.functions.get(symbol):
        # Such a function exists only to make its calls errors, and has no definition anywhere.
        return "null" if '"dontcall-error"' in module.attributes_of(function) else symbol
    if module.variable(symbol).is_thread_local:
        return accessors.setdefault(symbol, f"@proteus.thread_local.{len(accessors)}")
    return symbol


def _tables(module: Module, chosen: list[Extracted], symbols: dict[str, str]) -> list[str]:
    lines, records, accessors = [], [], dict[str, str]()
    for index, extracted in enumerate(chosen):
        addresses = [_import_address(module, symbols[s], accessors) for s in extracted.imports]
        items = ", ".join(f"ptr {address}" for address in addresses)
        table = f"@proteus.imports.{index}"
        lines.append(f"{table} = private constant [{len(addresses)} x ptr] [{items}]")
        generic = _generic_symbol(symbols[extracted.symbol])
        records.append(
            f"{_FUNCTION} {{ ptr {generic}, ptr {table}, i64 {len(addresses)}, ptr null }}"
        )
    for variable, accessor in accessors.items():
        lines += [
            f"define private ptr {accessor}() nounwind {{",
            f"  %address = call ptr @llvm.threadlocal.address.p0(ptr {variable})",
            "  ret ptr %address",
            "}",
        ]
    bundle, count = write_bundle([extracted.code for extracted in chosen]), len(chosen)
    return [
        *lines,
        _bytes_constant("@proteus.bundle", bundle),
        _bytes_constant("@proteus.python", python := os.fsencode(sys.executable) + b"\0"),
        f"@proteus_python_v1 = weak hidden alias [{len(python)} x i8], ptr @proteus.python",
        f"@proteus.functions = private global [{count} x {_FUNCTION}] [{', '.join(records)}]",
        f"@proteus.unit = private constant {{ ptr, i64, ptr, i64, ptr }} {{ ptr @proteus.bundle, "
        f"i64 {len(bundle)}, ptr @proteus.functions, i64 {count}, ptr @proteus.python }}",
        f"declare hidden ptr {_DISPATCH}(ptr, i64, ptr nocapture, ptr nocapture) nounwind",
        f"declare hidden void {_FINISH}(ptr nocapture) cold nounwind",
    ]


def _generic_symbol(symbol: str) -> str:
    """Debuggers and profilers show this as a clone of the function."""
    return f'@"{symbol[1:].strip(chr(34))}.generic"'


def _without_debug_info(module: Module, lines: list[str]) -> str:
    # Comments go too: one has the source's path unescaped, and a quote there would open a string.
    code = "\n".join(line for line in lines if not line.startswith(("!", "    #dbg_", ";")))
    named = {name: node for name, node in module.metadata.items() if not name[1].isdigit()}
    named.pop("!llvm.dbg.cu", None)
    named["!llvm.module.flags"] = f"!{{{', '.join(module_flags(module))}}}"
    text = "\n".join([without_debug_attachments(code), *(f"{n} = {v}" for n, v in named.items())])
    return "\n".join([text, *nodes_used_by(module, text), ""])


def add_dispatch(ir_text: str, extracted: Sequence[Extracted], keep_debug_info: bool) -> str:
    """`keep_debug_info` is whether the user asked for any, rather than extraction alone."""
    module = Module(ir_text)
    symbols = {plain_name(s): s for s in (*module.functions, *module.variable_lines)}
    chosen = [item for item in extracted if item.code]
    lines = module.lines.copy()
    for index, item in enumerate(chosen):
        function = module.functions[symbols[item.symbol]]
        start = function.first_line
        lines[start : start + len(function.lines)] = [""] * len(function.lines)
        lines[start] = "\n".join(_stub(module, function, item, index))
        lines += _generic(function, _generic_symbol(function.symbol))
    if chosen:
        lines += _tables(module, chosen, symbols)
    return "\n".join([*lines, ""]) if keep_debug_info else _without_debug_info(module, lines)
