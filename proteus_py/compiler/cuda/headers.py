"""What stands in for the headers of C and C++, since NVRTC can read none of the host's.

It has the device functions of the C library built in, and CCCL has much of the C++ library.
"""

from collections.abc import Iterable

INTERFACE = "proteus/JitInterface.h"

# CCCL has these under the same name, in `cuda::std`.
_OF_CCCL = "bit concepts optional ratio span tuple type_traits utility variant"
# Of these only a few names go into `std`. With all of CCCL's there, `using namespace std` would
# make each math function ambiguous.
_NAMES_OF_CCCL = {
    "array": "array",
    "climits": "",
    "complex": "complex arg conj imag norm polar proj real",
    "cstddef": "byte nullptr_t ptrdiff_t size_t",
    "cstdint": " ".join(
        f"{u}int{kind}_t"
        for u in ("", "u")
        for kind in [
            "max",
            "ptr",
            *(f"{k}{8 << n}" for k in ("", "_fast", "_least") for n in range(4)),
        ]
    ),
    "functional": """bit_and bit_not bit_or bit_xor cref divides equal_to greater greater_equal
    invoke less less_equal logical_and logical_not logical_or minus modulus multiplies negate
    not_equal_to plus ref reference_wrapper""",
    "iterator": "advance begin distance end iterator_traits next prev reverse_iterator size",
    "limits": "numeric_limits",
    "numeric": "accumulate exclusive_scan gcd inclusive_scan inner_product iota lcm partial_sum",
}
_OF_C = {"limits.h": "climits", "stddef.h": "cstddef", "stdint.h": "cstdint"}
_OF_C |= {"inttypes.h": "cstdint", "cinttypes": "cstdint"}
# What device code can use of these is built in. The rest serves host code, which is left out.
_EMPTY = """assert.h ctype.h errno.h fcntl.h getopt.h malloc.h memory.h omp.h pthread.h stdarg.h
stdbool.h stdio.h stdlib.h string.h strings.h sys/stat.h sys/time.h sys/types.h time.h unistd.h
bitset cassert cctype cerrno chrono cstdarg cstdio cstring ctime deque exception filesystem fstream
initializer_list iomanip ios iosfwd iostream istream list map memory mutex new ostream queue random
set sstream stack stdexcept string string_view thread typeinfo unordered_map unordered_set vector
cuda_runtime_api.h cuda_profiler_api.h device_functions.h device_launch_parameters.h
math_functions.h"""
_BUILT_IN = "free malloc memcpy memset printf ptrdiff_t size_t"

_FUNCTIONS = """abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp
exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot isfinite isinf isnan ldexp lgamma llrint
llround log log10 log1p log2 lrint lround modf nearbyint nextafter pow remainder rint round scalbn
signbit sin sinh sqrt tan tanh tgamma trunc"""
_NUMBERS = {
    "M_E": "2.718281828459045",
    "M_LOG2E": "1.4426950408889634",
    "M_LOG10E": "0.4342944819032518",
    "M_LN2": "0.6931471805599453",
    "M_LN10": "2.302585092994046",
    "M_PI": "3.141592653589793",
    "M_PI_2": "1.5707963267948966",
    "M_PI_4": "0.7853981633974483",
    "M_1_PI": "0.3183098861837907",
    "M_2_PI": "0.6366197723675814",
    "M_2_SQRTPI": "1.1283791670955126",
    "M_SQRT2": "1.4142135623730951",
    "M_SQRT1_2": "0.7071067811865476",
    "INFINITY": "__builtin_bit_cast(float, 0x7f800000)",
    "HUGE_VALF": "__builtin_bit_cast(float, 0x7f800000)",
    "HUGE_VAL": "__builtin_bit_cast(double, 0x7ff0000000000000)",
    "NAN": "__builtin_bit_cast(float, 0x7fc00000)",
    "MAXFLOAT": "3.4028234663852886e38f",
}
_FLOATS = {
    "FLT_RADIX": "2",
    "FLT_DIG": "6",
    "FLT_MANT_DIG": "24",
    "FLT_MIN_EXP": "(-125)",
    "FLT_MAX_EXP": "128",
    "FLT_EPSILON": "1.1920928955078125e-7f",
    "FLT_MIN": "1.1754943508222875e-38f",
    "FLT_MAX": "3.4028234663852886e38f",
    "DBL_DIG": "15",
    "DBL_MANT_DIG": "53",
    "DBL_MIN_EXP": "(-1021)",
    "DBL_MAX_EXP": "1024",
    "DBL_EPSILON": "2.220446049250313e-16",
    "DBL_MIN": "2.2250738585072014e-308",
    "DBL_MAX": "1.7976931348623157e308",
}


def _macros(values: dict[str, str]) -> str:
    return "".join(f"#ifndef {name}\n#define {name} {values[name]}\n#endif\n" for name in values)


def _in_std(names: Iterable[str], scope: str = "") -> str:
    return f"namespace std {{ {' '.join(f'using {scope}::{name};' for name in names)} }}\n"


