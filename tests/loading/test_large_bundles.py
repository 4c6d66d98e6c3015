"""A large bundle is looked over before it is read."""

import os
import tracemalloc
from pathlib import Path

import pytest

import proteus_py as pj
from proteus_py.core.bundle import bundle_in_file, write_bundle

SOUND = Path(__file__).with_name("version1.pjb").read_bytes()


@pytest.mark.parametrize("kept", [64, len(SOUND) // 2, len(SOUND)])
def test_a_huge_damaged_bundle_is_refused_without_being_read_in(tmp_path, kept):
    (path := tmp_path / "huge.pjb").write_bytes(SOUND[:kept])
    os.truncate(path, 900 << 20)
    tracemalloc.start()
    try:
        with pytest.raises(pj.CompileError, match=r"huge\.pjb is not a bundle, or is damaged"):
            bundle_in_file(str(path))
        assert tracemalloc.get_traced_memory()[1] < 90 << 20
    finally:
        tracemalloc.stop()


def test_a_large_bundle_is_read_whole_unless_it_was_cut_short(tmp_path):
    data = write_bundle([bytes([n]) * (n << 20) for n in range(4)])
    (path := tmp_path / "large.pjb").write_bytes(data)
    assert bundle_in_file(str(path)) == data
    os.truncate(path, len(data) - 1)
    with pytest.raises(pj.CompileError, match="or is damaged"):
        pj.load(path)
