"""The stages from CUDA source or LTO IR to a specialization."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ...core import abi
from ...core.candidate import read_tuning
from ...core.cuda_kernel import CudaKernel, CudaSurvey
from ...core.cuda_source import CudaSource
from ...core.directives import with_true_shape
from ...core.effort import HIGH
from ...core.errors import CompileError
from ...core.job import Compiled, Job, Shape
from ...core.link_input import LinkInput
from ...core.packing import pack
from ..backends.nvptx.directives import Bounds, with_directives
from ..backends.nvptx.errata import avoid_errata
from ..backends.nvptx.jitlink import TOO_NEW, JitLink, linker_at
from ..levels import LEVELS
from ..stage_timer import end_stage
from ..targets import CPU, PTX_VERSIONS, best_for
from .entry_point import call_of, entry_point
from .marks import IGNORING
from .names import demangled
from .nvrtc import translate
from .ptx import COMPILERS_OWN, SYMBOL, Addresses, functions_in, has_loop, reached_from
from .splice import Splice
from .survey import as_input, directives_for, find_kernels, with_prelude
from .tensor_maps import check_tensor_maps
from .toolkit import find_toolkit

# Every kernel becomes a function that the entry point can call. Its bounds return in the PTX.
_AS_FUNCTIONS = (
    "".join(
        f"#undef {name.partition('(')[0]}\n#define {name} {meaning}\n"
        for name, meaning in {
            "__global__": "__device__ __attribute__((always_inline))",
            "__grid_constant__": "",
            "__launch_bounds__(...)": "",
            "__maxnreg__(...)": "",
            "__cluster_dims__(...)": "",
            "__block_size__(...)": "",
        }.items()
    )
    + IGNORING
)
_VARIABLE = re.compile(
    rf"^(?:\.(visible|weak|common) )?\.(?:global|const) [^=;]*?({SYMBOL})(?:\[\d*\])*( =[^;]*)?;",
    re.MULTILINE,
)
_QUIET = "--disable-warnings"  # the survey has given those that are about the user's code
_REGISTER_LIMIT = re.compile(r"--?maxrregcount=(\d+)")


def _target_for(kernel: CudaKernel, target: str) -> str:
    """Code for one architecture alone, as sm_90a is, runs on the GPU that has its number."""
    if kernel.architecture == target + "a":
        return kernel.architecture
    if target == CPU:
        raise CompileError(f"{kernel.name} is a CUDA kernel, and cannot be compiled for {target}")
    if target not in PTX_VERSIONS:
        raise CompileError(f"{kernel.name}: CUDA runs only on NVIDIA's GPUs; load it as HIP")
    if (
        kernel.lto_ir
        and target != kernel.architecture
        and not best_for([kernel.architecture], target)
    ):
        raise CompileError(
            f"{kernel.name} was built for {kernel.architecture}; build its LTO IR for {target}"
        )
    return target


def _fold_launch(ptx: str, shape: Shape) -> str:
    """What NVIDIA's optimizer has left of it. The assembler does the rest."""
    for register, sizes in (("ntid", shape.block), ("nctaid", shape.grid)):
        for axis, size in zip(abi.AXES, sizes or (), strict=False):
            if size:
                ptx = re.sub(
                    rf"(mov\.[bsu]32\s+{SYMBOL},\s*)%{register}\.{axis};", rf"\g<1>{size};", ptx
                )
    return ptx


def _without_directives(ptx: str, symbol: str) -> str:
    """Those of the entry point were for the optimizer."""
    return re.sub(rf"(\.entry {symbol}\([^)]*\))[^{{]*", r"\1\n", ptx, count=1)


def _declared(kernel: CudaKernel, target: str, linker: JitLink) -> str:
    """A fatbin may hold other LTO IR for this target than for the one that was surveyed."""
    if kernel.source or target == kernel.architecture:
        return directives_for(kernel, target)
    functions = functions_in(linker.optimized_ptx([as_input(kernel.lto_ir)], target))
    return functions.get(kernel.symbol, kernel).directives


def _without_unused_variables(ptx: str) -> str:
    """CCCL's headers leave hundreds, and the driver would load each."""
    uses = Counter(re.findall(SYMBOL, ptx))
    return _VARIABLE.sub(lambda variable: variable[0] if uses[variable[2]] > 1 else "", ptx)


def _refuse_state(ptx: str, symbol: str, kernel: CudaKernel) -> None:
    """Each specialization would have a copy of its own, and nothing could fill one."""
    functions = functions_in(ptx)
    is_indirect = ".callprototype" in ptx
    reached = functions.values() if is_indirect else reached_from(functions[symbol], functions)
    addresses, variables = Addresses(reached), _VARIABLE.findall(ptx)
    constants = set(map(demangled, kernel.constants))
    # The address of one may be the value of another.
    held = {
        n
        for _, own, value in variables
        if addresses.is_used(own)
        for n in re.findall(SYMBOL, value)
    }
    for _, name, value in variables:
        if not (addresses.is_used(name) or name in held) or COMPILERS_OWN.match(name):
            continue
        is_table = value and name not in held and addresses.is_only_read(name)
        if not is_table and demangled(name) not in constants:
            raise CompileError(
                f"{kernel.name} uses the variable `{demangled(name)}`, which only a program built "
                "with proteus-cc can hold; make it const, or pass it as an argument"
            )


