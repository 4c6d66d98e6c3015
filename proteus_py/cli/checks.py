"""What the doctor checks. Each check has a process to itself, and may change the settings."""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .. import _runtime
from ..api.decorators import kernel
from ..api.loading import load
from ..cache import upkeep
from ..cache.disk import disk_cache
from ..cache.folder import open_folder
from ..compiler import toolchain
from ..compiler.backends.amdgpu.rocm import rocm_files
from ..compiler.backends.nvptx.jitlink import JitLink
from ..compiler.cuda import toolkit as cuda_toolkit
from ..compiler.targets import AMDGPU, CPU, family_of
from ..core.config import VARIABLES, environment_for, settings, update
from ..core.cuda_release import NEEDS_CUDA_12
from ..core.errors import CompileError, LaunchError, ProteusError
from ..devices import driver
from ..devices.device_array import to_device
from ..dispatch.specialization import Specialization
from ..frontend.language import grid
from ..inspection import disassembly
from ..loading.images import check_driver
from .examining import ABSENT, MOST_SECONDS, WARNING, Check, Finding
from .terminal import size

_ANY_GPU, _ANY_AMD_GPU = "sm_80", "gfx90a"
_COUNT = 1000
_PACKAGES = str(Path(__file__).parents[2])
_REINSTALL = "pip install --force-reinstall proteus-py"
_NEW_DRIVER = "install NVIDIA's driver 580 or later"
_SEE_GPUS = "check CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES, and keep stubs off LD_LIBRARY_PATH"
_PLAIN = {"jit": "always", "candidate": None, "interpret": False, "forbid_compile": False}
_UNUSUAL = {
    "jit": ("off", "nothing is specialized"),
    "interpret": (True, "kernels run in the interpreter"),
}

_C_SOURCE = """
__attribute__((annotate("jit", 1))) int times(int n, int x) { return n * x; }
int main(int count, char **words) { return times(count + 5, 7) != 42; }
"""
_CUDA_SOURCE = """
#include <cuda_fp16.h>
extern "C" __global__ void fill(float *x) { x[threadIdx.x] = __half2float(__float2half(1.5f)); }
"""
# The working folder leaves the path before anything is imported from a file.
_ASK_AOT_STEP = """
import sys
sys.path[0], module, name, *arguments = sys.argv[1:]
import importlib
try:
    print(getattr(importlib.import_module("aot_plugin." + module), name)(*arguments))
except Exception as error:
    sys.exit(str(error).rpartition("error: ")[2])
"""


def _output_of(*command: str, **options: Any) -> str:
    options = {"input": "", "errors": "replace", "timeout": MOST_SECONDS, **options}
    run = subprocess.run(command, capture_output=True, **options)
    if run.returncode:
        raise ProteusError(run.stderr.strip() or f"{command[0]} ended with {run.returncode}")
    return str(run.stdout).strip()


def _from_aot_step(*call: str) -> str:
    return _output_of(sys.executable, "-c", _ASK_AOT_STEP, _PACKAGES, *call)


def _versioned(program: str) -> str:
    version = re.search(r"(?:version |, V)(\d[\d.]*)", _output_of(program, "--version"))
    return f"{version[1]}, {program}" if version else program


def _settings() -> Finding | str:
    now, variables = settings(), environment_for()
    known = [*VARIABLES.values(), "PROTEUS_CUDA", "PROTEUS_RUN_VENDORS"]
    for warning, nearest in _runtime.unknown_variables():
        return Finding(WARNING, warning, f"perhaps {nearest} is meant")
    for name, (value, meaning) in _UNUSUAL.items():
        if getattr(now, name) == value:
            return Finding(WARNING, f"{name} is {value}, so {meaning}", "unset its variable")
    given = [f"{name}={variables[name]}" for name in known if variables.get(name)]
    return " ".join(given) or "the defaults"


