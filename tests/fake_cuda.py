"""Builds and reads fake_cuda.c, a driver that records. A process can hold only one driver, so the
tests that use it are marked `own_process`."""

import ctypes
import itertools
import json
import re
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import proteus_py as pj

LEGACY, PER_THREAD = 1, 2


def build(folder, *flags):
    library, source = folder / "libcuda.so.1", Path(__file__).with_suffix(".c")
    options = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Wl,-Bsymbolic,-soname,libcuda.so.1"]
    subprocess.run(["cc", *options, *flags, source, "-o", library, "-ldl", "-pthread"], check=True)
    return library


class FakeDriver:
    def __init__(self, path):
        # Once it is loaded, it is what every later search for its soname finds.
        self.library = ctypes.CDLL(str(path))
        self.library.fake_journal.restype = ctypes.c_char_p
        self._seen = 0

    def set(self, **values):
        for name, value in values.items():
            type_ = ctypes.c_size_t if name == "capturing" else ctypes.c_int
            type_.in_dll(self.library, f"fake_{name}").value = value

    def calls(self, *names):
        """Those made since the last look."""
        lines = self.library.fake_journal().splitlines()
        calls = [SimpleNamespace(**json.loads(line)) for line in lines[self._seen :]]
        self._seen = len(lines)
        return [call for call in calls if call.call in names or not names]

    def story(self):
        """The calls since the last look, as tuples of a name and the streams involved."""
        return [
            (call.call, *(vars(call)[key] for key in ("stream", "on") if key in vars(call)))
            for call in self.calls()
        ]

    def make_current(self, device):
        context = ctypes.c_size_t()
        self.library.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
        self.library.cuCtxPushCurrent_v2(context)

    def current(self):
        device = ctypes.c_int()
        return None if self.library.cuCtxGetDevice(ctypes.byref(device)) else device.value


def time_loads(library, monkeypatch, microseconds_of):
    """A launch of each specialization that is loaded from now on takes that long."""
    table = (ctypes.c_int * 64).in_dll(library, "fake_microseconds")
    numbers, load = itertools.count(), pj.Specialization._load

    def load_with_time(code, *where):
        table[next(numbers) % len(table)] = microseconds_of(code)
        return load(code, *where)

    monkeypatch.setattr(pj.Specialization, "_load", load_with_time)


def received(launch, ptx):
    """The scalar parameters of a launch, as the declarations in its PTX lay them out."""
    buffer, values, offset = bytes.fromhex(launch.parameters), [], 0
    for line in re.search(r"\.entry \w+\((.*?)\)", ptx, re.S)[1].split(","):
        if padding := re.search(r"\.align (\d+) \.b8 \w+\[(\d+)\]", line):
            offset += -offset % int(padding[1]) + int(padding[2])
            continue
        size = int(re.search(r"\.param \.[a-z](\d+)", line)[1]) // 8
        offset += -offset % size
        values.append(buffer[offset : offset + size])
        offset += size
    assert offset == len(buffer)
    return values


def words(launch):
    buffer = bytes.fromhex(launch.parameters)
    return struct.unpack(f"{len(buffer) // 8}q", buffer)


def without_overlap(library):
    """Makes the first GPU one for which a short kernel has no variations."""
    ctypes.c_int.in_dll(library, "fake_architecture").value = 86
