"""Compiles a source for the host in two halves, and adds the dispatch to the IR between them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import programs
from .extraction import CC1_FLAGS
from .jobs import Job
from .messages import warn_placed
from .unit import Unit

# LLVM's passes add these checks and counters, so specialized code would lack them.
_INSTRUMENTED = ("address", "hwaddress", "memory", "thread", "dataflow", "safe-stack", "type")
_COUNTED = ("-fprofile-instrument=", "-coverage-data-file", "-fsanitize-coverage-type")

_EMISSIONS = {"line-tables-only": "LineTablesOnly", "line-directives-only": "DebugDirectivesOnly"}
_NEED_LINES = ("-Rpass", "-opt-record-file", "-fprofile-sample-use=", "-stack-usage-file")
_RICHER_DEBUG_INFO = ("-debug-info-kind=standalone", "-debug-info-kind=unused-types")


def _obstacle(job: Job) -> str | None:
    for word in job.words:
        if word.startswith("-fsanitize="):
            for name in word.partition("=")[2].split(","):
                if name in _INSTRUMENTED:
                    return f"-fsanitize={name} could not check specialized code"
        elif word.startswith(_COUNTED):
            return "coverage and profile counters would miss specialized code"
    return None


def _debug_emission(job: Job) -> str | None:
    """How much of the debug info that extraction needs the user wants in the object."""
    kinds = [word.partition("=")[2] for word in job.words if word.startswith("-debug-info-kind=")]
    if kinds:
        return _EMISSIONS.get(kinds[-1], "FullDebug")
    return "NoDebug" if any(word.startswith(_NEED_LINES) for word in job.words) else None


def _with(job: Job, flags: list[str], output: str, source: tuple[str, ...]) -> list[str]:
    """A job ends with -x, a language and its input."""
    words = list(job.words[:-3])
    words[words.index("-o") + 1] = output
    return [*words, *flags, *source]


def _front_end(job: Job, ir: Path) -> list[str]:
    richer = [word for word in job.words if word in _RICHER_DEBUG_INFO]
    words = _with(job, [*CC1_FLAGS, *richer], str(ir), job.words[-3:])
    words[words.index(str(job.action))] = "-emit-llvm"
    # These are for the back end's output.
    return [w for w in words if w != "-emit-llvm-uselists" and not w.startswith("-ftime-trace")]


def _back_end(job: Job, ir: Path) -> list[str]:
    words = _with(job, [], str(job.value("-o")), ("-x", "ir", str(ir)))
    for flag in ("-dependency-file", "-serialize-diagnostic-file"):
        if flag in words:
            del words[words.index(flag) : words.index(flag) + 2]
    # The front end has put the device code in the IR already.
    return [word for word in words if not word.startswith("-fembed-offload-object=")]


def compile_host(job: Job, unit: Unit, stdin: bytes | None) -> None:
    """Does what `job` would, and makes its annotated functions specialize."""
    if reason := _obstacle(job):
        unit.stays_generic(reason)
        programs.run(job.words, stdin)
        return

    ir = unit.scratch / "host.ll"
    with ThreadPoolExecutor(1) as pool:
        front_end = pool.submit(programs.run, _front_end(job, ir), stdin)
        # LLVM loads while clang parses.
        from .extraction.dispatch import add_dispatch
        from .extraction.unit import extract

        front_end.result()
    text = ir.read_text("latin-1")
    functions = extract(text)
    for message in dict.fromkeys(m for function in functions for m in function.warnings):
        warn_placed(message)
    emission = _debug_emission(job)
    text = add_dispatch(text, functions, keep_debug_info=emission is not None)
    if emission:
        text = text.replace(", emissionKind: FullDebug,", f", emissionKind: {emission},")
    ir.write_text(text, "latin-1")
    programs.run(_back_end(job, ir))