def _cache() -> Finding | str:
    disk, anew = disk_cache(), "so each run compiles again"
    if not settings().disk_cache:
        return Finding(WARNING, f"it is off, {anew}", "unset PROTEUS_USE_STORED_CACHE")
    if not disk.folder:
        return Finding(WARNING, f"HOME is not set, {anew}", "set PROTEUS_CACHE_DIR")
    for layer in disk.layers:
        try:
            with open_folder(layer, disk.trust):
                os.listdir(layer)
        except OSError as error:
            detail = f"cannot read the layer {layer} ({error.strerror})"
            return Finding(WARNING, detail, "correct PROTEUS_CACHE_LAYERS")
    try:
        with open_folder(disk.folder, disk.trust, make=True) as folder:
            folder.create(trial := f"doctor.{os.urandom(8).hex()}", b"trial")
            folder.remove(trial)
    except OSError as error:
        detail = f"cannot write to {disk.folder} ({error.strerror}), {anew}"
        return Finding(WARNING, detail, "set PROTEUS_CACHE_DIR to a folder that you can write")
    info = upkeep.info()
    return f"{info.folder}: {info.entries:,} entries, {size(info.bytes)} of {size(info.max_bytes)}"


def _llvm() -> str:
    package = toolchain.llvmlite_package()
    import llvmlite.binding as llvm

    return f"{'.'.join(map(str, llvm.llvm_version_info))}, in llvmlite {package.__version__}"


def _trial(n: Any, x: Any, out: Any) -> None:
    i = grid(1)
    out[i] = n * math.exp(x[i])


def _fresh_kernel() -> Any:
    update({**_PLAIN, "disk_cache": False, "record_dir": None})
    return kernel(_trial, specialize=["n"])


def _compiled(target: str) -> Specialization:
    x = np.zeros(_COUNT)
    built: Specialization = _fresh_kernel().compile(3, x, x.copy(), count=_COUNT, target=target)
    return built


def _run(device: int | None) -> str:
    x, trial = np.linspace(0, 1, _COUNT), _fresh_kernel()
    arrays: list[Any] = [x, np.zeros(_COUNT)]
    if device is not None:
        arrays = [to_device(array, device=device) for array in arrays]
    trial.forall(_COUNT)(3, *arrays)
    name = _runtime.machine_model(-1 if device is None else device).decode(errors="replace")
    if not np.allclose(arrays[1] if device is None else arrays[1].to_host(), 3 * np.exp(x)):
        raise LaunchError(f"a kernel gave a wrong answer on {name}")
    return f"{name}: compiled a kernel in {trial.specializations[0].compile_seconds:.2f} s, ran it"


def _nvjitlink() -> str:
    path = toolchain.find_linker()
    return f"{JitLink(path).version()}, {path}"


def _libdevice() -> str:
    with open(path := toolchain.find_libdevice(), "rb") as file:
        if file.read(4) not in (b"BC\xc0\xde", b"\xde\xc0\x17\x0b"):
            raise CompileError(f"{path} is damaged")
    return path


def _cubin() -> str:
    return f"compiled a kernel for {_ANY_GPU} in {_compiled(_ANY_GPU).compile_seconds:.2f} s"


def _driver() -> Finding | str:
    try:
        count = _runtime.device_count()
    except LaunchError as error:
        if "(libcuda.so.1: cannot open" in str(error):
            remedy = f"for a GPU, {_NEW_DRIVER}, or ROCm; in a container, pass the GPUs in"
            return Finding(ABSENT, "there is none, so kernels run only on the CPU", remedy)
        if re.search("NO_DEVICE|NoDevice|STUB_LIBRARY", str(error)):
            return Finding(ABSENT, str(error), _SEE_GPUS)
        raise
    check_driver()
    targets, version = [driver.target_of(n) for n in range(count)], _runtime.driver_version()
    if not targets:
        return Finding(ABSENT, "the driver sees no GPU", _SEE_GPUS)
    if family_of(targets[0]) is AMDGPU:
        return f"HIP {version // 10**7}.{version // 10**5 % 100}, with {', '.join(targets)}"
    return f"CUDA {version // 1000}.{version % 1000 // 10}, with {', '.join(targets)}"


def _gpus() -> str:
    return "\n".join(map(_run, range(_runtime.device_count())))


def _nvrtc() -> Finding | str:
    toolkit = cuda_toolkit.find_toolkit()
    update({**_PLAIN, "disk_cache": False, "record_dir": None})
    load(source=_CUDA_SOURCE, compiler="nvrtc")["fill"].compile(np.zeros(1, "f"), target=_ANY_GPU)
    return f"{toolkit.nvrtc}: compiled a kernel"


