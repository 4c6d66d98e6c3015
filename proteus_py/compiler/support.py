"""Defines, for each target, the `proteus.*` functions that generic IR calls.

A definition is the text of a function's body. The arguments are %0, %1 and so on; where a thread
is among them it is %0.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from ..core import abi
from ..core.errors import CompileError
from ..core.job import Job
from .targets import CPU, is_amd


@dataclass(frozen=True)
class Signature:
    result: str
    arguments: tuple[str, ...]


def _slot(name: str, type_: str) -> str:
    return f"""
%{name}.at = getelementptr i8, ptr %0, i64 {abi.slot_offset(name)}
%{name} = load {type_}, ptr %{name}.at"""


_CONTEXT = _slot("context", "ptr")
_LANE = _slot("lane", "i64") + "\n%own = trunc i64 %lane to i32"


def _narrow(source: str, target: str) -> str:
    return f"%n = fptrunc {source} %0 to {target}\n%r = bitcast {target} %n to i16\nret i16 %r"


def _reciprocal_root(type_: str, suffix: str) -> str:
    return f"""
%root = call afn {type_} @llvm.sqrt.{suffix}({type_} %0)
%r = fdiv arcp afn {type_} 1.0, %root
ret {type_} %r"""


def _atomic_add(type_: str) -> str:
    return f"""
%v = bitcast i16 %1 to {type_}
%old = atomicrmw fadd ptr %0, {type_} %v syncscope("device") monotonic
%r = bitcast {type_} %old to i16
ret i16 %r"""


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


def _cpu_shuffle(source: str) -> str:
    """A lane whose source is outside the warp keeps its own value."""
    return f"""{_CONTEXT}{_LANE}
%operand = and i32 %3, 31
%wanted = {source}
%inside = icmp ult i32 %wanted, 32
%source = select i1 %inside, i32 %wanted, i32 %own
%r = call i32 @proteus_shuffle(ptr %context, i32 %1, i32 %2, i32 %source)
ret i32 %r"""


def _gpu_shuffle(mode: str, clamp: int) -> str:
    return f"""
%r = call i32 @llvm.nvvm.shfl.sync.{mode}.i32(i32 %1, i32 %2, i32 %3, i32 {clamp})
ret i32 %r"""


def _write_record(at: str) -> str:
    """Writes site %1, and the %3 words at %2, to word `at` of the log."""
    return f"""
%record = getelementptr i64, ptr %context, i64 {at}
store i32 %1, ptr %record
%length = getelementptr i8, ptr %record, i64 4
store i32 %3, ptr %length
%words = getelementptr i8, ptr %record, i64 8
%bytes = shl i32 %3, 3
call void @llvm.memcpy.p0.p0.i32(ptr align 8 %words, ptr align 8 %2, i32 %bytes, i1 false)"""


# Conversions of 16-bit floats, which generic IR holds as i16. They are always defined, since
# other definitions use them.
_CONVERSIONS = {
    "proteus.widen.f16": Signature("float", ("i16",)),
    "proteus.widen.bf16": Signature("float", ("i16",)),
    "proteus.narrow.f16": Signature("i16", ("float",)),
    "proteus.narrow.bf16": Signature("i16", ("float",)),
}

_COMMON = {
    "widen.f16": "%h = bitcast i16 %0 to half\n%r = fpext half %h to float\nret float %r",
    "widen.bf16": """
%w = zext i16 %0 to i32
%s = shl i32 %w, 16
%r = bitcast i32 %s to float
ret float %r""",
    "narrow.f16": _narrow("float", "half"),
}

_CPU = _COMMON | {
    # Written out, since LLVM would call helpers that only a compiler's run-time library has.
    "narrow.bf16": """
%bits = bitcast float %0 to i32
%high = lshr i32 %bits, 16
%odd = and i32 %high, 1
%bias = add i32 %odd, 32767
%sum = add i32 %bits, %bias
%rounded = lshr i32 %sum, 16
%quiet = or i32 %high, 64
%nan = fcmp uno float %0, 0.0
%chosen = select i1 %nan, i32 %quiet, i32 %rounded
%r = trunc i32 %chosen to i16
ret i16 %r""",
    # Rounds to odd on the way, so that rounding twice gives what rounding once would.
    "narrow.f16.f64": """
