"""Finds what a kernel still calls once all IR and PTX has joined it. That is in cubins, which
nvJitLink links."""

from collections.abc import Collection, Mapping

from ...core.candidate import Tuning
from ...core.errors import CompileError
from ...core.link_input import CUBIN, PTX, LinkInput
from ...core.native import DEVICE_SERVICES
from ..backends.interface import Backend
from ..backends.nvptx.approximations import hide_operands
from ..backends.nvptx.errata import avoid_errata
from ..code import Code
from ..optimizer import optimize
from .bitcode import requests_in, settle
from .library import Library, rename
from .links import Links
from .units import Request, Unit, find, has_state, undefined


def _refuse_twins(used: Mapping[Unit, Collection[str]]) -> None:
    """nvJitLink crashes on two strong definitions of a name, and picks any of two weak ones."""
    owners: dict[str, Unit] = {}
    every = {name for names in used.values() for name in names}
    for unit, names in used.items():
        own = {*unit.cubin.strong, *(every & unit.defines.keys())} if unit.cubin else names
        for name in sorted(own):
            if (first := owners.setdefault(name, unit)).input != unit.input:
                raise CompileError(
                    f"{first.input.label} and {unit.input.label} are both needed and both define "
                    f"`{name}`, which machine code cannot keep apart; rename one, or give them as "
                    "PTX, LTO IR or source"
                )


class _Search:
    def __init__(self, caller: str, code: Code, backend: Backend) -> None:
        self._caller, self._context, self._backend = caller, code.context, backend
        self.used: dict[Unit, set[str]] = {}
        self.callbacks: dict[str, Request] = {}  # what the cubins call, and no cubin defines

    def symbol_for(self, request: Request) -> str:
        target, wanted = self._backend.target, frozenset([request.symbol])
        if not (found := find(request, target, wanted)):
            raise undefined(request, target, wanted)
        unit, symbol = found
        unit = next((each for each in self.used if each.input == unit.input), unit)
        is_new = unit not in self.used
        self.used.setdefault(unit, set()).add(symbol)
        if not unit.cubin:
            self.callbacks[symbol] = request
            return symbol
        if symbol in unit.cubin.state:
            remedy = "make it __constant__ with a value, give the code as PTX"
            raise has_state(unit.input.label, unit.cubin.state[symbol], remedy)
        for need, types in unit.needs.items() if is_new else ():
            if need not in DEVICE_SERVICES:
                self.symbol_for(Request(unit.input.label, need, request.inputs, types))
        return symbol

    def ptx_of_callbacks(self) -> str:
        """What they call may be in more cubins, which may call back again."""
        backend, count = self._backend, 0
        while count < len(self.callbacks):
            count, library = len(self.callbacks), Library(self.callbacks, backend.target)
            code = library.joined("", library.names.values(), backend, self._context)
            settle(code, self._caller, backend)
            rename(code.ir, {own: symbol for symbol, own in library.names.items()})
            optimize(code, False, Tuning())
            inputs = (each for request in self.callbacks.values() for each in request.inputs)
            for request in requests_in(
                code.view, Links(self._caller, (*inputs,)), backend.target
            ).values():
                self.symbol_for(request)
        backend.finish(code)
        return hide_operands(avoid_errata(backend.machine().emit_assembly(code.llvm)))


def cubins_for(code: Code, links: Links, backend: Backend) -> list[LinkInput]:
    """The inputs to link with the kernel, whose declarations get the names that those have."""
    search = _Search(links.caller, code, backend)
    requests = requests_in(code.view, links, backend.target)
    if names := {name: search.symbol_for(request) for name, request in requests.items()}:
        rename(code.ir, {name: symbol for name, symbol in names.items() if name != symbol})
    more = [LinkInput(PTX, search.ptx_of_callbacks().encode())] if search.callbacks else []
    _refuse_twins(search.used)
    return [*(LinkInput(CUBIN, unit.cubin.data) for unit in search.used if unit.cubin), *more]
