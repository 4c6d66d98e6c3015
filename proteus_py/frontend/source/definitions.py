"""Finds the syntax tree of a function, wherever Python keeps its text.

A text counts only if it compiles to the function's own bytecode, since a file may have been edited
after it was imported.
"""

import __future__

import ast
import contextlib
import functools
import inspect
import linecache
import os
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from ..refusal import Place, Refusal
from .scopes import (
    FunctionNode,
    assigned_names,
    last_uses,
    mentioned_names,
    walk_scope,
    walk_statements,
)

_FRONT_END = os.path.dirname(os.path.dirname(__file__))
_PACKAGE, _LIBRARY = os.path.dirname(_FRONT_END) + os.sep, _FRONT_END + os.sep
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_CANNOT_COMPILE = (SyntaxError, ValueError, RecursionError, MemoryError)

# Each file as it was first seen. It still has the functions that were loaded before an edit.
_first_seen: dict[str, list[str]] = {}


def is_in_library(file: str) -> bool:
    """Whether its functions are a part of the language itself."""
    return file.startswith(_LIBRARY)


class Definition:
    """The source of one function."""

    def __init__(self, node: FunctionNode, file: str, lines: list[str]) -> None:
        self.node, self.file, self.lines = node, file, lines
        self.name = node.name if isinstance(node, ast.FunctionDef) else "<lambda>"
        self.is_ours = file.startswith(_PACKAGE)
        self.is_library = is_in_library(file)
        self._nested: dict[FunctionNode, Definition] = {}
        self._loops: dict[ast.stmt, tuple[list[str], set[str]]] = {}
        self._parameters = [
            n.arg for n in ast.iter_child_nodes(node.args) if isinstance(n, ast.arg)
        ]

    @functools.cached_property
    def body(self) -> list[ast.stmt]:
        if isinstance(self.node, ast.Lambda):
            return [ast.copy_location(ast.Return(self.node.body), self.node.body)]
        return self.node.body

    @functools.cached_property
    def locals(self) -> set[str]:
        return {*self._parameters, *assigned_names(self.body)}

    @functools.cached_property
    def last_uses(self) -> dict[ast.stmt, list[str]]:
        return last_uses(self.body, [*self._parameters, *self.free_names])

    @functools.cached_property
    def free_names(self) -> list[str]:
        """The names that it, or a function inside it, reads from outside."""
        names: set[str] = set()
        for node in walk_scope(self.body):
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, FunctionNode):
                names.update(self.nested(node).free_names)
        return sorted(names - self.locals)

    def names_in(self, loop: ast.For | ast.While) -> tuple[list[str], set[str]]:
        """Those that a round of it assigns, and those that it mentions."""
        if loop not in self._loops:
            repeated = [loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]
            self._loops[loop] = [*assigned_names(repeated)], mentioned_names(repeated)
        return self._loops[loop]

    def nested(self, node: FunctionNode) -> "Definition":
        if node not in self._nested:
            self._nested[node] = Definition(node, self.file, self.lines)
        return self._nested[node]

    def place(self, node: ast.stmt | ast.expr) -> Place:
        return Place(self.file, self.name, node, self.lines[node.lineno - 1], self.is_ours)


def _namespace_of(file: str) -> dict[str, Any] | None:
    # Looking into a lazy module would load it.
    modules = (module for module in list(sys.modules.values()) if type(module) is ModuleType)
    spaces = (module.__dict__ for module in modules)
    return next((s for s in spaces if s.get("__file__") == file), None)


def read_lines(code: CodeType, namespace: dict[str, Any] | None = None) -> list[str]:
    """The text around `code` as it is now, or nothing. A decorator calls this at once, since the
    file may be edited before the first launch."""
    file = code.co_filename
    linecache.checkcache(file)
    lines = linecache.getlines(file, namespace)
    if not lines and namespace is None:  # its loader is the only way into a zip file
        lines = linecache.getlines(file, _namespace_of(file))
    if not lines and hasattr(linecache, "_getlines_from_code"):  # the REPL since Python 3.13
        lines = linecache._getlines_from_code(code)
    if lines:
        _first_seen.setdefault(file, lines)
    return lines


def _typed_statements(name: str) -> Iterator[str]:
    """What was typed at an older REPL and may define `name`, newest first."""
    if (readline := sys.modules.get("readline")) is None:
        return
    lines: list[str] = []
    for number in range(readline.get_current_history_length(), 0, -1):
        lines.insert(0, line := readline.get_history_item(number) or "")
        if line[:1] not in " \t)]}#":
            if any(name.strip("<>") in line for line in lines):
                yield "\n".join(lines)
            lines = []


def _texts(code: CodeType, lines: list[str]) -> Iterator[str]:
    yield "".join(lines)
    yield "".join(_first_seen.get(code.co_filename, ()))
    if code.co_filename == "<string>":  # python -c
        yield from (argument.removeprefix("-c") for argument in sys.orig_argv[1:])
    elif code.co_filename in ("<stdin>", "<console>"):
        yield from _typed_statements(code.co_name)


def _compile(source: str | ast.Module, flags: int) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has given them already
        return compile(source, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)


