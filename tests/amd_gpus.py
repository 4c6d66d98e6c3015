"""What the tests for AMD's GPUs share: the tools, a recording HIP, and reading code objects."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import fake_cuda
import pytest
import toolchains

import proteus_py as pj
from proteus_py.compiler.backends.amdgpu.rocm import rocm_files

SOURCES = Path(__file__).with_name("amd")

# The tests of a GPU that are about CUDA, or take more shared memory than AMD's GPUs have.
_ONLY_FOR_NVIDIA = re.compile(
    r"tests/(commands|cuda_programs|deployment|effort|inspection|linking|loading|native_runtime"
    r"|nvrtc|suite)/|beyond_48_kib|lies_apart_from_static.*65536"
)


def skip_unless_portable(test):
    if _ONLY_FOR_NVIDIA.search(test.nodeid):
        pytest.skip("needs an NVIDIA GPU")


def _missing(what):
    (pytest.fail if os.environ.get("TEST_REQUIRE_COMPILERS") else pytest.skip)(f"needs {what}")


def require_rocm():
    try:
        return rocm_files()
    except pj.CompileError:
        return _missing("lld and the ROCm device libraries")


def hip_headers():
    for top in filter(None, [os.environ.get("ROCM_PATH"), "/opt/rocm", "/usr"]):
        if Path(top, "include/hip/hip_runtime.h").exists():
            return f"-I{top}/include" if top != "/usr" else "-idirafter/usr/include"
    return _missing("HIP's headers")


def build_fake(folder):
    library = folder / "libamdhip64.so.6"
    options = ["-shared", "-fPIC", "-Wall", "-Wextra", f"-Wl,-Bsymbolic,-soname,{library.name}"]
    command = ["cc", *options, hip_headers(), SOURCES / "fake_hip.c", "-o", library]
    subprocess.run(command, check=True)
    return library


class FakeHip(fake_cuda.FakeDriver):
    def make_current(self, device):
        assert self.library.hipSetDevice(device) == 0

    def current(self):
        device = ctypes.c_int()
        self.library.hipGetDevice(ctypes.byref(device))
        return device.value


class CodeObject:
    """As LLVM's own tools read it."""

    def __init__(self, binary, folder):
        self._path = folder / "code_object"
        self._path.write_bytes(binary)
        self._notes = self.read("llvm-readelf", "--notes")
        listed = re.findall(
            r"\.offset: +(\d+)\s+\.size: +(\d+)\s+\.value_kind: +(\w+)", self._notes
        )
        self.arguments = [(int(offset), int(size), kind) for offset, size, kind in listed]

    def read(self, tool, *flags):
        return toolchains.run(toolchains.require(f"{tool}-22", tool), *flags, self._path).stdout

    def __getitem__(self, key):
        value = re.search(rf"\.{key}: +'?([^\s']+)", self._notes)[1]
        return int(value) if value.isdecimal() else value

    @property
    def instructions(self):
        return re.sub(r" *//.*", "", self.read("llvm-objdump", "-d"))

    @property
    def undefined(self):
        return self.read("llvm-nm", "--dynamic", "--undefined-only").split()
