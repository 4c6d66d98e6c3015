"""The operations of edge_corpus.py give the oracle's bits, by whichever route they are compiled."""

import runpy
import struct
import sys

import numpy as np
import pytest
from cuda_builds import Builder, embedded_kernels
from edge_corpus import FOLDED, MOST_VALUES, TYPES, c_source, cases, python_source
from native_jobs import Worker
from ptx_machine import run_ptx
from toolchains import proteus_cc, require, run, run_program

import proteus_py as pj
from proteus_py.core.job import Fact, Job, Shape

ROUNDS = 2  # a GPU, which CI does not wait for, folds every value
ON_GPUS = ["python", "python bundle", "clang", "nvrtc", "bundle"]


def loaded(route, folder, is_cuda):
    is_python = route.startswith("python")
    source = folder / ("edges.py" if is_python else "edges.cu" if is_cuda else "edges.c")
    source.write_text(python_source() if is_python else c_source(is_cuda))
    if route == "python":
        return runpy.run_path(source)["edges"]
    if route in ("clang", "bundle"):
        require("clang++-22")
    if route.endswith("bundle"):
        run(sys.executable, "-m", "proteus_py", "build", source, "-o", folder / "edges.pjb")
        return pj.load(folder / "edges.pjb").edges
    return pj.load(source, **{"compiler": route} if is_cuda else {}).edges


def assert_each_ran_its_own_code(function, tried):
    assert [(list(each.constants), each.launches) for each in function.specializations] == [
        (FOLDED, 1)
    ] * len(tried)


@pytest.mark.parametrize("route", ["python", "python bundle", "clang", "bundle"])
def test_on_the_cpu(route, tmp_path):
    function = loaded(route, tmp_path, is_cuda=False)
    for case in (tried := cases(route, 1 if "bundle" in route else ROUNDS)):
        call = function.forall(case.n) if "python" in route else function
        call(*case.scalars, *(tables := [table.copy() for table in case.tables]))
        case.check(tables)
    assert_each_ran_its_own_code(function, tried)


def check_launches(kernel, tried, after_launch=lambda: None):
    for case in tried:
        tables = list(map(pj.to_device, case.tables))
        kernel.forall(case.n, min(case.n, 32))(*case.scalars, *tables)
        after_launch()
        case.check([table.to_host() for table in tables])
    assert_each_ran_its_own_code(kernel, tried)


@pytest.mark.gpu
@pytest.mark.parametrize("route", ON_GPUS)
def test_on_a_gpu(route, tmp_path):
    check_launches(loaded(route, tmp_path, is_cuda=True), cases(route, MOST_VALUES))


@pytest.mark.own_process
@pytest.mark.parametrize("route", ["python", "nvrtc"])
def test_as_ptx(fake_driver, route, tmp_path):
    kernel = loaded(route, tmp_path, is_cuda=True)

    def interpret():
        (call,) = fake_driver.calls("launch")
        ptx = kernel.specializations[-1].ptx
        run_ptx(ptx, call.grid, call.block, bytes.fromhex(call.parameters))

    check_launches(kernel, cases(f"{route} as PTX", 1, columns=16), interpret)


# It reads each case from a file, and writes its tables to another.
MAIN = """
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **paths) {
    FILE *in = fopen(paths[1], "rb"), *out = fopen(paths[2], "wb");
    for (size_t size; fread(&size, sizeof size, 1, in);) {
        char *data = (char *)malloc(size), *tables = data;
        if (!fread(data, size, 1, in)) return 1;
        u64 *words = (u64 *)data;
#ifdef __CUDACC__
        cudaMalloc(&tables, size);
        cudaMemcpy(tables, data, size, cudaMemcpyHostToDevice);
        edges<<<(*(int *)words + 31) / 32, 32>>>(ARGUMENTS);
        if (cudaGetLastError() || cudaMemcpy(data, tables, size, cudaMemcpyDeviceToHost)) return 1;
#else
        edges(ARGUMENTS);
#endif
        fwrite(data, size, 1, out);
    }
    return fclose(out);
}
"""


def program_source(is_cuda):
    types = ["i32", "i32", *(each[2:] for each in FOLDED[2:])]
    arguments = [f"VALUE({name}, words + {n})" for n, name in enumerate(types)]
    arguments += [f"({name} *)(tables + words[{n}])" for n, name in enumerate(TYPES, len(types))]
    value = "#define VALUE(T, at) (*(T *)(at))"
    return "\n".join([c_source(is_cuda), value, MAIN.replace("ARGUMENTS", ", ".join(arguments))])


def check_program(program, tried):
    """A record has a word for each scalar, then the offset of each table, and then the tables."""
    given, results, places = program.with_suffix(".in"), program.with_suffix(".out"), []
    with given.open("wb") as file:
        for case in tried:
            sizes = [8 * (len(FOLDED) + len(TYPES)), *(table.nbytes for table in case.tables)]
            *starts, size = np.cumsum(sizes, dtype=np.uint64)
            file.writelines(x.tobytes().ljust(8, b"\0") for x in (size, *case.scalars, *starts))
            file.writelines(table.tobytes() for table in case.tables)
            places.append((starts, int(size)))
    stats = run_program(program, given, results, PROTEUS_PYTHON=sys.executable).stats
    assert (stats["launches"], stats["compiles"], stats["fallbacks"]) == (len(tried), len(tried), 0)
    with results.open("rb") as file:
        for case, (starts, size) in zip(tried, places, strict=True):
            data, tables = file.read(size), zip(case.tables, starts, strict=True)
            case.check([np.ndarray(t.shape, t.dtype, data, int(start)) for t, start in tables])


def test_annotated_c(clang, tmp_path):
    (tmp_path / "edges.c").write_text(program_source(is_cuda=False))
    proteus_cc(clang, "-O2", "-w", "edges.c", "-lm", "-o", "edges", cwd=tmp_path)
    check_program(tmp_path / "edges", cases("annotated C", ROUNDS))


def cuda_program(folder, compiler, architecture="90"):
    builder = Builder(folder, architecture)
    text = program_source(True)
    if compiler == "clang":  # its own kernel shifts by the low half of a guarded 64-bit count
        text = text.replace("(U)b < W", "(U)b < ({ volatile U width = W; width; })")
    return builder.from_text("edges", text, getattr(builder, compiler), "-w").path


@pytest.mark.gpu
@pytest.mark.parametrize("compiler", ["clang", "nvcc"])
def test_annotated_cuda_on_a_gpu(compiler, cuda_home, tmp_path):
    architecture = run(f"{cuda_home}/bin/__nvcc_device_query").stdout.split(",")[0].strip()
    check_program(cuda_program(tmp_path, compiler, architecture), cases(compiler, MOST_VALUES))


@pytest.mark.parametrize("compiler", ["clang", "nvcc"])
def test_annotated_cuda_as_ptx(compiler, tmp_path):
    (kernel,) = embedded_kernels(cuda_program(tmp_path, compiler))
    with Worker("sm_90") as worker:
        for case in cases("annotated CUDA as PTX", 1, columns=16):
            values, block = tuple(each.tobytes() for each in case.scalars), (case.n, 1, 1)
            job = Job(kernel.code, tuple(map(Fact, values)), Shape(block), "sm_90")
            tables = [table.copy() for table in case.tables]
            # The folded parameters are zeros, so only specialized code can give the answers.
            layout = "".join(each.dtype.char for each in case.scalars) + "P" * len(tables)
            passed = struct.pack(layout, *[0] * len(values), *(each.ctypes.data for each in tables))
            run_ptx(worker.compile(job).ptx, (1, 1, 1), block, passed)
            case.check(tables)
