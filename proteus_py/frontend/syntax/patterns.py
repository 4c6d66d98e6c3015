"""The patterns of a `match` statement."""

import ast

from ..emission.emitter import Edge, Emitter
from ..emission.flow import fork, leave, resume, truth
from ..model.values import Value, is_sequence, items_of, kind_of, static
from ..operations.comparisons import compare
from ..refusal import Refusal
from .expressions import evaluate


def _items(
    e: Emitter, patterns: list[ast.pattern], subject: Value
) -> tuple[list[Edge], list[Edge]]:
    if kind_of(subject) is range:  # Python matches its items
        raise Refusal("a kernel cannot match the items of a range", "test its len(), and index it")
    if not is_sequence(subject) or len(items_of(subject)) != len(patterns):
        return [], [leave(e)]
    going, failed = [leave(e)], []
    for pattern, item in zip(patterns, items_of(subject), strict=True):
        if resume(e, going):
            going, others = match(e, pattern, item)
            failed += others
    return going, failed


def match(e: Emitter, pattern: ast.pattern, subject: Value) -> tuple[list[Edge], list[Edge]]:
    """The paths on which `subject` matches, and those on which it does not."""
    match pattern:
        case ast.MatchValue(value=value):
            return fork(e, truth(e, compare(e, "==", subject, evaluate(e, value))))
        case ast.MatchSingleton(value=singleton):
            return fork(e, truth(e, compare(e, "is", subject, static(singleton))))
        case ast.MatchAs(pattern=inner, name=name):
            matched, failed = match(e, inner, subject) if inner else ([leave(e)], [])
            for edge in matched:
                edge.variables.update({name: subject} if name else {})
            return matched, failed
        case ast.MatchOr(patterns=options):
            matched, failed = [], [leave(e)]
            for option in options:
                if resume(e, failed):
                    more, failed = match(e, option, subject)
                    matched += more
            return matched, failed
        case ast.MatchSequence(patterns=items) if ast.MatchStar not in map(type, items):
            return _items(e, items, subject)
    raise Refusal(
        f"a kernel cannot have the pattern `{ast.unparse(pattern)}`",
        "match values, names and tuples of them, or write `if`",
    )
