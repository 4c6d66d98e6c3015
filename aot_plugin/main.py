"""The proteus-cc command."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

from . import installation
from .driver.interception import is_wrapper, leave_interception, run_wrapper
from .messages import BuildError, CompilerFailed
from .toolchain.command import GUESSES
from .toolchain.names import is_for_launcher
from .toolchain.programs import become

USAGE = """\
usage: proteus-cc [--auto | --auto=all] COMPILER [ARGUMENT...]
       proteus-cc [--auto | --auto=all] WRAPPER-OR-BUILD-TOOL [ARGUMENT...]
       proteus-cc --bundle OUTPUT [FLAG...] INPUT...
       proteus-cc --include-dir | --defines | --cmake-dir | --fortran-module | --libs
       proteus-cc --version | --help

Runs a compile or link command of clang, flang or nvcc, and makes the annotated functions and
kernels specialize at run time. Everything else passes through. Before mpicxx, nvcc_wrapper, make,
pip or any other program, it does that for each compiler that the program starts.

  --auto         also specialize the kernels that have no annotation, for the arguments that
                 matter and stay the same; with =all, public host functions that have a loop too
  --bundle       write the annotated code of sources, .ll or .bc files to a bundle, for pj.load
  --include-dir  print the folder of <proteus/JitInterface.h>
  --defines      print the macro that tells a CppJitModule which Python compiles for it
  --cmake-dir    print the folder of the CMake package
  --fortran-module
                 print the source of the module `proteus`, for a build without proteus-cc
  --libs         print what a link without proteus-cc must end with
"""


def _answer(question: str) -> str:
    if question == "--version":
        from proteus_py.core.version import __version__

        return f"proteus-cc {__version__}"
    if question == "--libs":
        import shlex

        return shlex.join(installation.link_flags(is_nvcc=False))
    if question == "--defines":
        return "".join(installation.python_flags())
    if question == "--include-dir":
        return installation.INCLUDE
    if question == "--fortran-module":
        return installation.FORTRAN_MODULE
    if question == "--cmake-dir":
        return installation.cmake_folder()
    if question in ("--help", "-h"):
        return USAGE.rstrip()
    raise BuildError(
        f"proteus-cc: error: the compiler comes first, as in `proteus-cc clang++ {question} ...`; "
        "see proteus-cc --help"
    )


def _build(words: Sequence[str], defines: Sequence[str]) -> None:
    if is_for_launcher(words):
        become(words)
    elif is_wrapper(words):
        run_wrapper(words, defines)
    else:
        from .driver.wrapper import wrap

        wrap(words, defines)


def _run(words: Sequence[str], defines: Sequence[str] = ()) -> None:
    # A project that calls add_proteus may have proteus-cc in its compiler's name too.
    if os.path.basename(words[0]) == "proteus-cc" and words[1:]:
        _run(words[1:], defines)
    elif words[0] == "--bundle":
        from .driver.bundling import write_bundle_file

        write_bundle_file(words[1:])
    elif words[0].partition("=")[0] == "--auto":
        define = GUESSES.get(words[0])
        if not define or not words[1:] or words[1].startswith("-"):
            raise BuildError(
                "--auto or --auto=all stands right before the compiler, as in "
                "`proteus-cc --auto nvcc ...`; see proteus-cc --help"
            )
        _run(words[1:], [define])
    elif words[0].startswith("-"):
        print(_answer(words[0]))
    else:
        _build(words, defines)


def main() -> int:
    if not sys.argv[1:]:
        print(USAGE, end="", file=sys.stderr)
        return 2
    gc.disable()  # little that a command makes is in a cycle, and it ends soon
    from proteus_py.core.errors import ProteusError

    # Build tools stop a compile with this, and the scratch folder has to go.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    leave_interception()
    try:
        _run(sys.argv[1:])
    except CompilerFailed as failure:
        return failure.status
    except (BuildError, ProteusError) as error:
        from .messages import as_error

        print(as_error(str(error)), file=sys.stderr)
        return 1
    except OSError as error:
        subject = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print(f"proteus-cc: error: {subject}{error.strerror or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        gc.freeze()  # or the interpreter would search it all as it ends
    return 0
