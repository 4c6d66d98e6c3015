"""Strips a text of what differs between any two compiles, so that a diff shows what folding did."""

import re
from collections.abc import Callable
from dataclasses import dataclass

_NAME = r'(?:[-\w.$]+|"[^"\n]*")'
_STRING = r'"[^"\n]*"'
_IR_HINTS = "tail|nuw|nsw|nneg|samesign|disjoint|inbounds|noundef|(?:local_)?unnamed_addr"


@dataclass(frozen=True)
class Dialect:
    lines: Callable[[str], list[str]]
    # What a compiler numbers freely. The first group that matches is its kind, which must agree.
    names: re.Pattern[str]
    renumbers: bool  # a machine's registers keep their numbers
    operation: re.Pattern[str]


def _without(comment: str, text: str) -> str:
    return re.sub(rf"({_STRING})|{comment}", lambda found: found[1] or "", text)


def _kept(text: str, dropped: str) -> list[str]:
    drops = re.compile(dropped)
    lines = (re.sub(r"^\s+", "  ", re.sub(r"[ \t]+", " ", line)) for line in text.split("\n"))
    return [line.rstrip() for line in lines if line.strip() and not drops.match(line.lstrip())]


def _ir_function(text: str) -> str:
    """Parameters get a line each and keep a name that says something; all else becomes %vN."""
    header, _, body = text.partition("\n")
    names: dict[str, str] = {}
    for name in re.findall(rf"%({_NAME})(?=[,)])", header):
        if not re.fullmatch(r"(arg)?\d*|[vb]\d+", name):
            names[name] = re.sub(r"^a\d+\.|\.in$", "", name) + "." * name.endswith(".in")
    for label in re.findall(rf"(?m)^({_NAME}):", body):
        names[label] = f"b{len(names)}"
    defined = re.findall(rf"(?m)^ +%({_NAME}) = ", body)
    for name in (*re.findall(rf"%({_NAME})(?=[,)])", header), *defined):
        names.setdefault(name, f"v{len(names)}")
    header = re.sub(rf"(%{_NAME},) ", r"\1\n  ", header)
    header = re.sub(rf"(@{_NAME}\()(?!\))", r"\1\n  ", header, count=1)
    body = re.sub(rf"(?m)^({_NAME}):", r"%\1:", body)
    return re.sub(
        rf"%({_NAME})",
        lambda found: "%" + names.get(found[1], found[1]).removesuffix("."),
        f"{header}\n{body}",
    )


def _ir_lines(text: str) -> list[str]:
    text = _without(rf";.*|,? ![\w.]+ !\d+| #\d+\b| (?:{_IR_HINTS})(?= )", text)
    text = re.sub(r"(?ms)^define .*?^}", lambda found: _ir_function(found[0]), text)
    return _kept(text, r"!|#dbg_|source_filename|target |attributes|declare ")


def _by_offset(text: str) -> str:
    """A folded parameter becomes padding, which shifts the numbers of the others."""
    entry = re.search(r"\.entry \S+\(([^)]*)\)", text)
    declared = r"(?:\.align (\d+) )?\.[a-z](\d+)[^,]*?([\w$]+_param_\d+)(?:\[(\d+)\])?"
    offsets, offset = {}, 0
    for alignment, bits, name, count in re.findall(
        r"\.param " + declared, entry[1] if entry else ""
    ):
        offset += -offset % int(alignment or int(bits) // 8)
        offsets[name] = f"param_at_{offset}"
        offset += int(bits) // 8 * int(count or 1)
    return re.sub(r"[\w$]+_param_\d+", lambda found: offsets.get(found[0], found[0]), text)


def _ptx_lines(text: str) -> list[str]:
    text = re.sub(r"(?s)\.section\s+\.debug_\w+\s*{.*?}", "", _without("//.*", text))
    return _kept(_by_offset(text), r"\.(reg|loc|file|version|address_size)\s|\$L__(tmp|func)\w+:")


def _sass_lines(text: str) -> list[str]:
    text = re.sub(r"/\*.*?\*/|//.*|\.reuse| ?;", "", text)
    return _kept(text, r"NOP$|\.(?!L_x_)")


def _assembly_lines(text: str) -> list[str]:
    text = re.sub(r"[ \t](//|# ).*", "", text)
    return _kept(text, r"code:|Disassembly of|nop[wl]?\b|s_nop 0$|s_code_end|\.\.\.$")


_IR = Dialect(
    _ir_lines,
    re.compile(r"(%[vb])\d+\b"),
    True,
    re.compile(
        r"  (?:%\S+ = )(?:call .*?@llvm\.(?:nvvm\.(?:read\.ptx\.)?)?(\w+)|(\w+))"
        r"|  (store|br|switch|ret|call) "
    ),
)
_PTX = Dialect(
    _ptx_lines,
    re.compile(r"(%(?:rd|rs|rq|r|fd|f|p))\d+\b|(\$L__BB)\d+_\d+"),
    True,
    re.compile(r"  (?:@\S+ )?((?:ld|st)\.(?:param|global|shared|local|const)|[a-z]\w*)(?=.*;$)"),
)
_SASS = Dialect(
    _sass_lines,
    re.compile(r"\b(U?[RP]|B)\d+\b|(\.L_x_)\d+"),
    False,
    re.compile(r"  (?:@\S+ )?([A-Z]\w*)"),
)
_ASSEMBLY = Dialect(
    _assembly_lines,
    re.compile(
        r"(%[xyz]mm|%k|<L|\.LCPI\d+_)\d+|(%)(?!r[si]p)[a-z]\w+|\b([vsxwdqz])(?:\d+\b|\[\d+:\d+\])"
    ),
    False,
    re.compile(r"  ([a-z][\w.]*)"),
)

DIALECTS = {"unoptimized": _IR, "ir": _IR, "ptx": _PTX, "sass": _SASS, "assembly": _ASSEMBLY}
