"""Damaged and strange entries and bundles, for the Python readers and the native ones."""

import contextlib
import hashlib
import os
import random
from dataclasses import replace

import msgpack
import pytest
from cache_users import code_of, key_of
from toolchains import ROOT, run

import proteus_py as pj
from proteus_py.cache import entries
from proteus_py.core.bundle import read_bundle, write_bundle
from proteus_py.core.native import CType, Fold, NativeCode, NativeParameter
from proteus_py.core.packing import pack

KEY = key_of(1)
HEADER = b"proteus-py entry 1\n"


def entry_of(*members):
    return HEADER + hashlib.sha256(pack(members)).digest() + pack(members)


ENTRY = entry_of(KEY, code_of(1, 20))

INT = CType("int", 4)
FOLDS = (
    Fold("n", INT, 0),
    Fold("table", CType("struct", 16), 1, 0, True, True, 1, 0, 4, ((1, 7), (12, 4))),
)
CODE = NativeCode("f", "f", False, b"BC", (NativeParameter("n", INT),), INT, (4, 8), FOLDS, ("g",))
BUNDLE = write_bundle([CODE])

NUMBERS = [-1, 0, 17, 2**32, 2**63 - 1, -(2**63), 2**64 - 1, 0.5]
STRANGE = [*NUMBERS, None, True, "", b"x", [], [[]], {}]
HUGE_COUNTS = [bytes([tag]) + b"\xff" * 4 for tag in (0xC6, 0xDB, 0xDD, 0xDF)]


def damaged(data):
    """Every truncation, a flipped bit in every byte, and splices at random."""
    choose = random.Random(7)
    for at in range(len(data)):
        yield data[:at]
        yield data[:at] + bytes([data[at] ^ 1 << choose.randrange(8)]) + data[at + 1 :]
    for _ in range(500):
        at, new = choose.randrange(len(data)), [choose.randbytes(3), *HUGE_COUNTS, b"\x91" * 5000]
        yield data[:at] + choose.choice(new) + data[at + choose.randrange(4) :]


def retyped(value):
    """The value with each of its parts, in turn, replaced by something else."""
    yield from STRANGE
    if isinstance(value, dict):
        for name, member in value.items():
            yield {other: value[other] for other in value if other != name}
            yield from ({**value, name: new} for new in retyped(member))
    elif isinstance(value, list):
        for at, member in enumerate(value):
            yield from ([*value[:at], new, *value[at + 1 :]] for new in retyped(member))


def strange(packed):
    return [*damaged(packed), *map(msgpack.packb, retyped(msgpack.unpackb(packed)))]


def sealed_entries():
    """Their checksums are right, so that the parser behind is reached."""
    return [HEADER + hashlib.sha256(p).digest() + p for p in strange(ENTRY[len(HEADER) + 32 :])]


def sealed(item, **changes):
    digest = hashlib.sha256(item).digest()
    members = {"checksum": hashlib.sha256(digest).digest(), "digests": digest, "items": [item]}
    return msgpack.packb({"format": "proteus-py bundle", "version": 1, **members, **changes})


@pytest.fixture(scope="session")
def accepts(sources, tmp_path_factory):
    """Runs a native reader under AddressSanitizer and UndefinedBehaviorSanitizer."""
    folder, runtime = tmp_path_factory.mktemp("readers"), ROOT / "runtime" / "program"
    names = ("../engine/cache/cache_entry", "keys/code", "../support/msgpack", "../support/sha256")
    files = [runtime / f"{name}.c" for name in names]
    flags = ("-D_GNU_SOURCE", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    run("cc", *flags, "-I", runtime, sources / "readers.c", *files, "-o", folder / "readers")

    def read(inputs, *words):
        framed = b"".join(len(data).to_bytes(4, "little") + data for data in inputs)
        (folder / "inputs").write_bytes(framed)
        answers = run(folder / "readers", folder / "inputs", *words).stdout
        return [data for data, answer in zip(inputs, answers, strict=True) if answer == "1"]

    return read


def test_both_readers_take_an_entry_only_if_it_is_whole(accepts):
    newer = ENTRY.replace(b"entry 1", b"entry 2")
    inputs = [ENTRY, ENTRY + b"\0", newer, entry_of(key_of(2), code_of(1)), *damaged(ENTRY)]
    assert [data for data in inputs if entries.decode(data, KEY, "pjc")] == [ENTRY]
    assert accepts(inputs, "entry", KEY) == [ENTRY]


def test_strange_entries_with_right_checksums_break_neither_reader(accepts):
    inputs = sealed_entries()
    natively = set(accepts(inputs, "entry", KEY))
    found = {data: entries.decode(data, KEY, "pjc") for data in inputs}
    usable = {data for data, value in found.items() if value and type(value[0].binary) is bytes}
    assert usable and usable <= natively < set(inputs)


def test_a_damaged_bundle_is_refused():
    assert read_bundle(BUNDLE, "it") == (CODE,)
    for data in damaged(BUNDLE):
        with pytest.raises(pj.CompileError, match=r"^it is"):
            read_bundle(data, "it")


def test_the_native_reader_takes_no_code_that_is_damaged(accepts):
    start = BUNDLE.index(pack(CODE))
    changed = [BUNDLE[:start] + item for item in damaged(pack(CODE))]
    newer = sealed(pack(CODE), version=2)
    assert accepts([BUNDLE, newer, *changed], "bundle", 1) == [BUNDLE]
    assert all(pack(CODE) in data for data in accepts(list(damaged(BUNDLE)), "bundle", 1))


def test_strange_bundles_with_right_checksums_break_neither_reader(accepts):
    inputs = [*map(sealed, strange(pack(CODE))), *strange(BUNDLE)]
    assert 0 < len(accepts(inputs, "bundle", 1)) < len(inputs)
    read = []
    for data in inputs:
        with contextlib.suppress(pj.CompileError):
            read += read_bundle(data, "it")
    codes = [item for item in read if isinstance(item, NativeCode)]
    assert codes and all(type(code.name) is str and type(code.bitcode) is bytes for code in codes)
    assert all(isinstance(fold.type.size, int) for code in codes for fold in code.folds)


def test_structs_nest_up_to_the_stated_limit():
    def nested(depth):
        type_ = INT
        for _ in range(depth):
            type_ = CType("struct", 4, fields=(("inner", 0, type_),))
        return write_bundle([replace(CODE, parameters=(NativeParameter("n", type_),))])

    assert read_bundle(nested(80), "it")[0].name == "f"
    with pytest.raises(pj.CompileError, match="nested more than 80 deep"):
        read_bundle(nested(100), "it")


def test_newer_oversized_and_endless_bundles_are_refused(tmp_path):
    (path := tmp_path / "it.pjb").write_bytes(sealed(b"unknown", version=2))
    with pytest.raises(pj.CompileError, match=r"format 2.*upgrade"):
        pj.load(path)
    path.write_bytes(BUNDLE)
    os.truncate(path, 1 << 36)
    with pytest.raises(pj.CompileError, match="a bundle may have 1,073,741,824"):
        pj.load(path)
    with pytest.raises(pj.CompileError, match="not a bundle"):
        pj.load("/dev/zero")
