"""Compiles a function's source again, with calls where Python's meaning is not the language's.

Every node keeps its file and position, and no name is added, so a debugger shows the function as
it was written.
"""

import ast
import copy
import itertools
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

from ..emission.joins import AFTER, BEFORE, RETURN, VALUE, Meeting, Point, point
from ..operations.clamps import may_clamp
from ..source.annotations import expressions_in
from ..source.definitions import Definition

# The constant that holds the place of the object whose methods the new code calls.
_MEANING = "\0the interpreter"

# By the names of their special methods.
_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and",
    ast.BitOr: "or", ast.BitXor: "xor", ast.MatMult: "matmul", ast.USub: "neg", ast.UAdd: "pos",
    ast.Invert: "invert",
}  # fmt: skip
BINARY_OPERATORS = [name for op, name in _OPERATORS.items() if issubclass(op, ast.operator)]

_NO_LINE = ast.Pass(lineno=-1, col_offset=-1, end_lineno=-1, end_col_offset=-1)


def _call(at: ast.stmt | ast.expr, method: str, *arguments: ast.expr | str | int) -> ast.expr:
    nodes = [a if isinstance(a, ast.expr) else ast.Constant(a) for a in arguments]
    callee = ast.Attribute(ast.Constant(_MEANING), method, ast.Load())
    # Python puts the call of a method on the last line of the attribute.
    callee.lineno = callee.end_lineno = at.lineno
    callee.col_offset = at.col_offset
    callee.end_col_offset = at.end_col_offset if at.lineno == at.end_lineno else at.col_offset
    return ast.copy_location(ast.Call(callee, nodes, []), at)


def _assign(at: ast.AST, name: str, value: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), at)


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _is_literal(node: ast.expr) -> bool:
    """Arithmetic on integer literals is exact, so that (1 << 64) - 1 can be written."""
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.USub) and _is_literal(node.operand)
    if not isinstance(node, ast.BinOp):
        return isinstance(node, ast.Constant) and type(node.value) is int
    if not (_is_literal(node.right) and _is_literal(node.left)):
        return False
    if isinstance(node.op, ast.LShift | ast.Pow):
        left, right = (eval(ast.unparse(side)) for side in (node.left, node.right))
        return bool(0 <= right <= 1024 and abs(left) < 1 << 64)
    return isinstance(node.op, ast.Add | ast.Sub | ast.Mult)


