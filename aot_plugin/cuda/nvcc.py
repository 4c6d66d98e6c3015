"""Turns a command of nvcc's into runs of clang that compute the same.

nvcc takes settings from flags, files, the environment and its profile. So none of those is read
here: `nvcc --dryrun` prints the steps that result, and they are translated.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..sources.unit import Unit
from ..toolchain.command import flatten
from ..toolchain.options import group_options
from .macros import nvcc_view
from .side_run import (
    KEEP_ATTRIBUTES,
    NoDeviceCode,
    SideRun,
    cache_modes,
    device_ir_flags,
    output_of,
    register_limit,
    remapped,
)

_KEEPS = ("-keep", "--keep", "-save-temps", "--save-temps")
# What the host compiler is told that also changes the meaning of device code.
_SHARED = re.compile(
    r"-[DUI]|-include|-imacros|-isystem|-iquote|-idirafter|--sysroot|-std=|-stdlib="
    r"|-f(no-)?(exceptions|rtti|char8_t|(un)?signed-char|short-enums|short-wchar|wrapv)$"
)
# Libraries that saw these would use nvcc's extensions. The user's files get them from `nvcc_view`.
_NVCC_ONLY = re.compile(r"-D__(NVCC|CUDACC|CUDA_API_VER|CUDA_ARCH(?!_LIST))")
# What --use_fast_math replaces. clang's own switch covers only some of them.
_APPROXIMATED = (
    "sin",
    "cos",
    "tan",
    "sincos",
    "log",
    "log2",
    "log10",
    "exp",
    "exp10",
    "pow",
    "tanh",
)


@dataclass(frozen=True)
class DevicePass:
    """nvcc's compile of the device code for one virtual architecture."""

    preprocess: tuple[str, ...]
    cicc: tuple[str, ...]

    def value(self, flag: str) -> str:
        return self.cicc[self.cicc.index(flag) + 1]

    @property
    def architecture(self) -> str:
        return self.value("-arch").replace("compute_", "sm_")


@dataclass(frozen=True)
class Plan:
    extra_flags: tuple[str, ...]  # these make the real build keep the files that `passes` name
    toolkit: str
    passes: tuple[DevicePass, ...]
    fuses: bool  # ptxas may fuse a multiply and an add
    ptxas: str  # its flags


def _keep_flags(unit: Unit) -> tuple[str, ...]:
    names = {option[0].partition("=")[0] for option in unit.command.options}
    if names.intersection(_KEEPS):
        return ()
    if names.intersection(("-keep-dir", "--keep-dir")):
        return ("-keep",)
    folder = unit.scratch / "nvcc"
    folder.mkdir(exist_ok=True)
    return "-keep", "-keep-dir", str(folder)


def _steps(listing: str) -> Iterator[list[str]]:
    for line in listing.splitlines():
        if line.startswith("#$ ") and not re.match(r"#\$ \w+=", line):
            try:
                # With --threads, each step has its output redirected.
                yield shlex.split(re.sub(r" > \S+_stdout 2>\S+$", "", line[3:]))
            except ValueError:
                raise NoDeviceCode(f"a step of nvcc's cannot be read ({line[3:80]})") from None


def plan_of(unit: Unit) -> Plan:
    extra = _keep_flags(unit)
    words = [unit.command.compiler[-1], *flatten(unit.command.options), *extra, "--dryrun"]
    listing = output_of([*words, "-x", "cu", "-c", unit.source.path], "nvcc lists no steps").stderr
    steps = list(_steps(listing))
    makers = {step[-1]: step[:-2] for step in steps if "-E" in step and step[-2] == "-o"}
    passes = tuple(
        DevicePass(tuple(makers[word]), tuple(step))
        for step in steps
        if os.path.basename(step[0]) == "cicc"
        for word in step
        if word in makers
    )
    top = re.search(r"^#\$ TOP=(.*)", listing, re.MULTILINE)
    here = re.search(r"^#\$ _HERE_=(.*)", listing, re.MULTILINE)
    if not passes or not here:
        raise NoDeviceCode("this nvcc compiles device code in steps that are not known")
    toolkit = os.path.realpath(top[1] if top else os.path.join(here[1], ".."))
    ptxas = " ".join(word for step in steps if step[0].endswith("ptxas") for word in step)
    fuses = not re.search(r"-fmad[= ]false", ptxas)
    return Plan(extra, toolkit, passes, fuses, ptxas)


def _shared_flags(preprocess: Sequence[str]) -> Iterator[str]:
    for option in group_options(preprocess[1:], is_nvcc=False):
        is_clangs_too = option == ("-include", "cuda_runtime.h")
        if _SHARED.match(option[0]) and not _NVCC_ONLY.match("".join(option)) and not is_clangs_too:
            yield from option


def _math_flags(plan: Plan, device: DevicePass) -> list[str]:
    """Not -ffast-math: nvcc's fast math keeps NaNs, infinities and the order of sums."""
    flags = [f"-ffp-contract={'fast' if plan.fuses and '-fmad=1' in device.cicc else 'off'}"]
    if "-ftz=1" in device.cicc:
        flags.append("-fgpu-flush-denormals-to-zero")
    if "-fast-math" in device.cicc:
        flags += [f"-D__nv_{name}f=__nv_fast_{name}f" for name in _APPROXIMATED]
    return flags


def _standard_pow(clang: str, scratch: Path) -> list[str]:
    """nvcc computes pow(x, 3) in double precision, as C++11 says. clang's headers keep the older
    overloads for an int, which multiply in the precision of x."""

    def edit(header: bytes) -> bytes:
        header = re.sub(rb"float (pow\(float(?: \w+)?, int)", rb"double \1", header)
        return re.sub(rb"::powif?\((\w+), (\w+)\)", rb"::pow((double)\1, (double)\2)", header)

    folder = output_of([clang, "-print-resource-dir"], "clang does not run").stdout.strip()
    paths = (f"{folder}/include/__clang_cuda_{n}.h" for n in ("cmath", "math_forward_declares"))
    return [flag for path in paths for flag in remapped(path, edit, scratch)]


def nvcc_side_run(plan: Plan, device: DevicePass, clang: str, unit: Unit) -> SideRun:
    if "--debug_mode" in device.cicc and "-O0" in device.cicc:
        raise NoDeviceCode("-G asks for device code that a debugger can follow")
    standard = next((word[2:] for word in device.cicc if word.startswith("--c++")), "c++17")
    words = [clang, "-x", "cuda", f"--cuda-path={plan.toolkit}", "--no-cuda-version-check"]
    words += [f"--offload-arch={device.architecture}", f"-std=gnu{standard[1:]}", "-O3"]
    # nvcc mangles as clang did before 18, and programs written for it pun types freely.
    words += ["-fclang-abi-compat=17", "-fno-strict-aliasing", "-Wno-everything"]
    words += ["-fgpu-rdc"] if "--device-c" in device.cicc else []
    words += [*KEEP_ATTRIBUTES, *_shared_flags(device.preprocess), *_math_flags(plan, device)]
    words += nvcc_view(device.preprocess, words, plan.toolkit, unit.scratch)
    words += _standard_pow(clang, unit.scratch)
    words += device_ir_flags(unit)
    modes = {
        "built_by_nvcc": True,
        "fastmath": "-fast-math" in device.cicc,
        "precise_sqrt": "-prec_sqrt=0" not in device.cicc,
        "precise_division": "-prec_div=0" not in device.cicc,
        **cache_modes([plan.ptxas]),
    }
    return SideRun(device.architecture, tuple(words), modes, register_limit([plan.ptxas]))
