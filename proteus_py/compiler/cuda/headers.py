"""What stands in for the headers of C and C++, since NVRTC can read none of the host's.

It has the device functions of the C library built in, and CCCL has much of the C++ library.
"""

INTERFACE = "proteus/JitInterface.h"

# CCCL has these under the same name, in `cuda::std`.
_OF_CCCL = "bit tuple type_traits utility"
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
    "limits": "numeric_limits",
}
_OF_C = {"limits.h": "climits", "stddef.h": "cstddef", "stdint.h": "cstdint"}
# What device code can use of these is built in. The rest serves host code, which is left out.
_EMPTY = """assert.h cassert ctype.h errno.h getopt.h inttypes.h stdbool.h stdio.h stdlib.h string.h
sys/time.h time.h unistd.h cctype chrono cinttypes cstdio cstring ctime fstream
functional iomanip iostream iterator map memory numeric random set sstream stdexcept string
unordered_map vector cuda_runtime_api.h device_launch_parameters.h"""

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
    "INFINITY": "__builtin_huge_valf()",
    "HUGE_VAL": "__builtin_huge_val()",
    "NAN": '__builtin_nanf("")',
}
_FLOATS = {
    "FLT_MANT_DIG": "24",
    "FLT_EPSILON": "1.1920928955078125e-7f",
    "FLT_MIN": "1.1754943508222875e-38f",
    "FLT_MAX": "3.4028234663852886e38f",
    "DBL_MANT_DIG": "53",
    "DBL_EPSILON": "2.220446049250313e-16",
    "DBL_MIN": "2.2250738585072014e-308",
    "DBL_MAX": "1.7976931348623157e308",
}


def _macros(values: dict[str, str]) -> str:
    return "".join(f"#ifndef {name}\n#define {name} {values[name]}\n#endif\n" for name in values)


_MATH = _macros(_NUMBERS) + "".join(
    f"namespace std {{ using ::{name}; }}\n" for name in _FUNCTIONS.split()
)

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
    names = " ".join(f"using ::cuda::std::{name};" for name in _NAMES_OF_CCCL[header].split())
    return f"#include <cuda/std/{header}>\nnamespace std {{ {names} }}"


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
)

STANDARD_HEADERS = {
    name: f"#pragma once\n{text}\n"
    for name, text in {
        **dict.fromkeys(_EMPTY.split(), "namespace std { using ::size_t; using ::printf; }"),
        **{name: f"#include <{other}>" for name, other in _OF_C.items()},
        **{name: f"#include <cuda/std/{name}>\n{_ALIAS}" for name in _OF_CCCL.split()},
        **{name: _with_names(name) for name in _NAMES_OF_CCCL},
        "algorithm": _ALGORITHM,
        "complex": _COMPLEX,
        "cstdlib": "namespace std { using ::size_t; using ::abs; }",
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