_OF_FLOATS = [f"{n}f" for n in _FUNCTIONS.split() if not n.startswith(("abs", "is", "signbit"))]
_MATH = _macros(_NUMBERS) + _in_std([*_FUNCTIONS.split(), *_OF_FLOATS])

# The part of aot_plugin/include's header that has a meaning in a kernel which Python launches.
_INTERFACE = """
namespace proteus {
template <class... T> __device__ inline void jit_arg(const T &...) {}
template <class... T> __device__ inline void jit_array(const T &...) {}
template <class... T> __device__ inline void jit_object(const T &...) {}
template <class T> __device__ constexpr T jit_variable(T value) { return value; }
template <class F> __device__ inline F register_lambda(F &&f) { return static_cast<F &&>(f); }
template <class T, size_t MAXN, int ID = 0> __device__ inline T *shared_array(size_t) {
    alignas(T) static __shared__ unsigned char storage[MAXN * sizeof(T)];
    return reinterpret_cast<T *>(storage);
}
}
#ifdef PROTEUS_NOTE
#define jit_arg(...) jit_arg(__VA_ARGS__); PROTEUS_NOTE("jit_arg " #__VA_ARGS__)
#define jit_array(...) jit_array(__VA_ARGS__); PROTEUS_NOTE("jit_array " #__VA_ARGS__)
#define jit_object(...) jit_object(__VA_ARGS__); PROTEUS_NOTE("jit_object " #__VA_ARGS__)
#endif
"""

_ALIAS = "namespace cuda { namespace std {} } namespace std { using namespace ::cuda::std; }"


def _with_names(header: str) -> str:
    names = _NAMES_OF_CCCL[header].split()
    return f"#include <cuda/std/{header}>\n{_in_std(names, '::cuda::std')}"


_OF_COMPLEX = (
    "abs acos acosh asin asinh atan atanh cos cosh exp log log10 pow sin sinh sqrt tan tanh"
)
_COMPLEX = f"#include <math.h>\n{_with_names('complex')}" + "".join(
    f"\nnamespace std {{ template <class... T> __device__ auto {name}(const T &...x)"
    f" -> decltype(::cuda::std::{name}(x...)) {{ return ::cuda::std::{name}(x...); }} }}"
    for name in _OF_COMPLEX.split()
)
_ALGORITHM = "".join(
    f"namespace std {{ template <class T> __device__ constexpr const T &{name}"
    f"(const T &a, const T &b) {{ return {takes_b} ? b : a; }} }}\n"
    for name, takes_b in [("min", "b < a"), ("max", "a < b")]
) + (
    "namespace std { template <class T> __device__ constexpr const T &clamp"
    "(const T &x, const T &low, const T &high) { return min(max(x, low), high); } }"
)
# CuPy's own header is an old copy of Thrust's, with these names at file scope.
_CUPY_COMPLEX = (
    "#include <thrust/complex.h>\n"
    + " ".join(
        f"using thrust::{name};"
        for name in f"complex arg conj norm polar proj {_OF_COMPLEX}".split()
    )
    + "".join(
        f"\ntemplate <class T> __device__ T {part}(const complex<T> &z) {{ return z.{part}(); }}"
        for part in ("real", "imag")
    )
)

STANDARD_HEADERS = {
    name: f"#pragma once\n{text}\n"
    for name, text in {
        **dict.fromkeys(_EMPTY.split(), _in_std(_BUILT_IN.split())),
        **{name: f"#include <{other}>" for name, other in _OF_C.items()},
        **{name: f"#include <cuda/std/{name}>\n{_ALIAS}" for name in _OF_CCCL.split()},
        **{name: _with_names(name) for name in _NAMES_OF_CCCL},
        "algorithm": _ALGORITHM,
        "complex": _COMPLEX,
        "cstdlib": _in_std([*_BUILT_IN.split(), "abs", "labs", "llabs"]),
        "cupy/complex.cuh": _CUPY_COMPLEX,
        "cupy/math_constants.h": "#include <math_constants.h>",
        "thrust/detail/complex/stream.h": "",  # it prints to the host's streams
        "float.h": _macros(_FLOATS),
        "cfloat": "#include <float.h>",
        "math.h": _MATH,
        "cmath": "#include <math.h>",
        # These two declare the host's API. Device code has only what they bring along.
        "cuda.h": "#include <stdint.h>",
        "cuda_runtime.h": "#include <math.h>",
        INTERFACE: _INTERFACE,
        "proteus/link.h": "#define PROTEUS_EXTERN ;",
    }.items()
}

_LIMITS = [f"{t}_{end}" for t in ("CHAR", "SHRT", "INT", "LONG", "LLONG") for end in ("MIN", "MAX")]
# nvcc declares these names in every file. They are supplied only where they are found missing,
# since source that was written for NVRTC often declares them itself.
IMPLIED_HEADERS = {
    **dict.fromkeys(_NUMBERS, "math.h"),
    **dict.fromkeys(_FLOATS, "float.h"),
    **dict.fromkeys([*_LIMITS, *(f"U{name}" for name in _LIMITS)], "limits.h"),
    **dict.fromkeys(_NAMES_OF_CCCL["cstdint"].split(), "stdint.h"),
}
