"""The bodies of the `proteus.*` functions on the CPU; see ../operations.py."""

from ..operations import COMMON, READ_CONTEXT, SOFTWARE_NARROWING, read_slot

_LANE = read_slot("lane", "i64") + "\n%own = trunc i64 %lane to i32"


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


def _shuffle(source: str) -> str:
    """A lane whose source is outside the warp keeps its own value."""
    return f"""{READ_CONTEXT}{_LANE}
%operand = and i32 %3, 31
%wanted = {source}
%inside = icmp ult i32 %wanted, 32
%source = select i1 %inside, i32 %wanted, i32 %own
%r = call i32 @proteus_shuffle(ptr %context, i32 %1, i32 %2, i32 %source)
ret i32 %r"""


BODIES = (
    COMMON
    | SOFTWARE_NARROWING
    | {
        "fast.rsqrt.f32": _reciprocal_root("float", "f32"),
        "fast.rsqrt.f64": _reciprocal_root("double", "f64"),
        "atomic.add.f16": _atomic_add_by_loop("f16"),
        "atomic.add.bf16": _atomic_add_by_loop("bf16"),
        "barrier": f"{READ_CONTEXT}\ncall i32 @proteus_barrier(ptr %context, i32 0)\nret void",
        "barrier.count": f"""{READ_CONTEXT}
%vote = zext i1 %1 to i32
%r = call i32 @proteus_barrier(ptr %context, i32 %vote)
ret i32 %r""",
        "warp.sync": f"""{READ_CONTEXT}
call i32 @proteus_ballot(ptr %context, i32 %1, i32 0)
ret void""",
        "warp.ballot": f"""{READ_CONTEXT}
%vote = zext i1 %2 to i32
%r = call i32 @proteus_ballot(ptr %context, i32 %1, i32 %vote)
ret i32 %r""",
        "warp.match": f"""{READ_CONTEXT}
%r = call i32 @proteus_match(ptr %context, i32 %1, i64 %2)
ret i32 %r""",
        "warp.active": f"{_LANE}\n%r = shl i32 1, %own\nret i32 %r",
        "shuffle.idx": _shuffle("add i32 %operand, 0"),
        "shuffle.up": _shuffle("sub i32 %own, %operand"),
        "shuffle.down": _shuffle("add i32 %own, %operand"),
        "shuffle.bfly": _shuffle("xor i32 %own, %operand"),
        "print": f"""{READ_CONTEXT}
call void @proteus_print(ptr %context, i32 %1, ptr %2, i32 %3)
ret void""",
        "fail": f"""{READ_CONTEXT}
call void @proteus_fail(ptr %context, i32 %1, ptr %2, i32 %3)
unreachable""",
    }
)

SERVICES = """
declare i32 @proteus_barrier(ptr, i32) convergent nounwind
declare i32 @proteus_ballot(ptr, i32, i32) convergent nounwind
declare i32 @proteus_match(ptr, i32, i64) convergent nounwind
declare i32 @proteus_shuffle(ptr, i32, i32, i32) convergent nounwind
declare void @proteus_print(ptr, i32, ptr, i32) nounwind
declare void @proteus_fail(ptr, i32, ptr, i32) cold noreturn nounwind
"""