%single = fptrunc double %0 to float
%back = fpext float %single to double
%size = call double @llvm.fabs.f64(double %0)
%back.size = call double @llvm.fabs.f64(double %back)
%grew = fcmp ogt double %back.size, %size
%inexact = fcmp one double %back, %0
%bits = bitcast float %single to i32
%step = zext i1 %grew to i32
%toward.zero = sub i32 %bits, %step
%sticky = zext i1 %inexact to i32
%odd = or i32 %toward.zero, %sticky
%float = bitcast i32 %odd to float
%r = call i16 @proteus.narrow.f16(float %float)
ret i16 %r""",
    "fast.rsqrt.f32": _reciprocal_root("float", "f32"),
    "fast.rsqrt.f64": _reciprocal_root("double", "f64"),
    "atomic.add.f16": _atomic_add_by_loop("f16"),
    "atomic.add.bf16": _atomic_add_by_loop("bf16"),
    "barrier": f"{_CONTEXT}\ncall i32 @proteus_barrier(ptr %context, i32 0)\nret void",
    "barrier.count": f"""{_CONTEXT}
%vote = zext i1 %1 to i32
%r = call i32 @proteus_barrier(ptr %context, i32 %vote)
ret i32 %r""",
    "warp.sync": f"{_CONTEXT}\ncall i32 @proteus_ballot(ptr %context, i32 %1, i32 0)\nret void",
    "warp.ballot": f"""{_CONTEXT}
%vote = zext i1 %2 to i32
%r = call i32 @proteus_ballot(ptr %context, i32 %1, i32 %vote)
ret i32 %r""",
    "warp.match": f"""{_CONTEXT}
%r = call i32 @proteus_match(ptr %context, i32 %1, i64 %2)
ret i32 %r""",
    "warp.active": f"{_LANE}\n%r = shl i32 1, %own\nret i32 %r",
    "shuffle.idx": _cpu_shuffle("add i32 %operand, 0"),
    "shuffle.up": _cpu_shuffle("sub i32 %own, %operand"),
    "shuffle.down": _cpu_shuffle("add i32 %own, %operand"),
    "shuffle.bfly": _cpu_shuffle("xor i32 %own, %operand"),
    "print": f"""{_CONTEXT}
call void @proteus_print(ptr %context, i32 %1, ptr %2, i32 %3)
ret void""",
    "fail": f"""{_CONTEXT}
call void @proteus_fail(ptr %context, i32 %1, ptr %2, i32 %3)
unreachable""",
}

_CPU_SERVICES = """
declare i32 @proteus_barrier(ptr, i32) convergent nounwind
declare i32 @proteus_ballot(ptr, i32, i32) convergent nounwind
declare i32 @proteus_match(ptr, i32, i64) convergent nounwind
declare i32 @proteus_shuffle(ptr, i32, i32, i32) convergent nounwind
declare void @proteus_print(ptr, i32, ptr, i32) nounwind
declare void @proteus_fail(ptr, i32, ptr, i32) cold noreturn nounwind
"""


def _scaled_log2(factor: str) -> str:
    """As libdevice's, but a sum that follows may fuse with the product, as under nvcc."""
    return f"""
%log2 = call float @llvm.nvvm.lg2.approx.ftz.f(float %0)
%r = fmul contract float %log2, {factor}
ret float %r"""


_GPU = _COMMON | {
    "fast.log.f32": _scaled_log2("0x3FE62E4300000000"),
    "fast.log10.f32": _scaled_log2("0x3FD3441360000000"),
    "narrow.bf16": _narrow("float", "bfloat"),
    "narrow.f16.f64": _narrow("double", "half"),
    "atomic.add.f16": _atomic_add("half"),
    "atomic.add.bf16": _atomic_add("bfloat"),
    "barrier": "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)\nret void",
    "barrier.count": """
%r = call i32 @llvm.nvvm.barrier.cta.red.popc.aligned.all(i32 0, i1 %1)
ret i32 %r""",
    "warp.sync": "call void @llvm.nvvm.bar.warp.sync(i32 %1)\nret void",
    "warp.ballot": "%r = call i32 @llvm.nvvm.vote.ballot.sync(i32 %1, i1 %2)\nret i32 %r",
    "warp.match": "%r = call i32 @llvm.nvvm.match.any.sync.i64(i32 %1, i64 %2)\nret i32 %r",
    "warp.active": "%r = call i32 @llvm.nvvm.activemask()\nret i32 %r",
    "shuffle.idx": _gpu_shuffle("idx", 31),
    "shuffle.up": _gpu_shuffle("up", 0),
    "shuffle.down": _gpu_shuffle("down", 31),
    "shuffle.bfly": _gpu_shuffle("bfly", 31),
    "fail": """
call void @__assertfail(ptr %4, ptr @proteus.file, i32 0, ptr null, i64 1)
unreachable""",
}

