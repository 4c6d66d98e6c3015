"""The texts of one piece of code. What a cache entry lacks is compiled when it is asked for, and
is neither stored nor counted: looking at a kernel must not change how the next run goes."""

import functools
from dataclasses import replace

from ..cache.disk import disk_cache
from ..compiler.targets import CPU, NVPTX, family_of, number_of
from ..compiler.toolchain import toolchain
from ..core.errors import CompileError, ConfigError
from ..core.job import AnyJob, Compiled, Fact, Job, Shape
from ..core.native import NativeCode
from ..core.provenance import UNOPTIMIZED, Provenance
from ..worker.client import compile_in_worker
from .comparison import Diff, compare
from .disassembly import disassemble

_OLDEST = "sm_75"  # which stands in for the GPUs that CUDA 13 has dropped


@functools.lru_cache(maxsize=16)
def _compiled(job: AnyJob, name: str) -> Compiled:
    disk, job = disk_cache(), replace(job, toolchain=toolchain(job.target))
    if stored := disk.load(job.key()):
        return stored
    disk.check_may_compile(f"the text of {name}")
    return compile_in_worker(job)


def unoptimized_ir(job: AnyJob) -> str:
    return _compiled(replace(job, tuning=UNOPTIMIZED), job.code.name).ir


class Texts:
    def __init__(
        self, name: str, target: str, compiled: Compiled, provenance: Provenance | None
    ) -> None:
        self.name, self.target = name, target
        self.compiled, self.provenance = compiled, provenance

    @property
    def stages(self) -> tuple[str, ...]:
        late = ("assembly",) if self.compiled.ptx is None else ("ptx", "sass")
        has_ir = self.compiled.ir.startswith("; ModuleID")  # precompiled code has none
        return ("unoptimized", "ir", *late) if has_ir else late

    @property
    def title(self) -> str:
        if not (known := self.provenance):
            return self.name
        job = known.job
        is_generic = known.generic_job == job
        parts = [known.constants or ("generic" if is_generic else "specialized"), job.tuning]
        return ", ".join(filter(None, parts))

    def stage_for(self, stage: object) -> str:
        """None means the last one that needs no other tool."""
        if stage is None:
            return self.stages[-2:][0]
        if stage == "assembly":
            return self.stages[-1]
        if not isinstance(stage, str) or stage not in self.stages:
            raise ConfigError(
                f"{self.name} for {self.target} has no stage {stage!r}; "
                f"it has {', '.join(self.stages)}"
            )
        return stage

    def _provenance(self) -> Provenance:
        if not self.provenance:
            raise CompileError(
                f"the cache entry of {self.name} does not say what it was compiled from; "
                "run the program on an empty cache, or compare the entry with another"
            )
        return self.provenance

    def generic(self) -> "Texts":
        job = self._provenance().generic_job
        if job == self._provenance().job:
            return self
        return Texts(self.name, self.target, _compiled(job, self.name), Provenance(job))

    def text(self, stage: object = None) -> str:
        stage = self.stage_for(stage)
        if stage == "unoptimized":
            return unoptimized_ir(self._provenance().job)
        if stage in ("ir", "ptx"):
            return self.compiled.ir if stage == "ir" else self.compiled.ptx or ""
        return disassemble(self.compiled.binary, self.target)

    def diff(self, stage: object = None, against: "Texts | None" = None) -> Diff:
        stage = self.stage_for(stage)
        after = self.text(stage)
        if against is None:
            return compare(self.generic().text(stage), after, stage, ("generic", self.title))
        return compare(against.text(stage), after, stage, (against.title, self.title))


def generic_job_of(code: NativeCode) -> AnyJob:
    """With nothing folded."""
    target = code.architecture if code.is_kernel else CPU
    if family_of(target) is NVPTX and number_of(target) < number_of(_OLDEST):
        target = _OLDEST
    return Job(code, (Fact(),) * len(code.folds), Shape(), target)


def generic_texts(code: NativeCode) -> Texts:
    job = generic_job_of(code)
    return Texts(code.name, job.target, _compiled(job, code.name), Provenance(job))
