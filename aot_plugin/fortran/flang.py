"""Finds flang, and has its front end write the two views of a source."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..messages import BuildError, CompilerFailed
from ..toolchain import programs
from ..toolchain.jobs import Job

# HLFIR changes from one release to the next.
VERSION = 22
VARIABLE = "PROTEUS_FLANG"

# flang has no switch to leave out LLVM's passes, but LLVM can be told to skip each one.
_NO_PASSES = ("-mllvm", "-opt-bisect-limit=0", "-mllvm", "-opt-bisect-verbose=false")
_WITH_LINES = ("-mmlir", "-mlir-print-debuginfo", "-mmlir", "-mlir-print-local-scope")
_OF_THE_BACK_END = ("-flto", "-ffat-lto-objects", "-Rpass", "-save-temps", "-fembed-offload-object")


def version_in(banner: str) -> int | None:
    found = re.search(r"flang(?:-new)? version (\d+)", banner)
    return int(found[1]) if found else None


def find_flang(place: str) -> str:
    """For a bundle. An error names `place`."""
    chosen = os.environ.get(VARIABLE)
    for path in filter(
        None, map(shutil.which, [chosen] if chosen else [f"flang-{VERSION}", "flang"])
    ):
        banner = subprocess.run([path, "--version"], capture_output=True, input=b"").stdout
        if version_in(os.fsdecode(banner)) == VERSION:
            return path
    missing = f"{VARIABLE} names {chosen}, which is not that" if chosen else "the PATH has none"
    raise BuildError(
        f"{place}: error: Fortran needs flang {VERSION}, and {missing}. "
        f"Install flang-{VERSION}, or name it in {VARIABLE}"
    )


@dataclass(frozen=True)
class Compile:
    """A job of flang's driver. It ends with -x, a language and its Fortran input."""

    job: Job

    @property
    def source(self) -> str:
        return self.job.words[-1]

    @property
    def output(self) -> str:
        return self.job.value("-o") or "-"

    @property
    def _options(self) -> list[str]:
        words = list(self.job.words[:-3])
        del words[words.index("-o") : words.index("-o") + 2]
        return words

    def _front_end(self, action: str, output: Path, *flags: str) -> list[str]:
        kept = [w for w in self._options if not w.startswith(_OF_THE_BACK_END)]
        kept[kept.index(str(self.job.action))] = action
        if [w for w in kept if w.startswith("-O")][-1:] in ([], ["-O0"]):
            kept.append("-ffp-contract=off")  # this build fuses nothing, and its IR must say so
        return [*kept, *flags, "-o", str(output), *self.job.words[-3:]]

    def ir(self, scratch: Path) -> str:
        """This is the run that gives the user's diagnostics and module files."""
        programs.run(self._front_end("-emit-llvm", path := scratch / "unit.ll", *_NO_PASSES))
        return path.read_text("latin-1")

    def hlfir(self, scratch: Path) -> str:
        words = self._front_end("-emit-hlfir", path := scratch / "unit.mlir", *_WITH_LINES)
        if (run := subprocess.run(words, capture_output=True)).returncode:
            os.write(2, run.stderr)
            raise CompilerFailed(run.returncode)
        return path.read_text("latin-1")

    def ir_of(self, hlfir: str, scratch: Path) -> str:
        (path := scratch / "edited.mlir").write_text(hlfir, "latin-1")
        words = self._front_end("-emit-llvm", output := scratch / "edited.ll", *_NO_PASSES)
        programs.run([*words[:-3], "-x", "fir", str(path)])
        return output.read_text("latin-1")

    def finish(self, ir: str, scratch: Path) -> None:
        (path := scratch / "unit.ll").write_text(ir, "latin-1")
        programs.run([*self._options, "-o", self.output, "-x", "ir", str(path)])


def compile_in(job: Job) -> Compile | None:
    is_fortran = job.words[1:2] == ("-fc1",) and job.words[-3] == "-x" and job.words[-2] != "ir"
    is_host = "-fopenmp-is-target-device" not in job.words
    return Compile(job) if is_fortran and is_host and job.action else None
