"""The bodies of the `proteus.*` functions on the CPU; see ../operations.py."""

from ..operations import COMMON, READ_CONTEXT, SOFTWARE_NARROWING, read_slot
from .gangs import meetings

_LANE = read_slot("lane", "i64") + "\n%own = trunc i64 %lane to i32"
_RESULT = "\nret i32 %r"


def _reciprocal_root(type_: str, suffix: str) -> str:
    return f"""
%root = call afn {type_} @llvm.sqrt.{suffix}({type_} %0)
%r = fdiv arcp afn {type_} 1.0, %root
ret {type_} %r"""


def _atomic_add_by_loop(name: str) -> str:
    return f"""
start:
%first = load atomic i16, ptr %0 monotonic, align 2
%b = call float @proteus.widen.{name}(i16 %1)
br label %again
again:
%old = phi i16 [%first, %start], [%seen, %again]
%a = call float @proteus.widen.{name}(i16 %old)
%sum = fadd float %a, %b
%new = call i16 @proteus.narrow.{name}(float %sum)
%pair = cmpxchg ptr %0, i16 %old, i16 %new monotonic monotonic
%seen = extractvalue {{i16, i1}} %pair, 0
%stored = extractvalue {{i16, i1}} %pair, 1
br i1 %stored, label %done, label %again
done:
ret i16 %old"""


def _meeting(name: str, arguments: str) -> str:
    return f"{READ_CONTEXT}\n%r = call i32 @{name}(ptr %context, {arguments})"


def _shuffle(mode: int) -> str:
    return _meeting(f"{meetings.SHUFFLE}.i32", f"i32 %1, i32 %2, i32 {mode}, i32 %3") + _RESULT


BODIES = (
    COMMON
    | SOFTWARE_NARROWING
    | {
        "fast.rsqrt.f32": _reciprocal_root("float", "f32"),
        "fast.rsqrt.f64": _reciprocal_root("double", "f64"),
        "atomic.add.f16": _atomic_add_by_loop("f16"),
        "atomic.add.bf16": _atomic_add_by_loop("bf16"),
        "barrier": _meeting(meetings.BARRIER, "i1 false") + "\nret void",
        "barrier.count": _meeting(meetings.BARRIER, "i1 %1") + _RESULT,
        "warp.sync": _meeting(meetings.BALLOT, "i32 %1, i1 false") + "\nret void",
        "warp.ballot": _meeting(meetings.BALLOT, "i32 %1, i1 %2") + _RESULT,
        "warp.match": _meeting(meetings.MATCH, "i32 %1, i64 %2") + _RESULT,
        "warp.active": f"{_LANE}\n%r = shl i32 1, %own\nret i32 %r",
        "shuffle.idx": _shuffle(meetings.INDEX),
        "shuffle.up": _shuffle(meetings.UP),
        "shuffle.down": _shuffle(meetings.DOWN),
        "shuffle.bfly": _shuffle(meetings.BUTTERFLY),
        "print": f"""{READ_CONTEXT}
call void @proteus_print(ptr %context, i32 %1, ptr %2, i32 %3)
ret void""",
        "fail": f"""{READ_CONTEXT}
call void @proteus_fail(ptr %context, i32 %1, ptr %2, i32 %3)
unreachable""",
    }
)

SERVICES = f"""{meetings.DECLARATIONS}
declare void @proteus_print(ptr, i32, ptr, i32) nounwind
declare void @proteus_fail(ptr, i32, ptr, i32) cold noreturn nounwind
"""
