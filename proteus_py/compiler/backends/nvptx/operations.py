"""The bodies of the `proteus.*` functions on NVIDIA's GPUs; see ../operations.py."""

from ..operations import COMMON, FLOAT_ATOMICS, LOGGED_FAILURE, LOGGED_PRINT, narrowing


def _shuffle(mode: str, clamp: int) -> str:
    return f"""
%r = call i32 @llvm.nvvm.shfl.sync.{mode}.i32(i32 %1, i32 %2, i32 %3, i32 {clamp})
ret i32 %r"""


def _scaled_log2(factor: str) -> str:
    """As libdevice's, but a sum that follows may fuse with the product, as under nvcc."""
    return f"""
%log2 = call float @llvm.nvvm.lg2.approx.ftz.f(float %0)
%r = fmul contract float %log2, {factor}
ret float %r"""


BODIES = (
    COMMON
    | FLOAT_ATOMICS
    | {
        "fast.log.f32": _scaled_log2("0x3FE62E4300000000"),
        "fast.log10.f32": _scaled_log2("0x3FD3441360000000"),
        "narrow.bf16": narrowing("float", "bfloat"),
        "narrow.f16.f64": narrowing("double", "half"),
        "barrier": "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)\nret void",
        "barrier.count": """
%r = call i32 @llvm.nvvm.barrier.cta.red.popc.aligned.all(i32 0, i1 %1)
ret i32 %r""",
        "warp.sync": "call void @llvm.nvvm.bar.warp.sync(i32 %1)\nret void",
        "warp.ballot": "%r = call i32 @llvm.nvvm.vote.ballot.sync(i32 %1, i1 %2)\nret i32 %r",
        "warp.match": "%r = call i32 @llvm.nvvm.match.any.sync.i64(i32 %1, i64 %2)\nret i32 %r",
        "warp.active": "%r = call i32 @llvm.nvvm.activemask()\nret i32 %r",
        "shuffle.idx": _shuffle("idx", 31),
        "shuffle.up": _shuffle("up", 0),
        "shuffle.down": _shuffle("down", 31),
        "shuffle.bfly": _shuffle("bfly", 31),
        "fail": """
call void @__assertfail(ptr %4, ptr @proteus.file, i32 0, ptr null, i64 1)
unreachable""",
    }
)

BODIES_WITH_LOG = BODIES | {
    "print": LOGGED_PRINT,
    "fail": LOGGED_FAILURE + "call void @llvm.nvvm.exit()\nunreachable",
}

SERVICES = """
declare void @__assertfail(ptr, ptr, i32, ptr, i64) cold noreturn nounwind
@proteus.file = private constant [11 x i8] c"proteus-py\\00"
"""
