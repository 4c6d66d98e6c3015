"""Puts advice into sentences, with the line to write in the kernel's own language."""

import json
import re
from collections.abc import Iterator, Sequence

from .findings import Advice, Suggestion

_EFFECTS = {
    "loop": "sets how many times a loop runs",
    "division": "is a divisor",
    "root": "goes into a division or a square root",
    "call": "goes into a costly function",
    "branch": "decides a branch",
    "local": "decides which element of a local array is used",
    "product": "scales an index",
    "access": "decides what is read from memory",
}
_MARKS = {
    "c++": "the annotations",
    "fortran": "the `!$proteus jit` line",
    "loaded": "`specialize`, or out of the annotations in the source",
}


def listed(names: Sequence[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def _name(advice: Advice, name: str) -> str:
    """What a loop of `raja` captures is under `body`, or in a merged kernel under its name."""
    return name.partition(".")[2] or name if advice.language == "raja" else name


def _fact(advice: Advice, each: Suggestion) -> str:
    seen, name = each.argument, f"`{_name(advice, each.argument.name)}`"
    launches = f"{seen.watched:,} launches that were watched"
    effect = _EFFECTS.get(each.effect, "goes into arithmetic that the compiler could do once")
    if seen.kind == "table" and seen.values is None:
        return (
            f"{name} is a small array on the GPU that is only read. If its contents stay the same, "
            "pass it as a NumPy array, so that they can be folded."
        )
    if seen.kind == "table":
        effect = "is a small array that is only read"
    if seen.values != 1:
        return f"{name} took only {seen.values} values in the {launches}, and it {effect}."
    value = "the same" if seen.first.startswith("<") else seen.first
    return f"{name} was {value} in all {launches}, and it {effect}."


def _times(speedup: float) -> str:
    return f"{speedup:.{1 if speedup < 10 else 0}f} times as fast"


def gain_sentence(advice: Advice, kernel: str = "the kernel") -> str:
    folding = f"Folding {listed([_name(advice, name) for name in advice.names])}"
    if advice.measured_speedup:
        figure = _times(advice.measured_speedup)
        return f"{folding} made {kernel} {figure} in a run of `proteus-py tune`."
    likely = advice.likely_speedup or 1
    figure = f"{round(likely)} times as fast" if likely >= 3 else _times(likely)
    return f"{folding} is likely to make {kernel} about {figure}, to judge by its code."


def _marking(paths: Sequence[str], marker: str) -> list[str]:
    """A part of a captured value cannot be marked where it is, so it gets a variable of its own."""
    variables = (
        re.sub(r"\W+", "_", path).rstrip("_") if _is_part(path) else path for path in paths
    )
    return [f"{name} = {marker}({path})" for name, path in zip(variables, paths, strict=True)]


def _is_part(path: str) -> bool:
    return not path.isidentifier()


def _uses(paths: Sequence[str], place: str) -> Iterator[str]:
    if parts := [*filter(_is_part, paths)]:
        variables = "variable" if len(parts) == 1 else "variables"
        yield f"In {place}, use the new {variables} in place of {listed(parts)}."


def _in_lambda(advice: Advice, name: str) -> str | None:
    """As the innermost lambda spells it, if it is a capture or a part of one."""
    holders = [each for each in advice.captures if re.match(rf"{re.escape(each)}($|[.\[])", name)]
    return name[max(holders, key=len).rindex(".") + 1 :] if holders else None


def _native_lines(advice: Advice) -> Iterator[str]:
    whole = [name for name in (*advice.kept, *advice.names) if name in advice.positions]
    if any(name in advice.positions for name in advice.names):
        numbers = ", ".join(map(str, sorted(advice.positions[name] for name in whole)))
        has_one = any(name in advice.positions for name in advice.kept)
        place = "in place of the present annotation" if has_one else "in front of the function"
        yield f'Put `__attribute__((annotate("jit", {numbers})))` {place}.'
    parts = [name for name in advice.names if name not in advice.positions]
    if captures := [path for name in parts if (path := _in_lambda(advice, name))]:
        marks = ", ".join(_marking(captures, "proteus::jit_variable"))
        yield (
            f"Put `{marks}` among the lambda's captures, and pass the lambda through "
            "`proteus::register_lambda`."
        )
        yield from _uses(captures, "the lambda")
    if members := [name for name in parts if not _in_lambda(advice, name)]:
        marks = " ".join(f"proteus::jit_arg({name});" for name in members)
        yield f"Write `{marks}` at the top of the function (in C it is `proteus_jit_arg`)."


def _lines(advice: Advice) -> Iterator[str]:
    """What to write, so that the suggested names are folded."""
    if advice.language == "c++":
        yield from _native_lines(advice)
    elif advice.language == "fortran":
        yield f"Add the line `!$proteus jit({', '.join(advice.names)})` to the procedure."
    elif advice.language == "raja":
        names = [*dict.fromkeys(_name(advice, name) for name in advice.names)]
        marks = "; ".join(_marking(names, "pj.jit_variable"))
        yield f"Write `{marks}` before the loop's body is made."
        yield from _uses(names, "the body")
    elif advice.language == "loaded":
        yield f"Add `{json.dumps(advice.names)}` to `specialize` in the call of `pj.load`."
    else:
        names = [*advice.in_specialize, *advice.names]
        yield f"Write `specialize={json.dumps(names, ensure_ascii=False)}` in its decorator."


def _removal(advice: Advice, names: Sequence[str]) -> str:
    place = _MARKS.get(advice.language)
    it = "it" if len(names) == 1 else "them"
    if not place and not advice.marked.isdisjoint(names):
        return f"Stop marking {it} with `pj.jit_variable`"
    return f"Take {it} out of {place or '`specialize`'}"


def _doubts(advice: Advice) -> list[str]:
    if advice.measured_speedup:
        names = listed([_name(advice, name) for name in advice.names])
        return [f"Folding {names} was tried in a run of `proteus-py tune`, and did not pay."]
    if advice.unjudged:
        names = listed([_name(advice, name) for name in advice.unjudged])
        unknown = f"What folding would gain is unknown, because {advice.obstacle}."
        return [f"{names} stayed the same.", unknown]
    return []


def _removals(advice: Advice) -> Iterator[str]:
    """On the named ones that are not worth it."""
    if names := [_name(advice, name) for name in advice.useless]:
        yield (
            f"Folding {listed(names)} is likely to gain nothing, since it saves no work in the "
            f"kernel. {_removal(advice, advice.useless)}, so that a new value needs no compile."
        )
    if names := [_name(advice, name) for name in advice.changing]:
        verb = "keeps" if len(names) == 1 else "keep"
        yield (
            f"{listed(names)} {verb} changing, and each new value costs a compile. "
            f"{_removal(advice, advice.changing)}."
        )


def paragraphs(advice: Advice) -> list[list[str]]:
    """What was seen, what to do about it, and then what is better not folded."""
    found = [_doubts(advice)]
    if advice.is_worthwhile:
        facts = [_fact(advice, each) for each in advice.fold]
        found = [facts, [gain_sentence(advice), *_lines(advice)]]
    return [each for each in (*found, [*_removals(advice)]) if each]


def sentences(advice: Advice) -> list[str]:
    return [sentence for paragraph in paragraphs(advice) for sentence in paragraph]
