"""The kernel with which runtime/devices/rehearsal.c compares what two others have written.

It takes two buffers, their size in words of 8 bytes, the size of the floats in them or 0, and room
for two float64. Of the words that differ, it leaves there the largest difference and the largest
number. Where the buffers hold no floats, any difference is infinite.
"""

import functools

from .envelope import HEADER_END
from .jitlink import linker_at

_PTX = f"""{HEADER_END}
.visible .entry pj_compare(.param .u64 first, .param .u64 second, .param .u64 words,
                           .param .u64 floats, .param .u64 result) {{
  .reg .pred p;
  .reg .b32 low, high, thread;
  .reg .b64 a, b, x, y, at, step, count, size, place, gap, top, other;
  ld.param.u64 a, [first]; ld.param.u64 b, [second];
  ld.param.u64 count, [words]; ld.param.u64 size, [floats];
  mov.u32 low, %ctaid.x; mov.u32 high, %ntid.x; mov.u32 thread, %tid.x;
  mad.lo.u32 thread, low, high, thread; cvt.u64.u32 at, thread;
  mov.u32 low, %nctaid.x; mul.wide.u32 step, low, high;
  mov.u64 gap, 0; mov.u64 top, 0;
next:
  setp.ge.u64 p, at, count; @p bra end;
  mad.lo.u64 place, at, 8, a; ld.global.u64 x, [place];
  mad.lo.u64 place, at, 8, b; ld.global.u64 y, [place];
  add.u64 at, at, step;
  setp.eq.u64 p, x, y; @p bra next;
  setp.eq.u64 p, size, 0; @p mov.u64 gap, 0x7FF0000000000000; @p bra end;
  setp.eq.u64 p, size, 8; @p bra measure;
  {{ .reg .b32 x0, x1, y0, y1;
    mov.b64 {{x0, x1}}, x; mov.b64 {{y0, y1}}, y;
    cvt.f64.f32 x, x0; cvt.f64.f32 y, y0; setp.eq.u32 p, x1, y1; @p bra measure;
    cvt.f64.f32 place, x1; cvt.f64.f32 other, y1;
    sub.f64 other, place, other; abs.f64 other, other; max.u64 gap, gap, other;
    abs.f64 place, place; max.u64 top, top, place;
    setp.eq.u32 p, x0, y0; @p bra next; }}
measure:
  sub.f64 other, x, y; abs.f64 other, other; max.u64 gap, gap, other;
  abs.f64 x, x; max.u64 top, top, x;
  bra next;
end:
  ld.param.u64 place, [result];
  setp.ne.u64 p, gap, 0;
  @p red.global.max.u64 [place], gap;
  @p red.global.max.u64 [place+8], top;
  ret;
}}
"""


def comparer_ptx(target: str) -> str:
    return f".version 8.5\n.target {target}\n{_PTX}"


@functools.cache
def comparer(linker: str, libraries: str, target: str) -> bytes:
    return linker_at(linker, libraries).link(comparer_ptx(target), target).cubin
