"""The bodies of the `proteus.*` functions that are AMD's own; see ../operations.py.

A wavefront has 64 lanes. The language's warp has 32 on every target, so that a kernel gives the
same answer everywhere, and each half of a wavefront is one.
"""

from ..operations import (
    COMMON,
    FLOAT_ATOMICS,
    LOGGED_FAILURE,
    LOGGED_PRINT,
    READ_CONTEXT,
    SOFTWARE_NARROWING,
)

SERVICES = """
@proteus.votes = internal addrspace(3) global i32 poison, align 4
!0 = distinct !{!0, !{!"llvm.loop.unroll.disable"}}
"""

_EXIT = "call void @llvm.amdgcn.endpgm()\nunreachable"

_LANE = """
%low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
%lane = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)
%own = and i32 %lane, 31
%half = and i32 %lane, 32"""

_BARRIER = """
fence syncscope("workgroup") release
call void @llvm.amdgcn.s.barrier()
fence syncscope("workgroup") acquire"""

# runtime/devices/hip.c's mailbox is an i32 (free, being written or full) and then this text.
_MOST_TEXT = 1019


def _ballot(predicate: str) -> str:
    return f"""
%all = call i64 @llvm.amdgcn.ballot.i64(i1 {predicate})
%shift = zext i32 %half to i64
%shifted = lshr i64 %all, %shift
%lanes = trunc i64 %shifted to i32"""


def _shuffle(source: str) -> str:
    return f"""{_LANE}
%operand = and i32 %3, 31
%wanted = {source}
%inside = icmp ult i32 %wanted, 32
%source = select i1 %inside, i32 %wanted, i32 %own
%absolute = or i32 %source, %half
%address = shl i32 %absolute, 2
%r = call i32 @llvm.amdgcn.ds.bpermute(i32 %address, i32 %2)
ret i32 %r"""


# In each turn the lanes that have the value of the first one left find each other. All take every
# turn, so that nothing rests on where lanes that parted come together again.
_MATCH = f"""
start:{_LANE}
%present = call i64 @llvm.amdgcn.ballot.i64(i1 true)
br label %again
again:
%left = phi i64 [%present, %start], [%rest, %again]
%found = phi i32 [0, %start], [%r, %again]
%first = call i64 @llvm.cttz.i64(i64 %left, i1 true)
%leader = trunc i64 %first to i32
%value = call i64 @llvm.amdgcn.readlane.i64(i64 %2, i32 %leader)
%same = icmp eq i64 %value, %2{_ballot("%same")}
%r = select i1 %same, i32 %lanes, i32 %found
%others = xor i64 %all, -1
%rest = and i64 %left, %others
%more = icmp ne i64 %rest, 0
br i1 %more, label %again, label %done
done:
ret i32 %r"""

# Any thread may have returned, so all of them clear the count.
_COUNT = f"""
store atomic i32 0, ptr addrspace(3) @proteus.votes syncscope("workgroup") monotonic, align 4
{_BARRIER}
%vote = zext i1 %1 to i32
atomicrmw add ptr addrspace(3) @proteus.votes, i32 %vote syncscope("workgroup") monotonic
{_BARRIER}
%r = load atomic i32, ptr addrspace(3) @proteus.votes syncscope("workgroup") monotonic, align 4
{_BARRIER}
ret i32 %r"""


# A trap would make HIP end the process. So the first failure goes to a mailbox in the host's
# memory, which a launch passes in place of a log, and a later call reports it.
_MAILED_FAILURE = f"""
start:{READ_CONTEXT}
%claim = cmpxchg ptr %context, i32 0, i32 1 monotonic monotonic
%first = extractvalue {{i32, i1}} %claim, 1
br i1 %first, label %copy, label %done
copy:
%at = phi i32 [0, %start], [%next, %copy]
%from = getelementptr i8, ptr %4, i32 %at
%letter = load i8, ptr %from
%to = getelementptr [4 x i8], ptr %context, i32 1, i32 %at
store i8 %letter, ptr %to
%next = add i32 %at, 1
%goes.on = icmp ne i8 %letter, 0
%fits = icmp ult i32 %next, {_MOST_TEXT}
%more = and i1 %goes.on, %fits
br i1 %more, label %copy, label %send, !llvm.loop !0
send:
store atomic i32 2, ptr %context release, align 4
br label %done
done:
{_EXIT}"""


_NATIVE = ("sin", "cos", "exp", "exp2", "log", "log2", "log10")


def _approximate(name: str) -> str:
    return f"%r = call afn float @llvm.{name}.f32(float %0)\nret float %r"


BODIES = {
    **COMMON,
    **SOFTWARE_NARROWING,
    **FLOAT_ATOMICS,
    "print": LOGGED_PRINT,
    "fail": _MAILED_FAILURE,
    **{f"fast.{f}.f32": _approximate(f) for f in _NATIVE},
    "fast.rsqrt.f32": _approximate("amdgcn.rsq"),
    "fast.tan.f32": """
%sin = call afn float @llvm.sin.f32(float %0)
%cos = call afn float @llvm.cos.f32(float %0)
%r = fdiv arcp afn float %sin, %cos
ret float %r""",
    "fast.pow.f32": """
%log = call afn float @llvm.log2.f32(float %0)
%product = fmul float %log, %1
%r = call afn float @llvm.exp2.f32(float %product)
ret float %r""",
    "barrier": f"{_BARRIER}\nret void",
    "barrier.count": _COUNT,
    "warp.sync": """
fence syncscope("wavefront") release
call void @llvm.amdgcn.wave.barrier()
fence syncscope("wavefront") acquire
ret void""",
    "warp.ballot": f"{_LANE}{_ballot('%2')}\nret i32 %lanes",
    "warp.active": f"{_LANE}{_ballot('true')}\nret i32 %lanes",
    "warp.match": _MATCH,
    "shuffle.idx": _shuffle("add i32 %operand, 0"),
    "shuffle.up": _shuffle("sub i32 %own, %operand"),
    "shuffle.down": _shuffle("add i32 %own, %operand"),
    "shuffle.bfly": _shuffle("xor i32 %own, %operand"),
}
BODIES_WITH_LOG = BODIES | {"fail": LOGGED_FAILURE + _EXIT}
