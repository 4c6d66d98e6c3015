"""Read-only layers, and the proof that a cache is warm."""

import os
import shutil

import pytest
from cache_users import STRANGER, Run, code_files, key_of, needs_root, snapshot

from proteus_py.cache.disk import DiskCache


@pytest.fixture
def layer(cache_for_1, tmp_path):
    return shutil.copytree(cache_for_1, tmp_path / "layer")


def test_a_layer_is_read_and_never_changed(program, layer, cache_dir, tmp_path):
    (tmp_path / "empty").mkdir()
    before, layers = snapshot(layer), f"{tmp_path / 'empty'}:{layer}"
    assert program(1, cache_layers=layers) == Run(disk_hits=1)
    assert not cache_dir.exists()
    assert program(1, 2, cache_layers=layers) == Run(compiles=1, disk_hits=1)
    assert program(1, 2, cache_layers=layers) == Run(disk_hits=2)
    assert snapshot(layer) == before and len(code_files(cache_dir)) == 1


def test_damage_in_a_layer_is_made_good_in_the_folder(program, layer):
    code_files(layer)[0].write_bytes(b"damaged")
    assert program(1, cache_layers=layer) == Run(compiles=1)
    assert program(1, cache_layers=layer) == Run(disk_hits=1)


def test_a_missing_layer_costs_one_warning(program, warm, tmp_path):
    outcome = program(1, 2, cache_layers=tmp_path / "mistyped")
    (warning,) = outcome.warnings
    assert "mistyped" in warning and (outcome.compiles, outcome.disk_hits) == (1, 1)


@needs_root
def test_a_layer_is_trusted_no_more_than_the_folder(program, layer):
    os.chown(layer, STRANGER, STRANGER)
    assert "not trusted" in program(1, cache_layers=layer).error
    assert program(1, cache_layers=layer, cache_trusted_uids=STRANGER) == Run(disk_hits=1)


def test_with_a_cap_of_zero_nothing_is_written(program, warm):
    before = snapshot(warm)
    assert program(1, 2, cache_max_bytes=0) == Run(compiles=1, disk_hits=1)
    assert snapshot(warm) == before


def test_forbidding_compiles_proves_a_cache_warm(program, warm):
    assert program(1, forbid_compile=True) == Run(disk_hits=1)
    for mode in ("always", "auto"):
        error = program(2, forbid_compile=True, jit=mode).error
        assert "scale is not in the cache" in error and "forbid_compile" in error
    assert len(code_files(warm)) == 1


def test_a_tuning_result_of_this_site_outranks_that_of_a_layer(tmp_path, cache_dir):
    DiskCache(tmp_path / "layer", 1 << 20).store_result(key_of(1), b"shipped")
    disk = DiskCache(cache_dir, 1 << 20, [tmp_path / "layer"])
    assert (disk.load_result(key_of(1)), disk.load(key_of(1))) == (b"shipped", None)
    disk.store_result(key_of(1), b"measured")
    assert disk.load_result(key_of(1)) == b"measured"
