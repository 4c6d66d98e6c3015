"""Completes a kernel's PTX with the functions that it still calls.

Whatever can be had as PTX joins the kernel's module, where the assembler needs no calling
convention for it. Only cubins are left for nvJitLink to link.
"""

import re
from collections.abc import Collection, Mapping, Sequence

from ...core.errors import CompileError
from ...core.link_input import CUBIN, CUDA, LLVM_IR, LTO_IR, PTX, LinkInput
from ...ir import parse_module
from ..backends.nvptx.envelope import HEADER_END
from ..cuda.ptx import COMPILERS_OWN, Addresses, functions_in
from ..passes.linkage import DEVICE_SERVICES
from . import ptx
from .bitcode import as_ptx, requests_in
from .links import Links
from .units import Request, Unit, find, has_state, of_ptx, source_of, undefined

_DECLARATION = re.compile(r"^\.extern\s+\.(?:func|global|const)\b[^;]*;\n?", re.MULTILINE)
_TEXTUAL_OPTIONS = ("-D", "-U", "-std", "--std", "--pre-include")

# A name as one module uses it. None is the kernel's module.
_Use = tuple[Unit | None, str]


class _Resolution:
    """The definition of each name that the kernel leaves open, and that those in turn do."""

    def __init__(self, requests: Mapping[str, Request], target: str) -> None:
        self._target = target
        self._wanted = frozenset(request.symbol for request in requests.values())
        # LTO IR yields only what it is asked for, so each new name means another round.
        while (wanted := self._search(requests)) != self._wanted:
            self._wanted = wanted

    def _search(self, requests: Mapping[str, Request]) -> frozenset[str]:
        self.units: dict[LinkInput, Unit] = {}
        self._definitions: dict[_Use, tuple[Unit, str]] = {}
        self._requests: dict[_Use, Request] = {}
        waiting: list[tuple[_Use, Request]] = [
            ((None, name), request) for name, request in requests.items()
        ]
        for use, request in waiting:
            self._requests[use] = request
            if not (found := find(request, self._target, self._wanted)):
                continue
            unit, name = found
            if unit.input not in self.units:
                if unit.form == LLVM_IR:
                    unit = of_ptx(unit.input, as_ptx(unit, self._target))
                self.units[unit.input] = unit
                waiting += [
                    ((unit, need), Request(unit.input.label, need, request.inputs, types))
                    for need, types in unit.needs.items()
                    if need not in DEVICE_SERVICES
                ]
            self._definitions[use] = self.units[unit.input], name
        return self._wanted | {request.symbol for _, request in waiting}

    def definition(self, unit: Unit | None, name: str) -> tuple[Unit, str]:
        if (unit, name) not in self._definitions:
            raise undefined(self._requests[unit, name], self._target, self._wanted)
        return self._definitions[unit, name]


def _refuse_state(unit: Unit, names: Collection[str], items: Mapping[str, ptx.Item]) -> None:
    """`names` are what the kernel reaches of it."""
    addresses = Addresses(f for name, f in functions_in(unit.text).items() if name in names)
    variables = (items[name] for name in names if name in items and items[name].is_variable)
    held = {used for variable in variables for used in variable.uses[1:]}
    for name in names:
        if unit.cubin and name in unit.cubin.state:
            remedy = "make it __constant__ with a value, give the code as PTX"
            raise has_state(unit.input.label, unit.cubin.state[name], remedy)
        item = items.get(name)
        if not item or not item.is_variable or COMPILERS_OWN.match(name):
            continue
        is_written = item.declaration.startswith(".global") and addresses.may_be_written(
            name, name in held
        )
        if item.is_unset or is_written:
            raise has_state(unit.input.label, name)


def _refuse_twins(shared: Mapping[Unit, Collection[str]], used: Collection[str]) -> None:
    """nvJitLink crashes on two strong definitions of a name, and picks any of two weak ones."""
    owners: dict[str, Unit] = {}
    for unit, names in shared.items():
        own = {*unit.cubin.strong, *(n for n in used if n in unit.defines)} if unit.cubin else names
        for name in sorted(own):
            if (first := owners.setdefault(name, unit)) is not unit:
                raise CompileError(
                    f"{first.input.label} and {unit.input.label} are both needed and both define "
                    f"`{name}`, which machine code cannot keep apart; rename one, or give them as "
                    "PTX, LTO IR or source"
                )


