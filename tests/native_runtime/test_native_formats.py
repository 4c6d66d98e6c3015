"""The runtime's own SHA-256 and msgpack, against Python's."""

import ctypes
import hashlib
import random

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toolchains import ROOT, run


class Bytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))

    @classmethod
    def of(cls, data, size=None):
        return cls(ctypes.cast(data, ctypes.c_void_p), len(data) if size is None else size)


class Writer(ctypes.Structure):
    _fields_ = (("written", Bytes), ("capacity", ctypes.c_size_t), ("failed", ctypes.c_bool))


def text_of(found):
    return ctypes.string_at(found.data, found.size) if found.data else None


@pytest.fixture(scope="session")
def formats(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "formats.so"
    sources = [ROOT / "runtime" / "support" / name for name in ("sha256.c", "msgpack.c")]
    run("cc", "-shared", "-fPIC", *sources, "-o", path)
    library = ctypes.CDLL(str(path))
    library.pj_field.restype = library.pj_contents.restype = Bytes
    library.pj_integer.restype = ctypes.c_int64
    return library


def test_digests_agree_at_every_length_of_the_last_block(formats):
    digest = ctypes.create_string_buffer(32)
    for size in (*range(200), *range(4090, 4230), 100_000):
        data = random.Random(size).randbytes(size)
        formats.pj_sha256(data, ctypes.c_size_t(size), digest)
        assert digest.raw == hashlib.sha256(data).digest()


@pytest.mark.parametrize("size", [0, 15, 16, 31, 32, 127, 128, 255, 256, 65535, 65536])
def test_values_are_packed_as_python_packs_them_and_read_back(formats, size):
    writer, binary = ctypes.pointer(Writer()), b"b" * size
    formats.pj_put_array(writer, ctypes.c_size_t(size + 4))
    formats.pj_put_text(writer, binary)
    formats.pj_put_binary(writer, Bytes.of(binary))
    for number in size, size << 16:
        formats.pj_put_number(writer, ctypes.c_uint64(number))
    for _ in range(size):
        formats.pj_put_nil(writer)
    values = [binary.decode(), binary, size, size << 16, *[None] * size]
    assert text_of(writer.contents.written) == msgpack.packb(values)
    packed = msgpack.packb({"before": values, "wanted": binary})
    assert text_of(formats.pj_contents(formats.pj_field(Bytes.of(packed), b"wanted"))) == binary


INTEGERS = st.integers(-(2**63), 2**63 - 1)
VALUES = st.recursive(
    st.none() | st.booleans() | INTEGERS | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(before=VALUES, wanted=INTEGERS)
def test_a_field_is_found_after_any_other_and_never_past_the_end(formats, before, wanted):
    packed = msgpack.packb({"before": before, "wanted": wanted})
    absent = wanted ^ 1
    for size in range(len(packed) + 1):
        field = formats.pj_field(Bytes.of(packed, size), b"wanted")
        found = formats.pj_integer(field, ctypes.c_int64(absent))
        assert found == (wanted if size == len(packed) else absent)
