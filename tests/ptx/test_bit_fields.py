"""CUDA 13.0's assembler gets a bit field wrong whose constant place lies beyond the word."""

import itertools

import numpy as np
from ptx_builds import build, parameters
from sass_machine import programs_in

from proteus_py.core.native import ENTRY

TEXT = """
extern "C" __global__ void fields(unsigned *out, const unsigned *in, int start, int length) {
    unsigned x = in[threadIdx.x], *own = out + 3 * threadIdx.x;
    asm("bfe.s32 %0, %1, %2, %3;" : "=r"(own[0]) : "r"(x), "r"(start), "r"(length));
    asm("bfe.u32 %0, %1, %2, %3;" : "=r"(own[1]) : "r"(x), "r"(start), "r"(length));
    asm("bfi.b32 %0, %1, %2, %3, %4;" : "=r"(own[2]) : "r"(x), "r"(x * 7), "r"(start), "r"(length));
}
"""
WORDS = np.uint32([0, 1 << 31, 0x12345678, 0xFEDC9A87])
PLACES = np.int32([0, 9, 31, 32, 40, 265, -1])


def simulated(program, numbers):
    memory = np.concatenate([WORDS, np.zeros(3 * len(WORDS), np.uint32)])
    program.run(len(WORDS), parameters(WORDS.nbytes, 0, numbers), memory.view(np.uint8))
    return memory


def test_a_folded_field_is_computed_as_the_gpu_does_and_not_by_the_assembler(
    nvcc, worker, tmp_path
):
    built, places = build(nvcc, tmp_path, TEXT), list(itertools.product(PLACES, PLACES))
    made = [worker.compile(built.job("fields", place, len(WORDS))) for place in places]
    assert not any("inline asm" in each.ptx for each in made)
    generic, *others = programs_in([(built.cubin, "fields"), *((m.binary, ENTRY) for m in made)])
    for place, program in zip(places, others, strict=True):
        assert (simulated(program, place) == simulated(generic, place)).all(), place