class _Merger:
    def __init__(self, resolution: _Resolution, names: Sequence[str]) -> None:
        self._resolution, units = resolution, list(resolution.units.values())
        self._numbers = {unit: number for number, unit in enumerate(units)}
        self._items = {unit: ptx.read_items(unit.text) for unit in units if unit.form == PTX}
        self._reached: dict[Unit, dict[str, None]] = {unit: {} for unit in units}
        self._exported: dict[Unit, set[str]] = {unit: set() for unit in units}
        self.cubins = [LinkInput(CUBIN, unit.cubin.data) for unit in units if unit.cubin]
        needed = [
            resolution.definition(unit, name)
            for unit in units
            for name in unit.needs
            if unit.cubin and name not in DEVICE_SERVICES
        ]
        for unit, name in needed:
            self._exported[unit].add(name)
        self._reach([*(resolution.definition(None, name) for name in names), *needed])
        for unit, reached in self._reached.items():
            _refuse_state(unit, reached, self._items.get(unit, {}))
        in_cubins = [name for unit in units if unit.cubin for name in self._reached[unit]]
        _refuse_twins(self._exported, in_cubins)

    def _reach(self, waiting: list[tuple[Unit, str]]) -> None:
        while waiting:
            unit, name = waiting.pop()
            if name in self._reached[unit]:
                continue
            self._reached[unit][name] = None
            if not (items := self._items.get(unit)):
                continue
            if items[name].is_defined:
                waiting += [(unit, used) for used in items[name].uses if used in items]
            elif name not in DEVICE_SERVICES:
                waiting.append(self._resolution.definition(unit, name))

    def name_for(self, unit: Unit | None, name: str) -> str:
        """Definitions get names of their own, since any two modules may have used the same."""
        if unit is None or not self._items[unit][name].is_defined:
            if name in DEVICE_SERVICES:
                return name
            unit, name = self._resolution.definition(unit, name)
        is_known_outside = unit.form == CUBIN or name in self._exported[unit]
        return name if is_known_outside else f"{name}${self._numbers[unit]}"

    def is_outside(self, unit: Unit | None, name: str) -> bool:
        return name in DEVICE_SERVICES or self._resolution.definition(unit, name)[0].form == CUBIN

    def pieces(self, outside: dict[str, str]) -> list[str]:
        """In an order that declares each name before its use. Adds to `outside`."""
        functions, variables, bodies = list[str](), list[str](), list[str]()
        for unit, items in self._items.items():
            names = {n: self.name_for(unit, n) for n in items if n in self._reached[unit]}
            for name, item in ((name, items[name]) for name in names):
                declaration = ptx.renamed(item.declaration, names)
                linkage = ".visible " if name in self._exported[unit] else ""
                if item.is_defined:
                    (functions if item.body else variables).append(linkage + declaration)
                    bodies += [linkage + ptx.renamed(item.body, names)] if item.body else []
                elif self.is_outside(unit, name):
                    outside.setdefault(names[name], f".extern {declaration}")
        bodies.sort(key=lambda body: body.startswith(".alias"))
        return [*outside.values(), *functions, *variables, *bodies]


def _open_names(kernel: str) -> dict[str, ptx.Item]:
    return ptx.read_items("".join(_DECLARATION.findall(kernel)))


def _requests(kernel: str, ir: str, links: Links) -> dict[str, Request]:
    from_ir = requests_in(parse_module(ir), links)
    return {
        name: from_ir.get(name) or Request(links.caller, name, links.inputs, item.signature)
        for name, item in _open_names(kernel).items()
        if name not in DEVICE_SERVICES
    }


def complete(
    kernel: str, ir: str, links: Links, target: str, fastmath: bool
) -> tuple[str, list[LinkInput]]:
    """The whole PTX, and the cubins that it needs. `ir` is what `kernel` was made of, if known."""
    if not (requests := _requests(kernel, ir, links)):
        return kernel, []
    resolution = _Resolution(requests, target)
    merger, declared = _Merger(resolution, list(requests)), _open_names(kernel)
    names = {name: merger.name_for(None, name) for name in declared}
    outside = {
        names[name]: f".extern {ptx.renamed(item.declaration, names)}"
        for name, item in declared.items()
        if merger.is_outside(None, name)
    }
    added = "\n".join(merger.pieces(outside))
    header, _, rest = kernel.partition(f"{HEADER_END}\n")
    version = max(map(ptx.version_of, [header, *(u.text for u in resolution.units.values())]))
    parts = [
        re.sub(r"\.version \S+", ".version {}.{}".format(*version), header) + f"{HEADER_END}\n",
        added if fastmath else ptx.with_roundings_fixed(added),
        ptx.renamed(_DECLARATION.sub("", rest), names),
    ]
    return "\n".join(parts), merger.cubins


def _can_join(given: LinkInput) -> bool:
    """LTO IR does not record --fmad and its kin, which would be lost."""
    is_plain = all(option.startswith(_TEXTUAL_OPTIONS) for option in given.options)
    return given.kind in (CUDA, LTO_IR) and is_plain


def lto_partners(kernel: str, links: Links, target: str) -> list[LinkInput]:
    """For a kernel that is LTO IR, and alone gives this PTX: the inputs to optimize with it, as LTO
    IR. There are none unless all that it needs can be had so. `complete` sees to the rest."""
    from ..cuda.nvrtc import translate
    from ..cuda.toolkit import find_toolkit

    units = _Resolution(_requests(kernel, "", links), target).units
    symbols = [symbol for unit in units.values() for symbol in unit.defines]
    if not all(map(_can_join, units)) or len({*symbols}) < len(symbols):
        return []
    return [
        each
        if each.kind == LTO_IR
        else LinkInput(LTO_IR, translate(find_toolkit(), source_of(each), target).code)
        for each in units
    ]