def _rocm() -> str:
    linker, library, *_ = rocm_files()
    seconds = _compiled(_ANY_AMD_GPU).compile_seconds
    return f"{os.path.dirname(library)}, {linker}: compiled for {_ANY_AMD_GPU} in {seconds:.2f} s"


def _c_program() -> str:
    with tempfile.TemporaryDirectory(prefix="proteus-py-") as folder:
        Path(folder, "trial.c").write_text(_C_SOURCE)
        clang = os.path.abspath(_from_aot_step("toolchain.clang", "find_clang", ""))
        words = ["-m", "aot_plugin", clang, "-O2", "trial.c", "-o", "trial"]
        stats = Path(folder, "stats.json")
        changes = {**_PLAIN, "cache_dir": f"{folder}/cache", "cache_layers": None}
        variables = environment_for(**changes, stats_file=stats, trace_file=None, record_dir=None)
        # An empty entry would stand for the current folder.
        variables["PYTHONPATH"] = ":".join(filter(None, (_PACKAGES, variables.get("PYTHONPATH"))))
        _output_of(sys.executable, *words, cwd=folder, env=variables)
        _output_of(f"{folder}/trial", env=variables)
        if json.loads(stats.read_text())["compiles"] != 1:
            raise CompileError("a C program ran, but was not specialized")
    return "built a C program, which specialized itself and ran"


def _compiler(module: str, finder: str, remedy: str) -> Check:
    return Check(lambda: _versioned(_from_aot_step(module, finder, "")), remedy, if_broken=ABSENT)


def _disassembler(path: str | None, target: str, use: str, remedy: str) -> Finding | str:
    if not path:
        return Finding(ABSENT, f"only {use} needs it", remedy)
    _compiled(target).text("assembly")
    return _versioned(path)


def _nvdisasm() -> Finding | str:
    found, remedy = disassembly.find_nvdisasm(), disassembly.NEEDS_NVDISASM
    return _disassembler(found, _ANY_GPU, "showing SASS", remedy)


def _objdump() -> Finding | str:
    found, remedy = disassembly.find_objdump(), disassembly.NEEDS_OBJDUMP
    return _disassembler(found, CPU, "showing the assembly of CPUs and AMD GPUs", remedy)


def _wheel(message: str) -> str:
    return message[message.index("pip install") :]


CHECKS = {
    "settings": Check(_settings, "correct the variable, or unset it"),
    "cache": Check(_cache, "set PROTEUS_CACHE_DIR to a private folder", ("settings",)),
    "llvm": Check(_llvm, _wheel(toolchain.NEEDS_LLVM)),
    "cpu": Check(lambda: _run(None), _REINSTALL, ("settings", "llvm")),
    "nvjitlink": Check(_nvjitlink, _wheel(toolchain.NEEDS_CUDA)),
    "libdevice": Check(_libdevice, _wheel(toolchain.NEEDS_CUDA)),
    "cubin": Check(_cubin, _wheel(toolchain.NEEDS_CUDA), ("cpu", "nvjitlink", "libdevice")),
    "driver": Check(_driver, f"{_NEW_DRIVER}, or for driver 550 and later {NEEDS_CUDA_12}"),
    "gpu": Check(
        _gpus, "check whether nvidia-smi reports errors or full memory", ("cpu", "driver")
    ),
    "nvrtc": Check(_nvrtc, _wheel(cuda_toolkit.NEEDS_NVRTC), ("cubin",), WARNING),
    "library": Check(lambda: _from_aot_step("installation", "library"), _REINSTALL),
    "clang": _compiler(
        "toolchain.clang", "find_clang", "apt install clang-22, for annotated C, C++ and CUDA"
    ),
    "proteus-cc": Check(
        _c_program,
        "check that clang alone can link a program",
        ("cpu", "library", "clang"),
        WARNING,
    ),
    "flang": _compiler("fortran.flang", "find_flang", "apt install flang-22, for Fortran"),
    "rocm": Check(_rocm, "for AMD GPUs, install ROCm, or lld and its libraries", ("cpu",), ABSENT),
    "nvdisasm": Check(_nvdisasm, disassembly.NEEDS_NVDISASM, ("cubin",), WARNING),
    "objdump": Check(_objdump, disassembly.NEEDS_OBJDUMP, ("cpu",), WARNING),
}
