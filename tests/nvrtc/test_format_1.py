"""What release 0.1 kept of CUDA that NVRTC compiled. Never make these files again."""

import struct
from pathlib import Path

import numpy as np
from ptx_machine import run_ptx

import proteus_py as pj
from proteus_py.cache.recording import files_in, read_recorded
from proteus_py.worker.client import compile_in_worker

KEPT = Path(__file__).with_name("format1")


def test_a_bundle_still_specializes():
    lib = pj.load(KEPT / "kernels.pjb")
    assert {*lib} == {"add<int>", "fill"}
    assert "4321;" in lib.add.compile(321, np.int32([0]), target="sm_90").ptx


def test_a_recorded_call_still_passes_each_argument(tmp_path):
    """k(2.5, True, (7, out), 1.5, int8(-3), float16(0.25), [1, 9], None) stores them in `out`."""
    assert pj.cache.warm(KEPT, tmp_path / "layer").compiled == 1
    job, out = read_recorded(*files_in(KEPT)).job, np.zeros(8, np.float32)
    words = bytearray(job.code.parameter_bytes)
    struct.pack_into("?7xqQqqdf4xb7xe", words, 16, 1, 7, out.ctypes.data, 8, 4, 1.5, 1.5, -3, 0.25)
    struct.pack_into("3q", words, job.code.argument_bytes, 1, 1, 1)
    run_ptx(compile_in_worker(job).ptx, (1, 1, 1), (1, 1, 1), bytes(words))
    assert out.tolist() == [2.5, 1, 7, 0x3E00, -3, 0.25, 9, 1]