class _Rewriter(ast.NodeTransformer):
    """The names of the methods that it calls are those of `run.Interpreter`."""

    def __init__(
        self,
        root: ast.AST,
        file: str,
        meetings: Mapping[Point, list[Meeting]],
        sites: list[list[Meeting]],
    ) -> None:
        self._root, self._file, self._meetings, self._sites = root, file, meetings, sites
        self._functions: list[ast.FunctionDef] = []
        self._around: dict[ast.expr, ast.expr] = {}  # of an argument, what may be min or max

    def _site(self, node: ast.stmt | ast.expr, moment: str) -> int | None:
        if (meetings := self._meetings.get(point(self._file, node, moment))) is None:
            return None
        self._sites.append(meetings)
        return len(self._sites) - 1

    def _settled(self, node: ast.stmt | ast.expr, value: ast.expr, moment: str = VALUE) -> ast.expr:
        site = self._site(node, moment)
        return value if site is None else _call(value, "settle", site, value)

    def _settling(self, node: ast.stmt, moment: str) -> dict[str, ast.expr]:
        if (site := self._site(node, moment)) is None:
            return {}
        names = sorted({name for meeting in self._sites[site] for name in meeting.joined})
        # Under another signature the variable may have no value, so the frame is asked for it.
        return {name: _call(_NO_LINE, "settle_variable", site, name) for name in names}

    def _settlements(self, node: ast.stmt, moment: str) -> list[ast.stmt]:
        return [_assign(_NO_LINE, *pair) for pair in self._settling(node, moment).items()]

    def _compound(self, node: ast.stmt) -> list[ast.stmt]:
        blocks: list[list[ast.stmt]] = [getattr(node, name, []) for name in ("body", "orelse")]
        is_loop = isinstance(node, ast.For | ast.While)
        heads = [self._settlements(b[0], BEFORE) if b and is_loop else [] for b in blocks]
        at_test = self._settling(node.body[0], BEFORE) if isinstance(node, ast.While) else {}
        self.generic_visit(node)
        for block, head in zip(blocks, heads, strict=True):
            block[:0] = head
        if isinstance(node, ast.While) and at_test:
            own = {n.target.id for n in ast.walk(node.test) if isinstance(n, ast.NamedExpr)}
            steps: list[ast.expr] = [
                ast.NamedExpr(ast.Name(name, ast.Store()), value)
                for name, value in at_test.items()
                if name not in own
            ]
            both = ast.Tuple([*steps, node.test], ast.Load())
            node.test = ast.copy_location(
                ast.Subscript(both, ast.Constant(-1), ast.Load()), node.test
            )
        return [node, *self._settlements(node, AFTER)]

    visit_If = visit_For = visit_While = visit_Match = _compound

    def _choice(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        return self._settled(node, node)

    visit_IfExp = visit_BoolOp = _choice

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        inner = expressions_in(node) if node is not self._root else {}
        node.decorator_list, node.returns = [], None
        self._functions.append(node)
        self.generic_visit(node)
        self._functions.pop()
        none = ast.arguments([], [], None, [], [], None, [])
        thunks = {name: ast.Lambda(none, annotation) for name, annotation in inner.items()}
        for part in itertools.chain.from_iterable(map(ast.walk, thunks.values())):
            ast.copy_location(part, node)
        _annotate(node, "annotated_by", thunks)
        return node

    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.annotation = None
        return node

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        if node.value:
            node.value = self._settled(self._functions[-1], self.visit(node.value), RETURN)
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.match_case:
        """A pattern looks like an expression, but cannot hold a call."""
        pattern, node.pattern = node.pattern, ast.MatchAs()
        self.generic_visit(node)
        node.pattern = pattern
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if _is_literal(node):
            return node
        self.generic_visit(node)
        name = _OPERATORS[type(node.op)]
        return self._settled(node, _call(node, "binary", name, node.left, node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if _is_literal(node):
            return node
        self.generic_visit(node)
        name = _OPERATORS.get(type(node.op))
        return _call(node, "unary", name, node.operand) if name else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        """Wraps the operands, so that Python still does the chaining."""
        self.generic_visit(node)
        if not any(isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in node.ops):
            operands = (node.left, *node.comparators)
            node.left, *node.comparators = (_call(n, "comparand", n) for n in operands)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return node
        name, operation = node.target.id, _OPERATORS[type(node.op)]
        value = _call(node, "augmented", operation, _load(name), node.value)
        return _assign(node, name, self._settled(node, value))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """The call itself stays in this frame, which is where breakpoint() then stops."""
        for argument in node.args if may_clamp(node) else ():
            self._around[argument] = node.func
        self.generic_visit(node)
        if around := self._around.get(node):
            node.func = _call(node.func, "resolve_within", copy.copy(around), node.func)
        else:
            node.func = _call(node.func, "resolve", node.func)
        return node

    def visit_Expr(self, node: ast.Expr) -> list[ast.stmt]:
        """Filters a debugger that has just started. It would stop in any Python code that did."""
        callee = getattr(node.value, "func", None)
        name = getattr(callee, "id", None) or getattr(callee, "attr", None)
        self.generic_visit(node)
        if name not in ("breakpoint", "set_trace"):
            return [node]
        trace = _call(node, "filter_trace", _call(node, "get_trace"))
        return [node, ast.copy_location(ast.Expr(_call(node, "set_trace", trace)), node)]

    def _member(self, node: ast.Subscript | ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = _call(node.value, "target", node.value)
            return node
        if isinstance(node, ast.Attribute):
            return _call(node, "attribute", node.value, node.attr)
        return self._settled(node, _call(node, "item", node.value, node.slice))

    visit_Subscript = visit_Attribute = _member

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        summary = f"assertion `{ast.unparse(node.test)}` failed"
        self.generic_visit(node)
        node.msg = _call(node, "assertion", summary, *filter(None, [node.msg]))
        return node


def _annotate(node: ast.FunctionDef, method: str, annotated: Mapping[str, ast.expr | str]) -> None:
    """`annotated` has what the method needs to know of parameters, and of "return"."""
    pending: list[ast.AST] = list(node.body)
    while pending and "return" in annotated:
        if isinstance(inner := pending.pop(), ast.Return) and inner.value:
            inner.value = _call(inner.value, method, annotated["return"], inner.value)
        elif not isinstance(inner, ast.FunctionDef):
            pending += ast.iter_child_nodes(inner)
    node.body[:0] = [
        _assign(_NO_LINE, name, _call(_NO_LINE, method, type_, _load(name)))
        for name, type_ in annotated.items()
        if name != "return"
    ]


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


def _bound(code: CodeType, meaning: object) -> CodeType:
    def bind(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _bound(constant, meaning)
        return meaning if type(constant) is str and constant == _MEANING else constant

    # The last constant marks the code, also if it calls nothing.
    return code.replace(co_consts=(*map(bind, code.co_consts), meaning))


def is_rewritten(code: CodeType, meaning: object) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is meaning


def rewrite(
    original: CodeType,
    definition: Definition,
    annotated: Mapping[str, str],
    meetings: Mapping[Point, list[Meeting]],
    sites: list[list[Meeting]],
    meaning: object,
) -> CodeType:
    """The meetings that the new code refers to, by number, are added to `sites`."""
    node = copy.deepcopy(definition.node)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    node = _Rewriter(node, definition.file, meetings, sites).visit(node)
    statement: ast.stmt
    if isinstance(node, ast.FunctionDef):
        _annotate(node, "annotated", annotated)
        # Its own name must not become a variable of the function around it.
        statement, node.name = node, "<kernel>"
        vars(node)["type_params"] = []
    else:
        statement = ast.Expr(node)
    module = ast.parse(f"def outer({', '.join(original.co_freevars)}): pass")
    vars(module.body[0])["body"] = [statement]
    compiled = compile(
        ast.fix_missing_locations(module), definition.file, "exec", dont_inherit=True
    )
    (outer,) = _codes_in(compiled)
    (code,) = _codes_in(outer)
    return _bound(code.replace(co_name=original.co_name, co_qualname=original.co_qualname), meaning)
