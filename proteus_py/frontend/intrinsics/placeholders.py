"""Puts a kernel's own values in the place of placeholders."""

from collections.abc import Iterator

from .. import language
from ..emission.emitter import Emitter
from ..language.marks import Vacancy, jit_variable
from ..model.types import Static, Tuple, Type
from ..model.values import Value, is_sequence, items_of, known, make_tuple
from ..refusal import Refusal
from .registry import lowers


def _vacancies(type_: Type) -> Iterator[Vacancy]:
    if isinstance(type_, Static) and isinstance(type_.value, Vacancy):
        yield type_.value
    for item in type_.items if isinstance(type_, Tuple) else ():
        yield from _vacancies(item)


def _filled(value: Value, replacements: dict[Vacancy, Value]) -> Value:
    if isinstance(value.type, Tuple):
        return make_tuple((_filled(i, replacements) for i in items_of(value)), value.type.kind)
    return replacements[known(value)] if isinstance(known(value), Vacancy) else value


@lowers(language.substitute)
def _substitute(e: Emitter, value: Value, replacements: Value) -> Value:
    found = dict.fromkeys(_vacancies(value.type))
    if not is_sequence(replacements) or len(items_of(replacements)) != len(found):
        raise Refusal(
            f"substitute() found {len(found)} placeholders, but was given {replacements.type}",
            "pass a tuple with one item for each",
        )
    return _filled(value, dict(zip(found, items_of(replacements), strict=True)))


@lowers(jit_variable)
def _jit_variable(e: Emitter, value: Value) -> Value:
    raise Refusal("a kernel cannot call pj.jit_variable", "mark the value before the launch")
