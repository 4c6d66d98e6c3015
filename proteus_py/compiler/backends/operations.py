"""The `proteus.*` functions that the IR of a Python kernel calls, as far as targets share them.

Each back end has a table of their bodies, as text. The arguments are %0, %1 and so on; where a
thread is among them it is %0.
"""

from ...core import abi


def read_slot(name: str, type_: str) -> str:
    return f"""
%{name}.at = getelementptr i8, ptr %0, i64 {abi.slot_offset(name)}
%{name} = load {type_}, ptr %{name}.at"""


READ_CONTEXT = read_slot("context", "ptr")


def narrowing(source: str, target: str) -> str:
    return f"%n = fptrunc {source} %0 to {target}\n%r = bitcast {target} %n to i16\nret i16 %r"


def _atomic_add(type_: str) -> str:
    return f"""
%v = bitcast i16 %1 to {type_}
%old = atomicrmw fadd ptr %0, {type_} %v syncscope("device") monotonic
%r = bitcast {type_} %old to i16
ret i16 %r"""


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


COMMON = {
    "widen.f16": "%h = bitcast i16 %0 to half\n%r = fpext half %h to float\nret float %r",
    "widen.bf16": """
%w = zext i16 %0 to i32
%s = shl i32 %w, 16
%r = bitcast i32 %s to float
ret float %r""",
    "narrow.f16": narrowing("float", "half"),
}

SOFTWARE_NARROWING = {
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
}

FLOAT_ATOMICS = {
    "atomic.add.f16": _atomic_add("half"),
    "atomic.add.bf16": _atomic_add("bfloat"),
}

LOGGED_PRINT = f"""{READ_CONTEXT}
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

LOGGED_FAILURE = f"""{READ_CONTEXT}
%flag = getelementptr i64, ptr %context, i64 {abi.LOG_FAILED}
%failed = atomicrmw xchg ptr %flag, i64 1 syncscope("device") monotonic
%first = icmp eq i64 %failed, 0
br i1 %first, label %write, label %done
write:{_write_record(str(abi.LOG_FAILURE))}
br label %done
done:
"""
