"""Runs a row as gangs, where threads never meet but have grid-stride loops."""

from ..... import ir
from .....ir import Function
from .....ir.types import I64, VOID
from ....analysis.effects import is_outside_call
from ....kernel import Kernel
from ....optimizer import inline_marked
from ..names import MEMORY, ROW, THREAD
from ..rows import define_row
from .convergence import Divergent, is_ordered
from .fission import GANG, Gang, split_member
from .members import Signature, add_member, copy_thread, with_strided_loops
from .strided_loops import find_strided_loops

# The longer a gang, the longer the runs of memory that it walks through, but its columns should
# stay in the cache.
_MOST_THREADS, _CACHE_BYTES = 1 << 13, 256 << 10
_FEWEST_THREADS = 8  # a shorter row does not repay the gang's polls
_MOST_BYTES_EACH = 512


def _suits(thread: Function) -> bool:
    """What is printed would come in another order."""
    return bool(find_strided_loops(thread, thread.parameters[:1])) and not any(
        is_outside_call(each) and is_ordered(each) for each in thread.instructions()
    )


def define_strided_row(kernel: Kernel) -> bool:
    """Defines ROW, or returns False if the kernel does not gain by it."""
    thread = kernel.code.view.function(THREAD)
    assert thread
    if not _suits(thread):
        return False
    rest, spare, code = Signature(thread.parameters[1:]), kernel.code.copy(), kernel.code
    alone = copy_thread(code)
    add_member(
        code, (1 << 61, 1, 1), rest.parameters, f"call void @{THREAD}(i64 %x, {rest.arguments})"
    )
    with_strided_loops(code)
    try:
        size = split_member(code, Gang(_MOST_THREADS, is_complete=False))
    except Divergent:
        size = None
    if size is None or size > _MOST_BYTES_EACH * _MOST_THREADS:
        kernel.code = spare
        return False
    threads = min(_MOST_THREADS, 1 << (_CACHE_BYTES * _MOST_THREADS // size).bit_length() - 1)
    ir.parse_into(code.ir, MEMORY)
    code.ir.declare(f"{ROW}.short", VOID, [I64, *(each.type for each in thread.parameters)])
    define_row(code.ir, f"{ROW}.short", alone)
    ir.parse_into(
        code.ir,
        f"""
define internal void @{ROW}.own(i64 %from, i64 %to, {rest.arguments}) alwaysinline nounwind {{
start:
%length = sub nuw nsw i64 %to, %from
%is.short = icmp ult i64 %length, {_FEWEST_THREADS}
br i1 %is.short, label %short, label %long
long:
%columns = call ptr @proteus_memory(ptr %context, i32 1, i64 {size})
br label %gang
short:
call void @{ROW}.short(i64 %from, i64 %to, {rest.arguments})
br label %done
gang:
%first = phi i64 [%from, %long], [%end, %gang]
%reach = add nuw nsw i64 %first, {threads}
%end = call i64 @llvm.smin.i64(i64 %reach, i64 %to)
call void @{GANG}(ptr %columns, i64 %first, i64 %end, i64 1, i64 1, i64 0, i64 0, ptr null, \
{rest.arguments})
%more = icmp slt i64 %end, %to
br i1 %more, label %gang, label %done
done:
ret void
}}""",
    )
    code.ir.merge(code.ir.globals[ROW], f"{ROW}.own")
    inline_marked(code)
    return True
