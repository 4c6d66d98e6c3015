"""The entry point of a specialization, in C++: it takes a launch's words, and makes the kernel's
arguments of them and of the job's constants."""

import math
from collections.abc import Iterator, Sequence

from ...core import abi
from ...core.cuda_kernel import CudaFeed, CudaKernel
from ...core.job import Fact, Job, Parameter, Shape

_WORDS = {"i1": "bool", "i8": "char", "i16": "short", "i32": "int", "i64": "long long"}
_WORDS |= {"float": "float", "double": "double", "ptr": "char *"}
_NUMBERS = {
    "bool": "bool",
    "float32": "float",
    "float64": "double",
    **{
        f"{u}int{bits}": f"{u and 'un'}signed {name}"
        for u in ("", "u")
        for bits, name in {8: "char", 16: "short", 32: "int", 64: "long long"}.items()
    },
}
_COMPONENTS = {"complex64": "float32", "complex128": "float64"}

# It follows the user's code, so its names have a prefix that no macro or entry point will have.
_SUPPORT = """
#line 1 "<launch>"
template <int pj0_N> struct pj0_gap { char pj0_bytes[pj0_N]; };
template <class pj0_T, class pj0_U> __device__ inline pj0_T pj0_bits(pj0_U pj0_x) {
    pj0_T pj0_y;
    memcpy(&pj0_y, &pj0_x, sizeof pj0_y);
    return pj0_y;
}
template <class pj0_T> __device__ inline pj0_T &pj0_at(char *pj0_p) { return *(pj0_T *)pj0_p; }
template <class pj0_T> __device__ inline void pj0_put(char *pj0_p, pj0_T pj0_x) {
    memcpy(pj0_p, &pj0_x, sizeof pj0_x);
}
__device__ inline float pj0_from_float16(short pj0_x) {
    float pj0_y;
    asm("cvt.f32.f16 %0, %1;" : "=f"(pj0_y) : "h"(pj0_x));
    return pj0_y;
}
__device__ inline float pj0_from_bfloat16(short pj0_x) {
    return __uint_as_float((unsigned)(unsigned short)pj0_x << 16);
}
__device__ inline short pj0_to_float16(double pj0_x) {
    short pj0_y;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(pj0_y) : "d"(pj0_x));
    return pj0_y;
}
__device__ inline short pj0_to_bfloat16(float pj0_x) {
    unsigned pj0_y = __float_as_uint(pj0_x);
    return pj0_x != pj0_x ? pj0_y >> 16 | 64 : (pj0_y + 0x7fff + (pj0_y >> 16 & 1)) >> 16;
}
template <class pj0_T> struct pj0_argument {
    static __device__ pj0_T &pj0_in(char *pj0_p) { return *(pj0_T *)pj0_p; }
};
template <class pj0_T> struct pj0_argument<pj0_T &> {
    static __device__ pj0_T &pj0_in(char *pj0_p) { return **(pj0_T **)pj0_p; }
};
// A launch copies bytes, and runs no constructor or destructor on the GPU. The ABI passes a class
// that has its own by reference, so the call says so, and makes no copy.
template <class pj0_T, bool = !__has_trivial_destructor(pj0_T) ||
    (__is_constructible(pj0_T, const pj0_T &) && !__has_trivial_copy(pj0_T))>
struct pj0_passed { typedef pj0_T pj0_type; };
template <class pj0_T> struct pj0_passed<pj0_T, true> { typedef pj0_T &pj0_type; };
// NVRTC 13.0 aborts on the template below when there are no parameters.
__device__ __forceinline__ void pj0_call(void (*pj0_kernel)()) { pj0_kernel(); }
template <class... pj0_T, class... pj0_P>
__device__ __forceinline__ void pj0_call(void (*pj0_kernel)(pj0_T...), pj0_P... pj0_p) {
    ((void (*)(typename pj0_passed<pj0_T>::pj0_type...))pj0_kernel)(
        pj0_argument<pj0_T>::pj0_in(pj0_p)...);
}
"""


def _word(job: Job, number: int) -> str:
    parameter, fact = job.code.parameters[number], job.facts[number]
    if parameter.type == "ptr" and fact.constant is not None:
        return f"(char *)pj0_table{number}"
    if fact.constant is not None:
        bits = int.from_bytes(fact.constant, "little")
        return f"pj0_bits<{_WORDS[parameter.type]}>({bits}ull)"
    # Its alignment is not told: before sm_100 that would cost the loads their read-only cache.
    return f"pj0_word{number}"


