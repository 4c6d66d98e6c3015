"""Assembles the pinned kernel, and changes its choices until they are those of the user's code."""

from collections import Counter
from dataclasses import replace

from ....core.errors import CompileError
from ....core.native import DEVICE_SERVICES, MachineCode
from ....ptx import Function, Location, Module
from ....ptx.reference import Cubin
from ...backends.nvptx.approximations import with_zero
from ...backends.nvptx.envelope import HEADER_END
from ...backends.nvptx.jitlink import JitLink
from .comparison import compare
from .dataflow import Dataflow, dataflow_of
from .freedom import Freedom, Site
from .lines import lines_in
from .pinning import NO_SITE, pinned
from .sass import disassemble

_MOST_ROUNDS = 6
_NO_UNROLLING = '\n.pragma "nounroll";'
UNSURE = "its rounding cannot be made sure"


def alone(module: Module, functions: dict[str, Function]) -> Module:
    """With a definition of whatever another file has, so that it links."""
    for name, each in functions.items():
        if not each.is_defined and name not in DEVICE_SERVICES and name not in module.aliases:
            each = replace(each, linkage="", directives=".noinline", source="ret;", _body=None)
        functions[name] = each
    variables = {
        name: replace(each, linkage="", dimensions=tuple(size or 1 for size in each.dimensions))
        if each.linkage == "extern" and each.space != "shared"
        else each
        for name, each in module.variables.items()
    }
    whole = replace(module, functions=functions, variables=variables, files={1: '"pinned"'})
    return with_zero(whole)


class _Validation:
    def __init__(self, module: Module, freedoms: list[Freedom], target: str) -> None:
        self._module, self._target = module, target
        self.is_rolled = False  # the assembler is kept from unrolling loops
        self._first_lines: dict[Freedom, int] = {}
        line = NO_SITE + 1
        for freedom in freedoms:
            self._first_lines[freedom] = line
            line += len(freedom.function.body)
        self._sites = {
            first + at: (freedom.definitions.instructions[at].opcode, site)
            for freedom, first in self._first_lines.items()
            for at, site in freedom.sites.items()
        }

    def assemble(self, linker: JitLink, options: list[str]) -> tuple[MachineCode, bytes]:
        functions = dict(self._module.functions)
        for freedom, first in self._first_lines.items():
            function = pinned(freedom, first)
            functions[function.name] = function.with_body([Location(1, NO_SITE), *function.body])
        whole = alone(self._module, functions)
        text = str(whole).replace(HEADER_END, HEADER_END + _NO_UNROLLING * self.is_rolled, 1)
        cubin = linker.link(text, self._target, ["-lineinfo", *options]).cubin
        code = Cubin(cubin).machine_code(whole)
        assert code
        return code, cubin

    def repair_fusions(self, ours: Dataflow, theirs: Dataflow) -> tuple[bool, str]:
        """Whether a choice was changed, and what else differs."""
        two_ways = {line for line, (_, site) in self._sites.items() if len(site.origins) > 1}
        found = compare(ours.steps, theirs.steps, two_ways)
        wrong = found.wrong.keys() & self._sites.keys()
        for line in wrong:
            _choose_another(self._sites[line][1], found.wrong[line])
        differs = found.wrong or found.doubts
        return bool(wrong), "fuses products in a way that PTX cannot state" if differs else ""

    def repair_approximations(self, ours: Dataflow, theirs: Dataflow) -> tuple[bool, str]:
        run, is_changed = {line for _, line in ours.approximations}, False
        is_any = any(each.inversions or each.evaluated for each in self._first_lines)
        for freedom, first in self._first_lines.items():
            for at, is_evaluated in freedom.evaluated.items():
                if is_evaluated and first + at in run:
                    freedom.evaluated[at], is_changed = False, True
        own, other = (
            Counter(kind for kind, _ in each.approximations.elements()) for each in (ours, theirs)
        )
        for opcode, site in self._sites.values():
            if opcode == "rcp" and site.chosen and own["RCP"] < other["RCP"] and not is_changed:
                site.chosen, is_changed = None, True
        differs = is_any and (own != other or not ours.constants <= theirs.constants)
        return (
            is_changed,
            "computes approximate functions in a way of its own" * differs,
        )


def _choose_another(site: Site, is_fused: bool) -> None:
    following = site.origins.index(site.chosen) + 1 if site.chosen else 0
    site.chosen = site.origins[following % len(site.origins)] if is_fused else None


def match_reference(
    module: Module,
    freedoms: list[Freedom],
    reference: MachineCode,
    target: str,
    linker: JitLink,
    options: list[str],
) -> None:
    """It changes the choices in `freedoms`, or raises CompileError."""
    validation = _Validation(module, freedoms, target)
    theirs = None
    for _ in range(_MOST_ROUNDS):
        code, cubin = validation.assemble(linker, options)
        # Equal code does not tell whether an approximation was computed by the assembler or runs.
        if code == reference and not any(any(each.evaluated.values()) for each in freedoms):
            return
        programs = disassemble([code] if theirs else [code, reference], target)
        ours = dataflow_of(programs[0], lines_in(cubin))
        theirs = theirs or dataflow_of(programs[1], {})
        is_changed, difference = validation.repair_approximations(ours, theirs)
        if not is_changed:
            is_changed, other = validation.repair_fusions(ours, theirs)
            difference = other or difference
        if not is_changed and not difference:
            return
        if not is_changed and validation.is_rolled:
            break
        # Fused in advance, a loop is shorter, and so may have been unrolled further than theirs.
        validation.is_rolled |= not is_changed
    raise CompileError(
        f"{UNSURE}: the assembler that built it {difference or 'made other choices than ours'}"
    )