def _math_options(options: Sequence[str]) -> list[str]:
    """nvJitLink has the last word on these, and by default undoes what NVRTC was told."""
    words = [word.lstrip("-").replace("_", "-") for word in options]
    chosen = {"ftz": 1, "prec-div": 0, "prec-sqrt": 0} if "use-fast-math" in words else {}
    for name, _, value in (word.partition("=") for word in words):
        if name in ("ftz", "prec-div", "prec-sqrt", "fmad"):
            chosen[name.replace("fmad", "fma")] = int(value in ("true", "1"))
    return [f"-{name}={value}" for name, value in chosen.items()]


def _line_options(job: Job, kernel: CudaKernel) -> list[str]:
    is_asked = {"-lineinfo", "--generate-line-info"}.intersection(kernel.options)
    return ["-lineinfo"] if job.code.line_info or is_asked else []


def _specialize(
    job: Job,
    kernel: CudaKernel,
    target: str,
    others: Sequence[LinkInput],
    linker: JitLink,
    effort: str,
) -> tuple[str, str]:
    """The entry point in C++, and the PTX. `others` are LTO IR that the kernel calls."""
    symbol, toolkit, lines = job.code.symbol, find_toolkit(), _line_options(job, kernel)

    def optimized(lto_ir: bytes) -> str:
        options = [*_math_options(kernel.options), *lines, *LEVELS[effort].link_options]
        return linker.optimized_ptx([as_input(lto_ir), *others], target, options)

    if source := kernel.source:
        text = entry_point(job, kernel, call_of(kernel))
        end_stage("prepare", text)
        whole = with_prelude(source, _AS_FUNCTIONS, text)
        try:
            ptx = optimized(translate(toolkit, whole, target, [_QUIET, *lines]).code)
        except CompileError as error:
            if TOO_NEW not in str(error):
                raise
            # The wheels can be upgraded apart. PTX passes between versions where LTO IR does not.
            ptx = translate(toolkit, whole, target, ["-rdc=true"], lto=False).code.decode()
    else:
        module = optimized(kernel.lto_ir)
        if not (function := functions_in(module).get(kernel.symbol)):
            raise CompileError(f"the LTO IR has no {kernel.name} for {target}")
        splice = Splice(function, kernel.name)
        text = entry_point(job, kernel, splice.ending())
        end_stage("prepare", text)
        entry = translate(toolkit, CudaSource(kernel.name, text), target, lto=False).code
        ptx = splice.joined(module, entry.decode(), symbol)
    end_stage("optimize", text)
    return text, _without_directives(_without_unused_variables(ptx), symbol)


def _checked(
    job: Job, kernel: CudaKernel, target: str, linker: JitLink, effort: str
) -> tuple[str, str, str]:
    """As `_specialize`, and the effort that it took. Only fully optimized PTX is sure to show that
    a variable is only read, and to read its parameters in the ways that a splice knows."""
    if kernel.source and effort != HIGH:
        text, ptx = _specialize(job, kernel, target, (), linker, effort)
        with contextlib.suppress(CompileError):
            _refuse_state(ptx, job.code.symbol, kernel)
            return text, ptx, effort
    text, ptx = _specialize(job, kernel, target, (), linker, HIGH)
    _refuse_state(ptx, job.code.symbol, kernel)
    return text, ptx, HIGH


def compile_cuda(job: Job, linker_path: str, libdevice: str) -> Compiled:
    kernel, tuning = job.code.linked[0][0], read_tuning(job.tuning)
    assert isinstance(kernel, CudaKernel)
    target, linker = _target_for(kernel, job.target), linker_at(linker_path, libdevice)
    declared = _declared(kernel, target, linker)
    job = with_true_shape(job, declared)
    text, ptx, effort = _checked(job, kernel, target, linker, tuning.effort)
    cubins: list[LinkInput] = []
    if re.search(r"^\.extern \.(?:func|global|const)", ptx, re.MULTILINE):
        from ..linking.device import complete, lto_partners
        from ..linking.links import Links

        links = Links(kernel.name, kernel.link)
        if others := lto_partners(ptx, links, target):
            text, ptx = _specialize(job, kernel, target, others, linker, effort)
        ptx, cubins = complete(
            ptx, "", links, target, "-fma=0" not in _math_options(kernel.options)
        )
    limits = _REGISTER_LIMIT.findall(" ".join(kernel.options))
    bounds = Bounds(declared, job.shape.block, int(limits[-1]) if limits else 0)
    ptx = with_directives(avoid_errata(_fold_launch(ptx, job.shape)), tuning, bounds)
    end_stage("emit", ptx)
    options = [*LEVELS[tuning.effort].link_options, *_line_options(job, kernel)]
    linked = linker.link(ptx, target, options, cubins)
    end_stage("assemble")
    sizes = linked.registers, linked.spill_bytes, linked.shared_bytes
    compiled = Compiled(linked.cubin, text, ptx, *sizes, stack_bytes=linked.stack_bytes)
    check_tensor_maps(kernel, compiled)
    return replace(compiled, has_loops=has_loop(ptx))


def answer(survey: CudaSurvey, linker_path: str, libdevice: str) -> Compiled:
    return Compiled(pack(find_kernels(survey, linker_at(linker_path, libdevice))), "")
