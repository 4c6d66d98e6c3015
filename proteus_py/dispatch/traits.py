"""The traits of a Python kernel's job, for `cache/history.py`."""

from collections.abc import Mapping

from ..cache.history import CODE, build_traits, digest, launch_traits
from ..core.candidate import split_name
from ..core.job import Fact, Job
from ..inspection.names import in_users_terms

# Any other field of a job is taken for an option, so that none can differ unseen.
_KNOWN = ("code", "facts", "shape", "target", "toolchain", "tuning")


def _known(fact: Fact, is_stride: bool) -> str | None:
    if fact.constant is not None:
        return (
            f"always {int.from_bytes(fact.constant, 'little', signed=True)}" if is_stride else None
        )
    words = [
        f"aligned to {fact.alignment} bytes" if fact.alignment else "",
        "apart from other arrays" if fact.distinct else "",
        "within 32 bits" if fact.bounds and fact.bounds[1] < 1 << 32 else "",
    ]
    return " and ".join(filter(None, words)) or "nothing"


def traits_of(
    job: Job, values: Mapping[str, str], candidate: str, sources: Mapping[str, str]
) -> dict[str, str]:
    code, shape = job.code, job.shape
    traits = {f"argument {name}": text for name, text in values.items()}
    traits |= {**launch_traits(shape.block, shape.grid), **sources}
    traits["launch form"] = "forall" if shape.counted else "[grid, block]"
    traits["launch index"] = "32 bits" if shape.narrow else "64 bits"
    traits["candidate "] = split_name(candidate)[0]
    for parameter, fact in zip(code.parameters, job.facts, strict=True):
        if known := _known(fact, ".strides[" in parameter.name):
            traits[f"layout {parameter.name}"] = known
    for number, built in enumerate(code.linked, 1):
        name = f"number {number}" if isinstance(built, str) else f"`{built[0].name}`"
        traits[f"linked {name}"] = digest(built)
    traits |= {"option line_info": "True"} if code.line_info else {}
    traits |= {f"option {n}": digest(v) for n, v in vars(job).items() if v and n not in _KNOWN}
    traits = in_users_terms(code.name, traits, job)
    return traits | {CODE: digest(code)} | build_traits(job.target, job.toolchain, job.tuning)
