"""How a launcher receives the arguments of a launch, and passes them to the body of a thread.

This is what all targets share. `gpu_entry.py` and `cpu/entry.py` build on it.
"""

from collections.abc import Iterator, Mapping, Sequence

from ...core import abi
from ...core.frozen import frozen
from ...core.job import Fact, Job, Parameter


@frozen
class Passed:
    """A parameter that still arrives at run time."""

    name: str
    type: str
    attributes: str
    offset: int
    size: int

    def __str__(self) -> str:
        return f"{self.type} {self.attributes} {self.name}"


@frozen
class BodyCall:
    """A call of the body, with what is known of the arguments that are not folded."""

    passed: tuple[Passed, ...]
    declaration: str  # of the body
    conversions: str  # of what was passed, for the entry block
    call: str  # it expects the slots at %thread


def bounded(type_: str, least: int, greatest: int) -> str:
    return f"range({type_} {least}, {greatest + 1})"


def _pointer_attributes(fact: Fact) -> Iterator[str]:
    if fact.alignment:
        yield f"align {fact.alignment}"
    if fact.distinct:
        yield "noalias"
    if fact.read_only:
        yield "readonly"


def _pass(name: str, parameter: Parameter, fact: Fact) -> tuple[Passed, str]:
    """How a parameter arrives, and the instruction that gives it the body's type, if any."""
    offset, size = parameter.offset, parameter.size
    if parameter.type == "i1":
        return Passed(f"{name}.in", "i8", "", offset, 1), f"{name} = trunc i8 {name}.in to i1"
    if fact.bounds is None:
        return Passed(name, parameter.type, " ".join(_pointer_attributes(fact)), offset, size), ""
    if max(map(abs, fact.bounds)) <= abi.NARROW_LIMIT:
        # The low half of the word: sums and products of these can stay in 32 bits.
        narrow = Passed(f"{name}.in", "i32", bounded("i32", *fact.bounds), offset, 4)
        return narrow, f"{name} = sext i32 {name}.in to i64"
    return Passed(name, "i64", bounded("i64", *fact.bounds), offset, size), ""


def call_body(job: Job) -> BodyCall:
    passed, conversions, arguments = [], [], ["ptr %thread"]
    for number, (parameter, fact) in enumerate(zip(job.code.parameters, job.facts, strict=True)):
        operand = "poison"  # the body does not read an argument that is folded
        if fact.constant is None:
            operand = f"%a{number}.{abi.identifier(parameter.name)}"
            arrival, conversion = _pass(operand, parameter, fact)
            passed.append(arrival)
            conversions.append(conversion)
        arguments.append(f"{parameter.type} {operand}")
    types = ", ".join(["ptr", *(parameter.type for parameter in job.code.parameters)])
    return BodyCall(
        tuple(passed),
        f"declare void @{abi.BODY}({types})",
        "\n".join(filter(None, conversions)),
        f"call void @{abi.BODY}({', '.join(arguments)})",
    )


def allocate_thread(job: Job) -> str:
    return f"%thread = alloca [{abi.shared_offset(len(job.code.shared_arrays))} x i8], align 8"


def fill_thread(slots: Mapping[str, str], shared: Sequence[str]) -> str:
    """Stores typed operands in the thread's slots, and pointers to the shared arrays."""
    operands = {abi.slot_offset(name): operand for name, operand in slots.items()}
    operands |= {abi.shared_offset(number): f"ptr {name}" for number, name in enumerate(shared)}
    return "\n".join(
        f"%slot{offset} = getelementptr i8, ptr %thread, i64 {offset}\n"
        f"store {operand}, ptr %slot{offset}"
        for offset, operand in operands.items()
    )


def shared_layout(job: Job) -> tuple[list[int], int]:
    """The offsets of the static shared arrays when they lie in one piece, and its size."""
    offsets, end = [], 0
    for size in job.code.shared_arrays:
        offsets.append(end)
        end += -(-size // 16) * 16
    return offsets, end


def line_metadata(job: Job) -> tuple[str, str, str]:
    """Inlined code keeps its lines only in a function that has some of its own. Returns what to
    attach to that function and to its call, and the definitions."""
    if not job.code.line_info:
        return "", "", ""
    return (
        "!dbg !103",
        ", !dbg !104",
        f"""
!llvm.dbg.cu = !{{!100}}
!llvm.module.flags = !{{!105}}
!100 = distinct !DICompileUnit(language: DW_LANG_Python, file: !101, \
emissionKind: DebugDirectivesOnly)
!101 = !DIFile(filename: "<launch>", directory: "")
!102 = !DISubroutineType(types: !{{}})
!103 = distinct !DISubprogram(name: "{job.code.symbol}", file: !101, line: 1, type: !102, \
unit: !100, spFlags: DISPFlagDefinition)
!104 = !DILocation(line: 1, scope: !103)
!105 = !{{i32 2, !"Debug Info Version", i32 3}}
""",
    )
