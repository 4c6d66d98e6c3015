"""What a worker makes of a module's CUDA source, and of its kernels' jobs. It needs no GPU."""

import os
import struct

import pytest

from proteus_py.compiler.pipeline import compile_job
from proteus_py.compiler.toolchain import worker_tools
from proteus_py.core.behaviour import Hint
from proteus_py.core.bundle import read_bundle
from proteus_py.core.errors import ProteusWarning
from proteus_py.core.job import Fact, Job, Shape
from proteus_py.core.module import BuiltModule, ModuleText
from proteus_py.core.packing import unpack
from proteus_py.loading.modules.building import built_module

TARGET = "sm_90"
MARKED = """
#include <proteus/JitInterface.h>
struct Line { double slope; int offset; };
#define KERNEL(name, length) __global__ void name(const int *w, int r, long m, int *out) { \\
    proteus::jit_array(w, length); out[threadIdx.x] = w[r]; }
KERNEL(constant, sizeof(Line) / 4) KERNEL(odd, 2 * r + 1) KERNEL(product, r * m)
KERNEL(third, r / 3)
__global__ void written(int *w) { proteus::jit_array<int *>(w, 2); w[1] = w[0]; }
__global__ void aliased(const int *w, int **out) { proteus::jit_array(w, 2); **out = w[0]; }
__global__ void object(const Line *l, double *out) { proteus::jit_object(l); *out = l->slope; }
__global__ void by_value(Line l, double *out) { proteus::jit_arg(l); *out = l.slope; }
"""
TEMPLATES = """
#include <proteus/JitInterface.h>
template <int N, class T = float> __global__ void scale(T x, const int *w, int *out) {
    proteus::jit_array(w, N * N);
    *out = x * w[3];
}
template <int N, class... A> __global__ void any(A...) {}
"""


def built(text, instance="", *types):
    names = tuple(each.encode() for each in ("void", *types))
    module = ModuleText(
        TARGET, text.encode(), False, (), instance.encode(), names, os.getcwdb(), ()
    )
    return unpack(built_module(module, *worker_tools(TARGET)).binary, BuiltModule).functions


def code_of(function):
    return read_bundle(function.bundle, "")[0]


def compiled(code, *facts, shape=Shape((64, 1, 1), (7, None, None)), tuning=""):  # noqa: B008
    return compile_job(Job(code, facts, shape, TARGET, tuning=tuning), *worker_tools(TARGET))


def test_memory_is_folded_with_its_length_and_writers_unless_it_may_change():
    with pytest.warns(ProteusWarning) as caught:
        folds = {each.name: code_of(each).folds for each in built(MARKED)}
    lengths = {
        name: (fold.count, fold.count_factors, fold.writers, fold.padding)
        for name, own in folds.items()
        for fold in own
    }
    assert lengths == {
        "constant": (4, (), ((3, 0),), ()),
        "odd": (1, ((1, 4, 2, 1),), ((3, 0),), ()),
        "product": (1, ((1, 4, 1, 0), (2, 8, 1, 0)), ((3, 0),), ()),
        "object": (1, (), ((1, 0),), ((12, 4),)),
        "by_value": (1, (), (), ((12, 4),)),
    }
    third, written, aliased = (str(each.message) for each in caught)
    assert "`w` is not folded in third: its length is neither" in third
    assert written.endswith("writes to it") and aliased.endswith("may be the same")


def test_a_call_deduces_what_has_a_default_and_a_templates_table_is_folded():
    (pack,) = built(TEMPLATES, "any<1>", "double", "int")
    assert pack.declaration == "void any<1, double, int>(double, int)"
    (scale,) = built(TEMPLATES, "scale<2>", "double", "int*", "int*")
    assert scale.declaration.startswith("void scale<2, double>(double, ")
    made = compiled(code_of(scale), Fact(struct.pack("4i", 0, 0, 0, 12345)))
    assert "1.234500e+04" in made.ir and made.behaviour.is_guarded


@pytest.fixture(scope="module")
def sized():
    (function,) = built("""
        __global__ void sized(const int *__restrict__ w, int *__restrict__ out) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            out[i] = (i + gridDim.x) / w[0];
        }
    """)
    return code_of(function)


@pytest.mark.parametrize("off", ["", "no_dims", "no_bounds", "no_values"])
def test_each_switch_leaves_only_its_own_part(sized, off):
    made = compiled(sized, tuning=off)
    assert ("%ntid.x" in made.ptx) == ("%nctaid.x" in made.ptx) == (off == "no_dims")
    assert (".maxntid 64, 1, 1" in made.ptx) == (off != "no_bounds")
    assert bool(made.behaviour.hints & Hint.HAS_TABLES) == (off != "no_values")
    assert made.geometry.grid[0] == (0 if off == "no_dims" else 7)