_LOGGED_PRINT = f"""{_CONTEXT}
%count = zext i32 %3 to i64
%size = add i64 %count, 1
%used = atomicrmw add ptr %context, i64 %size syncscope("device") monotonic
%end = add i64 %used, %size
%fits = icmp ule i64 %end, {abi.LOG_CAPACITY}
br i1 %fits, label %write, label %done
write:
%at = add i64 %used, {abi.LOG_PRINTED}{_write_record("%at")}
br label %done
done:
ret void"""

_LOGGED_FAILURE = f"""{_CONTEXT}
%flag = getelementptr i64, ptr %context, i64 {abi.LOG_FAILED}
%failed = atomicrmw xchg ptr %flag, i64 1 syncscope("device") monotonic
%first = icmp eq i64 %failed, 0
br i1 %first, label %write, label %done
write:{_write_record(str(abi.LOG_FAILURE))}
br label %done
done:
"""

_GPU_LOGGED = _GPU | {
    "print": _LOGGED_PRINT,
    "fail": _LOGGED_FAILURE + "call void @llvm.nvvm.exit()\nunreachable",
}

_GPU_SERVICES = """
declare void @__assertfail(ptr, ptr, i32, ptr, i64) cold noreturn nounwind
@proteus.file = private constant [11 x i8] c"proteus-py\\00"
"""

# The float32 functions that nvcc's --use_fast_math replaces.
_APPROXIMATE = {"sin", "cos", "tan", "tanh", "exp", "exp10", "log", "log2", "log10", "pow"}


def _library_symbol(name: str, target: str) -> str:
    """For a name such as math.sin.f32 or fast.sin.f32."""
    mode, function, type_ = name.split(".")
    if is_amd(target):
        return f"__ocml_{function}_{type_}"
    symbol = function + ("f" if type_ == "f32" else "")
    if target == CPU:
        return symbol
    fast = mode == "fast" and type_ == "f32" and function in _APPROXIMATE
    return f"__nv_fast_{symbol}" if fast else f"__nv_{symbol}"


def _for_target(job: Job) -> tuple[Mapping[str, str], str]:
    """The bodies, and the declarations that they need."""
    if job.target == CPU:
        return _CPU, _CPU_SERVICES
    if not is_amd(job.target):
        return _GPU_LOGGED if job.code.logs else _GPU, _GPU_SERVICES
    from .amd import operations

    failure = _LOGGED_FAILURE + operations.EXIT
    bodies = {
        **_COMMON,
        **{name: _CPU[name] for name in ("narrow.bf16", "narrow.f16.f64")},
        **{name: _GPU[name] for name in ("atomic.add.f16", "atomic.add.bf16")},
        **operations.BODIES,
        "print": _LOGGED_PRINT,
        "fail": failure if job.code.logs else operations.mail_failure(_CONTEXT),
    }
    return bodies, operations.SERVICES


def support(job: Job, wanted: Mapping[str, Signature]) -> str:
    """The text of a module that defines the functions `wanted`."""
    on_cpu = job.target == CPU
    bodies, services = _for_target(job)
    definitions, declarations = [services], {}
    for name, signature in {**wanted, **_CONVERSIONS}.items():
        result, short = signature.result, name.removeprefix("proteus.")
        arguments = ", ".join(f"{type_} %{n}" for n, type_ in enumerate(signature.arguments))
        if short in bodies:
            body = bodies[short]
        elif short.startswith(("math.", "fast.")):
            symbol = _library_symbol(short, job.target)
            # LLVM must not know libm's functions: it would fold them with other roundings.
            pure = "nobuiltin nounwind willreturn memory(none) speculatable" if on_cpu else ""
            declarations[symbol] = f"declare {result} @{symbol}({arguments}) {pure}"
            body = f"%r = call {result} @{symbol}({arguments})\nret {result} %r"
        else:
            raise CompileError(f"{job.code.name} calls `{name}`, which {job.target} does not have")
        definitions.append(
            f"define linkonce_odr {result} @{name}({arguments}) alwaysinline convergent nounwind "
            f"{{\n{body}\n}}"
        )
    return "\n".join([*definitions, *declarations.values()])
