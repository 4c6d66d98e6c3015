"""Compiles a source for the host in two halves, and adds the dispatch to the IR between them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from proteus_py.core.errors import ProteusError

from ..extraction import CC1_FLAGS
from ..messages import unreadable, warn_placed
from ..sources.unit import Unit
from ..toolchain import programs
from ..toolchain.jobs import Job

# LLVM's passes add these checks and counters, so specialized code would lack them.
_INSTRUMENTED = ("address", "hwaddress", "memory", "thread", "dataflow", "safe-stack", "type")
_COUNTED = ("-fprofile-instrument=", "-coverage-data-file", "-fsanitize-coverage-type")

# These work from source lines, which clang then keeps in the IR and leaves out of the object.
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


def _has(job: Job, *prefixes: str) -> bool:
    return any(word.startswith(prefixes) for word in job.words)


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
    words = _with(job, ["-Wno-unknown-warning-option"], str(job.value("-o")), ("-x", "ir", str(ir)))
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

    path = unit.scratch / "host.ll"
    with ThreadPoolExecutor(1) as pool:
        declared = pool.submit(unit.declared)
        programs.run(_front_end(job, path), stdin)
    from proteus_py import ir

    from ..extraction.dispatch import add_dispatch
    from ..extraction.functions import extract

    try:
        module, guesses = (
            ir.parse_module(path.read_text("latin-1")),
            unit.command.guesses_host_functions,
        )
        functions = extract(module, guess=lambda _: guesses, declared=declared.result())
        add_dispatch(module, functions)
        has_debug_info = _has(job, "-debug-info-kind=")  # or else only extraction asked for it
        if not has_debug_info and _has(job, *_NEED_LINES):
            ir.emit_no_debug_info(module)
        elif not has_debug_info:
            ir.strip_debug_info(module)
        text = ir.print_module(module)
    except ProteusError:
        raise
    except Exception as fault:
        unit.stays_generic(unreadable(fault))
        programs.run([*job.words, "-w"], stdin)  # its warnings have been shown
        return
    for message in dict.fromkeys(m for function in functions for m in function.warnings):
        warn_placed(message)
    path.write_text(text, "latin-1")
    programs.run(_back_end(job, path))
