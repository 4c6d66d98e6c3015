"""Seeded CUDA kernels of floating-point arithmetic, with values to run them on.

Each has the parameters of HEADER's `KERNEL`. A thread reads its own row and writes its own.
"""

import random

import ml_dtypes
import numpy as np

HEADER = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
struct Row { float f[4]; double d[2]; __half2 h[2]; __nv_bfloat162 b[2]; };
#define KERNEL(name) extern "C" __global__ void name( \\
    Row *outs, const Row *ins, float a, float b, float c, double p, double q, int n, int m)
#define ROWS const Row *in = ins + threadIdx.x; Row *out = outs + threadIdx.x;
static __device__ __noinline__ float apart(float x, float y) { return x * y - y; }
"""
ROW = np.dtype([("f", "f4", 4), ("d", "f8", 2), ("h", "f2", 4), ("b", ml_dtypes.bfloat16, 4)])
SCALARS = {"a": "f4", "b": "f4", "c": "f4", "p": "f8", "q": "f8", "n": "i4", "m": "i4"}
THREADS = 64

_TYPES = {"f": "float", "d": "double", "h": "__half2", "b": "__nv_bfloat162"}
_FROM_FLOAT = {"h": "__float2half2_rn({})", "b": "__float2bfloat162_rn({})"}
_LITERALS = (
    "2.0",
    "0.5",
    "4.0",
    "0.125",
    "1.0",
    "-1.0",
    "0.0",
    "-2.0",
    "3.0",
    "0.1",
    "1.7",
    "1e-3",
)
_SUMS = (
    "({} + {})",
    "({} - {})",
    "({} * {})",
    "({} * {} + {})",
    "({} - {} * {})",
    "({} * {} - {})",
)
_SUMS += ("({} * {} - {} * {})", "({} * {} + {} * {})", "({} * {} * {})", "(-{})")
_OF_BOTH = ("({} / {})", "({} / {})", "sqrt({})", "fabs({})", "fmin({}, {})", "fmax({}, {})")
_OF_BOTH += ("fma({}, {}, {})", "({} < {} ? {} : {})", "floor({})", "rint({})", "rsqrt({})")
_OF_BOTH += ("exp({})", "copysign({}, {})")
_OTHERS = {
    "f": (
        *_OF_BOTH,
        *("(1.0f / {})", "__fdividef({}, {})", "__frcp_rn({})", "__saturatef({})", "logf({})"),
        *("__expf({})", "__logf({})", "__sinf({})", "__cosf({})", "exp2f({})", "__log2f({})"),
        *("tanhf({})", "__powf({}, {})", "__fmul_rn({}, {})", "__fadd_rz({}, {})", "erff({})"),
        *("apart({}, {})", "(float)__float2int_rz({})"),
    ),
    "d": (*_OF_BOTH, "(1.0 / {})", "__dmul_rn({}, {})", "__dadd_rd({}, {})"),
    "h": ("__hfma2({}, {}, {})", "__habs2({})", "__hmax2({}, {})", "__hmul2_rn({}, {})"),
    "b": ("__hfma2({}, {}, {})", "__habs2({})", "__hmin2({}, {})", "__hadd2_rn({}, {})"),
}
_OTHERS["h"] += ("__hadd2_sat({}, {})", "__lowhigh2highlow({})", "h2exp2({})", "h2rcp({})")
_CONDITIONS = ("m > 1", "m & 1", "a > 0.5f", "in->f[0] > in->f[1]", "threadIdx.x & 4", "p < q")


class _Writer:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._kinds = self._random.choice(["f", "f", "f", "f", "d", "d", "fd", "fh", "fb", "h"])
        self._variables = {kind: [] for kind in _TYPES}
        self._counter = ""

    def _leaf(self, kind):
        choice, chance = self._random.choice, self._random.random()
        if chance < 0.35 and self._variables[kind]:
            return choice(self._variables[kind])
        if chance < 0.62:
            index = f"{self._counter} & 1" if self._counter else self._random.randrange(2)
            fixed = range(ROW[kind].shape[0] // 2 + (kind in "fd"))
            return f"in->{kind}[{choice([index, *fixed])}]"
        if kind in _FROM_FLOAT:
            return _FROM_FLOAT[kind].format(self._leaf("f"))
        if chance < 0.85:
            return choice("abc" if kind == "f" else "pq")
        if chance < 0.88:
            return f"({_TYPES[kind]}){choice(['n', 'm', self._counter or 'threadIdx.x'])}"
        return f"({choice(_LITERALS)}{'f' * (kind == 'f')})"

    def _value(self, kind, depth):
        if not depth or self._random.random() < 0.2:
            return self._leaf(kind)
        other, chance = self._random.choice(self._kinds), self._random.random()
        if other != kind and chance < 0.25:
            value = self._value(other, depth - 1)
            value = f"__low2float({value})" if other in _FROM_FLOAT else value
            return _FROM_FLOAT.get(kind, f"({_TYPES[kind]}){{}}").format(value)
        form = self._random.choice(_SUMS if chance < 0.75 else _OTHERS[kind])
        count = form.count("{}")
        depths = [self._random.randrange(depth) if count > 1 else depth - 1 for _ in range(count)]
        return form.format(*(self._value(kind, each) for each in depths))

    def _declaration(self):
        kind = self._random.choice(self._kinds)
        name, value = f"{kind}{len(self._variables[kind])}", self._value(kind, 2)
        self._variables[kind].append(name)
        return f"{_TYPES[kind]} {name} = {value};"

    def _update(self):
        kind = self._random.choice([kind for kind, names in self._variables.items() if names])
        name, operator = (self._random.choice(x) for x in (self._variables[kind], "+-* "))
        return f"{name} {operator.strip()}= {self._value(kind, 2)};"

    def _statement(self):
        chance, choice = self._random.random(), self._random.choice
        if chance < 0.5:
            return self._declaration()
        if chance < 0.7:
            return f"if ({choice(_CONDITIONS)}) {self._update()}" + choice(
                ["", f" else {self._update()}"]
            )
        if chance < 0.85:
            self._counter = "i"
            body = " ".join(self._update() for _ in range(choice([1, 1, 2])))
            self._counter = ""
            return f"for (int i = 0; i < {choice('nnn3')}; i++) {{ {body} }}"
        return self._update()

    def body(self):
        lines = [self._declaration()]
        lines += [self._statement() for _ in range(self._random.randrange(1, 5))]
        for kind, names in self._variables.items():
            values = [*names[-3 if kind == "f" else -1 :], self._value(kind, 2)] if names else []
            lines += [f"out->{kind}[{n}] = {value};" for n, value in enumerate(values)]
        return "\n  ".join(lines)


def source(bodies):
    """Of the kernels k0, k1 and so on."""
    return HEADER + "".join(f"KERNEL(k{n}) {{\n  ROWS\n  {x}\n}}\n" for n, x in enumerate(bodies))


def generated_body(seed):
    return _Writer(seed).body()


def _special_values(type_):
    info = ml_dtypes.finfo(type_)
    sizes = [0, 1, 2, 0.5, 4, 8, 0.25, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    sizes = np.array([*map(float, sizes), float(info.tiny) / 3], type_)
    return np.concatenate([sizes, -sizes])


def _floats(generator, type_, shape, share_special):
    usual = (generator.normal(size=shape) * 2.0 ** generator.integers(-2, 3, shape)).astype(type_)
    special = generator.choice(_special_values(type_), shape)
    return np.where(generator.random(shape) < share_special, special, usual)


def rows(seed=0):
    """The first half hold only ordinary numbers, and later ones more and more special values."""
    generator, made = np.random.default_rng(seed), np.zeros(THREADS, ROW)
    shares = np.linspace(-0.8, 0.8, THREADS)[:, None]
    for name in ROW.names:
        made[name] = _floats(generator, ROW[name].base, made[name].shape, shares)
    return made


def scalars(seed, share_special):
    generator = np.random.default_rng(seed)
    return [
        np.int32(generator.integers(7))
        if type_ == "i4"
        else _floats(generator, np.dtype(type_), (), share_special)[()]
        for type_ in SCALARS.values()
    ]
