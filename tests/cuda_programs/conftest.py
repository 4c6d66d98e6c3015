import os
from pathlib import Path

import pytest
from cuda_builds import Builder
from native_jobs import Worker
from toolchains import run

from proteus_py.core.job import Fact, Job, Shape


@pytest.fixture(scope="session")
def builder(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("cuda programs"))


@pytest.fixture(scope="session")
def for_this_gpu(request, tmp_path_factory):
    """Gives the path of a program and that of its plain build."""
    if folder := os.environ.get("TEST_CUDA_PROGRAMS"):
        return lambda name: (
            Path(folder, name).absolute(),
            Path(folder, f"{name}-plain").absolute(),
        )
    query = Path(request.getfixturevalue("cuda_home"), "bin", "__nvcc_device_query")
    local = Builder(tmp_path_factory.mktemp("gpu"), run(query).stdout.split(",")[0].strip())
    return lambda name: (local.program(name).path, local.plain(name))


@pytest.fixture(scope="session")
def specialize():
    """Compiles a kernel with null pointers, 5 for each count, and 1 in every other folded byte."""

    def value_of(fold):
        is_count = fold.name.rpartition(".")[2] in ("n", "last", "radius")
        if fold.type.kind == "pointer" or is_count:
            return (5 * is_count).to_bytes(fold.type.size, "little")
        return b"\1" * fold.type.size * (5 if fold.count_argument >= 0 else fold.count)

    def compile_(code):
        values = tuple(map(value_of, code.folds))
        return worker.compile(
            Job(code, tuple(map(Fact, values)), Shape((4, 1, 1)), code.architecture)
        )

    with Worker("sm_90") as worker:
        yield compile_