def _real(job: Job, source: int, given: str, wanted: str) -> str:
    if given == "float":  # it comes in both widths
        source, given = (source + 1, "float32") if wanted == "float32" else (source, "float64")
    word = _word(job, source)
    if given == wanted:
        return word
    value = f"({_NUMBERS[given]}){word}" if given in _NUMBERS else f"pj0_from_{given}({word})"
    return f"({_NUMBERS[wanted]}){value}" if wanted in _NUMBERS else f"pj0_to_{wanted}({value})"


def _stores(job: Job, image: str, feeds: Sequence[CudaFeed]) -> Iterator[str]:
    for feed in feeds:
        at = f"{image} + {feed.offset}"
        if feed.copy:
            copy = f"{image}_{feed.offset}"
            yield f"alignas(64) char {copy}[{feed.copy_bytes}] = {{}};"
            yield from _stores(job, copy, feed.copy)
            yield f"pj0_put({at}, +{copy});"
        elif feed.wanted == "pointer":
            yield f"pj0_put({at}, {_word(job, feed.source) if feed.given else '0ull'});"
        elif part := _COMPONENTS.get(feed.wanted):
            given = _COMPONENTS.get(feed.given, feed.given)
            for n in range(1 + (feed.given in _COMPONENTS)):
                value = _real(job, feed.source + n, given, part)
                yield f"pj0_put({at} + {n} * sizeof({_NUMBERS[part]}), {value});"
        else:
            yield f"pj0_put({at}, {_real(job, feed.source, feed.given, feed.wanted)});"


def _parameters(job: Job) -> Iterator[str]:
    """A launch passes the same buffer to every specialization, so the gaps are padded."""
    start, end = job.code.argument_bytes, 0
    count = "i32" if job.shape.narrow else "i64"
    passed = [
        (Parameter(f"pj0_word{number}", parameter.type, parameter.offset), fact)
        for number, (parameter, fact) in enumerate(zip(job.code.parameters, job.facts, strict=True))
        if fact.constant is None
    ]
    passed += [
        (Parameter(f"pj0_count_{axis}", count, start + 8 * n), Fact())
        for n, axis in enumerate(abi.AXES)
    ]
    for parameter, fact in [*passed, (Parameter("pj0_log", "ptr", start + 24), Fact())]:
        if parameter.offset > end:
            yield f"pj0_gap<{parameter.offset - end}>"
        yield f"{_WORDS[parameter.type]} {'__restrict__ ' * fact.distinct}{parameter.name}"
        end = parameter.offset + parameter.size


def _tables(job: Job) -> Iterator[str]:
    for number, (parameter, fact) in enumerate(zip(job.code.parameters, job.facts, strict=True)):
        if parameter.type == "ptr" and fact.constant is not None:
            text = "".join(f"\\{byte:o}" for byte in fact.constant)
            yield f'static __device__ const __align__(16) char pj0_table{number}[] = "{text}";'


def _launch(shape: Shape) -> Iterator[str]:
    for sizes, size, index in (
        (shape.block, "blockDim", "threadIdx"),
        (shape.grid, "gridDim", "blockIdx"),
    ):
        for axis, known in zip(abi.AXES, sizes or (), strict=False):
            if known:
                yield f"__builtin_assume({size}.{axis} == {known});"
                yield f"__builtin_assume({index}.{axis} < {known});"
    wide = "unsigned" if shape.narrow else "unsigned long long"
    for a in abi.AXES if shape.counted else "":
        yield f"if (({wide})blockIdx.{a} * blockDim.{a} + threadIdx.{a} >= pj0_count_{a}) return;"


def entry_point(job: Job, kernel: CudaKernel, ending: str) -> str:
    """`ending` finds the bytes of each argument at `image(number)`."""
    lines = [*_launch(job.shape)]
    for number, size in enumerate(kernel.argument_sizes):
        lines.append(f"alignas(64) char {image(number)}[{size}] = {{}};")
        lines += _stores(job, image(number), [f for f in kernel.feeds if f.parameter == number])
    bounds = f"launch_bounds({math.prod(job.shape.block)})" if job.shape.block else ""
    return "\n".join(
        [
            _SUPPORT,
            *_tables(job),
            f'extern "C" __attribute__((global)) __attribute__(({bounds}))',
            f"void {job.code.symbol}({', '.join(_parameters(job))}) {{",
            *(f"    {line}" for line in [*lines, *ending.splitlines()]),
            "}",
        ]
    )


def image(number: int) -> str:
    return f"pj0_argument{number}"


def call_of(kernel: CudaKernel) -> str:
    images = (f"+{image(number)}" for number in range(len(kernel.parameters)))
    return f"pj0_call({', '.join([kernel.expression, *images])});"