@functools.lru_cache(maxsize=32)
def _statements_in(text: str) -> list[ast.stmt]:
    return list(_compile(text, ast.PyCF_ONLY_AST).body)


@functools.lru_cache(maxsize=64)
def _functions_in(text: str, lambdas: bool) -> dict[str, list[tuple[FunctionNode, ast.stmt]]]:
    """By name, each with the statement at the top level that holds it."""
    found: dict[str, list[tuple[FunctionNode, ast.stmt]]] = {}
    for statement in _statements_in(text):
        for node in ast.walk(statement) if lambdas else walk_statements(statement):
            if isinstance(node, ast.Lambda if lambdas else ast.FunctionDef):
                found.setdefault(getattr(node, "name", "<lambda>"), []).append((node, statement))
    return found


def _candidates(code: CodeType, text: str) -> list[tuple[FunctionNode, ast.stmt]]:
    return _functions_in(text, code.co_name == "<lambda>").get(code.co_name, [])


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


@functools.lru_cache(maxsize=32)
def _compiled(source: str | ast.stmt, flags: int) -> list[CodeType]:
    module = source if isinstance(source, str) else ast.Module([source], [])
    try:
        return list(_codes_in(_compile(module, flags)))
    except _CANNOT_COMPILE:
        return []


def _meaning(thing: object) -> object:
    """Equal for code that differs only in where it stands."""
    if isinstance(thing, CodeType):
        constants = list(map(_meaning, thing.co_consts))
        return thing.replace(co_firstlineno=1, co_linetable=b"", co_consts=()), constants
    if isinstance(thing, tuple):
        return list(map(_meaning, thing))
    return type(thing), repr(thing) if isinstance(thing, float | complex) else thing


def _stands_at(node: FunctionNode, code: CodeType) -> bool:
    """Lambdas on one line are told apart by the columns of their instructions."""
    if isinstance(node, ast.FunctionDef):
        return code.co_firstlineno == min([node.lineno, *(d.lineno for d in node.decorator_list)])
    body = node.body
    return code.co_firstlineno == node.lineno and all(
        (body.lineno, body.col_offset) <= (line or 0, column or 0)
        and (end_line or 0, end_column) <= (body.end_lineno or 0, body.end_col_offset or 0)
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    )


def _twins(code: CodeType, text: str) -> Iterator[CodeType]:
    """The code in `text` that means what `code` does, that on the same line first."""
    flags, meaning = code.co_flags & __future__.annotations.compiler_flag, _meaning(code)
    # IPython compiles a cell a statement at a time, which can give other bytecode.
    statements = [statement for _, statement in _candidates(code, text)]
    for source in (text, *statements):
        named = (other for other in _compiled(source, flags) if other.co_name == code.co_name)
        for other in sorted(named, key=lambda c: c.co_firstlineno != code.co_firstlineno):
            if _meaning(other) == meaning:
                yield other


def _process_start() -> float:
    with contextlib.suppress(OSError, ValueError, IndexError):
        ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
        return time.time() - age
    return 0.0


_STARTED = _process_start()


def _is_rewritten(code: CodeType) -> bool:
    """Whether its bytecode differs from its file's for a reason other than an edit: an import
    hook such as pytest's, or a .pyc from another release of Python."""
    if any(name.startswith("@py") for inner in _codes_in(code) for name in inner.co_names):
        return True
    with contextlib.suppress(OSError):
        if os.stat(code.co_filename).st_ctime < _STARTED:
            namespace = _namespace_of(code.co_filename)
            return namespace is not None and namespace.get("__name__") != "__main__"
    return False


@functools.lru_cache(maxsize=4096)
def _definition(code: CodeType, file: str, text: str) -> Definition | None:
    try:
        candidates = _candidates(code, text)
    except _CANNOT_COMPILE:
        return None
    if not candidates:
        return None
    twin = code if file.startswith(_PACKAGE) else next(_twins(code, text), None)
    if twin is None and not _is_rewritten(code):
        return None
    nodes = [node for node, _ in candidates if _stands_at(node, twin or code)]
    if not nodes or (len(nodes) > 1 and not any(p[3] for p in (twin or code).co_positions())):
        return None
    return Definition(nodes[-1], file, text.split("\n"))  # the innermost comes last


def find_definition(code: CodeType, lines: list[str]) -> Definition:
    file = code.co_filename
    if code.co_flags & _NOT_PLAIN:
        raise Refusal(
            f"`{code.co_name}` ({file}, line {code.co_firstlineno}) is a generator or a coroutine",
            "write a plain function, with no `yield` or `async`",
        )
    for text in _texts(code, lines):
        if definition := _definition(code, file, text):
            return definition
    if lines and file != "<string>":
        raise Refusal(
            f"the source of `{code.co_name}` in {file} has changed since it was loaded",
            "reload the module, or restart Python",
        )
    raise Refusal(
        f"the source of `{code.co_name}` is not available, since Python kept no text for {file}",
        "define it in a file, in IPython or Jupyter, or at a terminal's prompt; for exec(), "
        "first put the text in linecache.cache under the name given to compile()",
    )
