"""Reads the device code of a build by nvcc, from the files that it keeps.

nvcc takes settings from flags, files, the environment and its profile. So none of those is read
here: `nvcc --dryrun` prints the steps that result, with the names of their files.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from proteus_py import ptx
from proteus_py.ptx.assembler import Assembler

from ..sources.unit import Unit
from .device_code import Address, DeviceCode
from .front_end import preprocessed_path, ptx_again
from .tools import NoDeviceCode, output_of

_KEEPS = ("-keep", "--keep", "-save-temps", "--save-temps")
_ENTRY = re.compile(r"__cudaRegisterEntry\([^;]*")
# It lies between two expressions, the stub and the launch bound, and both may have commas.
_KERNEL = re.compile(r"\), ([\w$]+), ")
_VARIABLE = re.compile(r"__cudaRegisterVariable\(\w+, __shadow_var\(([\w$]+),")
# The body that PROTEUS_EXTERN stands for. The preprocessor may have put line markers into it.
_GAP = rb"(?:\s|^#.*\n)*+"
_PLACEHOLDER = re.compile(_GAP.join([rb"\{", rb"proteus_unlinked_\(__func__\);", rb"\}"]), re.M)

Step = tuple[str, ...]


def _value(step: Step, flag: str) -> str:
    return step[step.index(flag) + 1] if flag in step[:-1] else ""


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        raise NoDeviceCode(f"nvcc did not leave {os.path.basename(path)}") from None


def keep_flags(unit: Unit) -> tuple[str, ...]:
    names = {option[0].partition("=")[0] for option in unit.command.options}
    if names.intersection(_KEEPS):
        return ()
    if names.intersection(("-keep-dir", "--keep-dir")):
        return ("-keep",)
    folder = unit.scratch / "nvcc"
    folder.mkdir(exist_ok=True)
    return "-keep", "-keep-dir", str(folder)


def _steps(listing: str) -> Iterator[Step]:
    settings = dict(re.findall(r"^#\$ (\w+)=(.*)", listing, re.MULTILINE))
    for line in listing.splitlines():
        if line.startswith("#$ ") and not re.match(r"#\$ (\w+=|rm |--)", line):
            try:
                # With --threads, each step has its output redirected.
                program, *rest = shlex.split(re.sub(r" > \S+_stdout 2>\S+$", "", line[3:]))
            except ValueError:
                raise NoDeviceCode(f"a step of nvcc's cannot be read ({line[3:80]})") from None
            yield re.sub(r"\$(\w+)", lambda name: settings.get(name[1], name[0]), program), *rest


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]

    @staticmethod
    def of(words: Sequence[str]) -> "Plan":
        """`words` compile one file to an object."""
        plan = Plan(tuple(_steps(output_of([*words, "--dryrun"], "nvcc lists no steps").stderr)))
        if not (plan.passes and plan._run_by("cudafe++")):
            raise NoDeviceCode("this nvcc compiles device code in steps that are not known")
        return plan

    def _run_by(self, program: str) -> list[Step]:
        return [step for step in self.steps if os.path.basename(step[0]) == program]

    @property
    def passes(self) -> list[Step]:
        """The command of cicc, the compiler proper, for each virtual architecture."""
        return self._run_by("cicc")

    @property
    def host_compiler(self) -> str:
        return next(step[0] for step in self.steps if "-E" in step)

    def host_text(self) -> bytes:
        """The source as it was preprocessed for the host."""
        return _read(self._run_by("cudafe++")[0][-1])

    def _addresses(self) -> dict[str, Address]:
        # Each pass writes stubs, and host code includes one's.
        included = _value(self._run_by("cudafe++")[0], "--stub_file_name")
        paths = [_value(each, "--stub_file_name") for each in self.passes]
        stubs = os.fsdecode(_read(next((p for p in paths if p.endswith(included)), paths[-1])))
        kernels = _KERNEL.findall("".join(_ENTRY.findall(stubs)))
        return {name: Address(name) for name in kernels + _VARIABLE.findall(stubs)}

    def device_code(self, cicc: Step, scratch: Path) -> DeviceCode:
        output = _value(cicc, "-o")
        assemblies = [step for step in self._run_by("ptxas") if output in step]
        # With no run of ptxas, its flags are stored for whoever assembles the code later.
        stored = [w for s in self._run_by("fatbinary") for w in s if w.startswith("--cmdline=")]
        flags = [w for step in assemblies for w in step] or [w.partition("=")[2] for w in stored]
        return DeviceCode(
            _ptx_again(cicc, None, scratch) if "-lto" in cicc else _read(output).decode("latin-1"),
            tuple(_read(_value(step, "-o")) for step in assemblies if "-o" in step),
            Assembler.given(flags),
            self._addresses(),
            is_left_to_linker="-lto" in cicc or "-olto" in cicc,
        )


def _ptx_again(cicc: Step, source: bytes | None, scratch: Path) -> str:
    text = os.fsdecode(source or _read(preprocessed_path(cicc)))
    return ptx_again(cicc, text, scratch)


def open_code(
    built: DeviceCode, module: ptx.Module, cicc: Step, scratch: Path
) -> DeviceCode | None:
    """The file with calls in place of the functions that PROTEUS_EXTERN leaves out, if it has any.
    In the program's own code they only trap, so nvcc has dropped all that leads to them."""
    source = _read(preprocessed_path(cicc))
    if b"proteus_unlinked_(__func__)" not in source:
        return None
    text = _ptx_again(
        cicc, _PLACEHOLDER.sub(lambda body: b";" + _markers(body[0]), source), scratch
    )
    functions = ptx.parse_module(text).functions
    # In relocatable code, some are called only by other files.
    lost = (
        name for name, f in module.functions.items() if f.linkage == "visible" and not f.is_kernel
    )
    externals = {name for name in lost if name not in functions}
    externals.update(name for name, each in functions.items() if not each.is_defined)
    externals -= {name for name, each in module.functions.items() if not each.is_defined}
    return replace(built, ptx=text, externals=tuple(sorted(externals)))


def _markers(text: bytes) -> bytes:
    """Only its line markers and line ends."""
    return b"".join(b"\n" + line * line.startswith(b"#") for line in text.split(b"\n")[1:])
