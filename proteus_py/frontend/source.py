"""Finds the syntax tree of a function, wherever Python keeps its text."""

import ast
import copy
import dis
import functools
import linecache
import os
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

from .refusal import Place, Refusal

FunctionNode = ast.FunctionDef | ast.Lambda
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def assigned_names(nodes: list[Any]) -> dict[str, None]:
    """The names that `nodes` bind in their own scope, in a fixed order."""
    names: dict[str, None] = {}
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                names[node.id] = None
        elif isinstance(node, ast.FunctionDef):
            names[node.name] = None
        elif not isinstance(node, ast.Lambda):
            pending.extend(ast.iter_child_nodes(node))
    return names


class Definition:
    """The source of one function."""

    def __init__(self, node: FunctionNode, file: str, lines: list[str]) -> None:
        self.node, self.file, self.lines = node, file, lines
        self.name = node.name if isinstance(node, ast.FunctionDef) else "<lambda>"
        self.is_ours = file.startswith(_PACKAGE)
        self._nested: dict[FunctionNode, Definition] = {}

    @functools.cached_property
    def body(self) -> list[ast.stmt]:
        if isinstance(self.node, ast.Lambda):
            return [ast.copy_location(ast.Return(self.node.body), self.node.body)]
        return self.node.body

    @functools.cached_property
    def locals(self) -> set[str]:
        parameters = (n.arg for n in ast.iter_child_nodes(self.node.args) if isinstance(n, ast.arg))
        return {*parameters, *assigned_names(self.body)}

    @functools.cached_property
    def free_names(self) -> list[str]:
        """The names that it, or a function inside it, reads from outside."""
        names: set[str] = set()
        pending: list[ast.AST] = list(self.body)
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, FunctionNode):
                names.update(self.nested(node).free_names)
                pending.append(node.args)
            else:
                pending.extend(ast.iter_child_nodes(node))
        return sorted(names - self.locals)

    def nested(self, node: FunctionNode) -> "Definition":
        if node not in self._nested:
            self._nested[node] = Definition(node, self.file, self.lines)
        return self._nested[node]

    def place(self, node: ast.stmt | ast.expr) -> Place:
        return Place(self.file, self.name, node, self.lines[node.lineno - 1], self.is_ours)


def read_lines(code: CodeType, namespace: dict[str, Any] | None = None) -> list[str]:
    """The text around `code` as it is now, or nothing. A decorator calls this at once, since the
    file may be edited before the first launch."""
    file = code.co_filename
    if namespace is None:  # its loader is the only way into a zip file
        modules = list(sys.modules.values())
        spaces = (getattr(module, "__dict__", {}) for module in modules)
        namespace = next((space for space in spaces if space.get("__file__") == file), None)
    linecache.checkcache(file)
    lines = linecache.getlines(file, namespace)
    if not lines and hasattr(linecache, "_getlines_from_code"):  # the REPL since Python 3.13
        lines = linecache._getlines_from_code(code)
    if not lines and file == "<string>" and sys.argv[:1] == ["-c"]:
        lines = sys.orig_argv[-len(sys.argv)].removeprefix("-c").splitlines(keepends=True)
    return lines


@functools.lru_cache(maxsize=16)
def _functions_in(text: str) -> dict[tuple[str, int], list[FunctionNode]]:
    """By name and first line, as a code object gives them."""
    found: dict[tuple[str, int], list[FunctionNode]] = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found[node.name, first] = [node]
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
    return found


def _essence(code: CodeType) -> Iterator[object]:
    """What the code does, without the details that depend on the scope around it."""
    for instruction in dis.get_instructions(code):
        value = instruction.argval
        if isinstance(value, CodeType):
            continue
        if instruction.opname in ("BINARY_OP", "COMPARE_OP"):
            yield instruction.argrepr
        elif isinstance(value, int | float | complex) and instruction.opcode in dis.hasconst:
            yield repr(value)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield value.rpartition("__")[2]


def _is_source_of(node: FunctionNode, code: CodeType) -> bool:
    """Guards against a file that has changed since it was imported."""
    if any(name.startswith("@") for name in code.co_names):  # pytest has rewritten its asserts
        return True
    bare = copy.copy(node)
    statement: ast.stmt
    if isinstance(bare, ast.FunctionDef):
        bare.decorator_list, statement = [], bare
    else:
        statement = ast.copy_location(ast.Expr(bare), bare)
    try:
        module = compile(ast.Module([statement], []), "", "exec", dont_inherit=True)
    except (SyntaxError, RecursionError):  # lowering will say what is wrong with it
        return True
    *_, again = (c for c in module.co_consts if isinstance(c, CodeType))
    while again.co_name.startswith("<generic parameters"):
        *_, again = (c for c in again.co_consts if isinstance(c, CodeType))
    names = {*code.co_names, *code.co_varnames, *code.co_freevars}
    return list(_essence(again)) == list(_essence(code)) and all(
        name in names or name.startswith("__") for name in again.co_names
    )


def _holds(node: FunctionNode, code: CodeType) -> bool:
    """Tells lambdas on one line apart, by the columns of their instructions."""
    if not isinstance(node, ast.Lambda):
        return True
    body = node.body
    return all(
        (body.lineno, body.col_offset) <= (line or 0, column or 0)
        and (end_line or 0, end_column) <= (body.end_lineno or 0, body.end_col_offset or 0)
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    )


@functools.lru_cache(maxsize=4096)
def _definition(code: CodeType, file: str, text: str) -> Definition | None:
    try:
        nodes = _functions_in(text).get((code.co_name, code.co_firstlineno), [])
    except (SyntaxError, ValueError):
        return None
    nodes = [node for node in nodes if _holds(node, code)] or nodes
    fitting = [node for node in nodes if file.startswith(_PACKAGE) or _is_source_of(node, code)]
    if not fitting or (len(fitting) > 1 and not any(p[3] for p in code.co_positions())):
        return None
    return Definition(fitting[-1], file, text.split("\n"))  # the innermost comes last


def find_definition(code: CodeType, lines: list[str]) -> Definition:
    if code.co_flags & 0x3A0:
        raise Refusal(
            f"`{code.co_name}` ({code.co_filename}, line {code.co_firstlineno}) is a generator or "
            "a coroutine",
            "write a plain function, with no `yield` or `async`",
        )
    if definition := _definition(code, code.co_filename, "".join(lines)):
        return definition
    if lines and code.co_filename != "<string>":
        raise Refusal(
            f"the source of `{code.co_name}` in {code.co_filename} has changed since it was loaded",
            "reload the module, or restart Python",
        )
    raise Refusal(
        f"the source of `{code.co_name}` is not available, since Python kept no text for "
        f"{code.co_filename}",
        "define it in a file, in IPython or Jupyter, or in the REPL of Python 3.13 or later; "
        "for exec(), first put the text in linecache.cache under the name given to compile()",
    )
