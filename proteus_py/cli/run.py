"""`proteus-py run`: specializes the CUDA kernels of a program that was not rebuilt.

Its start is on the program's clock, so it imports the rest only once the program has ended.
"""

import argparse
import os
import signal
import sys
from typing import Any, NoReturn

from .. import _runtime
from ..core.environment import environment
from ..core.errors import ConfigError

_LIBRARY = "libproteus-run.so"
_NOT_PASSED_ON = {signal.SIGKILL, signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_CANNOT_RUN, _NOT_FOUND = 126, 127  # as in a shell


def declare(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        usage="%(prog)s [-h] [options] -- COMMAND [ARGUMENT ...]",
        help="speed up a CUDA program without rebuilding it",
        description="Runs a program, and specializes its CUDA kernels from the PTX in its "
        "binaries. At the end it prints what the costliest kernels gained.",
    )
    parser.add_argument(
        "--tune", action="store_true", help="find the fastest code for every kernel in this one run"
    )
    parser.add_argument("--quiet", action="store_true", help="print no table")
    parser.add_argument("--report", metavar="FILE", help="write an HTML page on the run")
    parser.add_argument(
        "--vendors", action="store_true", help="also specialize the kernels of NVIDIA's libraries"
    )
    parser.add_argument(
        "--library", action="store_true", help="only print the path of the library, for LD_PRELOAD"
    )
    parser.set_defaults(run=_run)


def _library() -> str:
    return os.path.join(os.path.dirname(os.path.abspath(_runtime.__file__)), _LIBRARY)


def _variables(options: argparse.Namespace) -> dict[str, str]:
    variables, library = environment(), _library()

    def add(name: str, path: str) -> None:
        variables[name] = ":".join(filter(None, (variables.get(name), path)))

    if ":" in library:
        raise ConfigError(f"a path with a colon cannot be preloaded; install elsewhere: {library}")
    if " " in library:  # LD_PRELOAD has no way to quote it
        add("LD_LIBRARY_PATH", os.path.dirname(library))
        library = _LIBRARY
    add("LD_PRELOAD", library)
    variables["PROTEUS_PYTHON"] = variables.get("PROTEUS_PYTHON") or sys.executable
    if options.vendors:
        variables["PROTEUS_RUN_VENDORS"] = "1"
    if options.tune:
        variables["PROTEUS_JIT"] = "tune"
    return variables


def _become(command: list[str], variables: dict[str, str]) -> NoReturn:
    for number in _IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, variables)
    except OSError as error:
        print(f"proteus-py: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        os._exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN)


def _status_of(command: list[str], variables: dict[str, str]) -> int:
    """Passes on each signal that a process sends. A terminal sends its own to the program too."""
    watched = signal.valid_signals() - _NOT_PASSED_ON
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not (child := os.fork()):
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _become(command, variables)
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        sent = signal.sigwaitinfo(watched)
        if sent.si_code <= 0 and sent.si_pid != child:
            os.kill(child, sent.si_signo)
    while signal.sigtimedwait(watched, 0):
        continue
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return os.waitstatus_to_exitcode(ended[1])


def _end_as(status: int) -> NoReturn:
    sys.stderr.flush()
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the program's dump is the one to keep
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)


def _run(options: argparse.Namespace) -> None:
    if options.library:
        print(_library())
        return
    if not (command := options.after_dashes):
        raise ConfigError("name the program after --, as in `proteus-py run -- ./app`")
    if options.tune:
        from .tune import check_cache

        check_cache()
    if options.report and not os.access(os.path.dirname(options.report) or ".", os.W_OK):
        raise ConfigError(f"cannot write {options.report}: its folder is missing or read-only")
    variables = _variables(options)
    if options.quiet and not options.report:
        _become(command, variables)
    import tempfile

    with tempfile.TemporaryDirectory(prefix="proteus-py-", ignore_cleanup_errors=True) as folder:
        variables |= {"_PROTEUS_RUN_FOLDER": folder, "_PROTEUS_RUN_PARENT": str(os.getpid())}
        status = _status_of(command, variables)
        if status >= 0 and (os.listdir(folder) or status not in (_CANNOT_RUN, _NOT_FOUND)):
            from .run_summary import sum_up

            sum_up(folder, options.quiet, options.report)
    _end_as(status)
