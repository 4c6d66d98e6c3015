"""What a kernel does for one point of a loop, as far as its signature decides."""

import os
from collections.abc import Sequence
from typing import Any

from .. import _runtime
from ..api.decorators import Kernel
from ..compiler.analysis.body_accesses import OpaqueError, Pointer, Walk
from ..compiler.analysis.intervals import whole
from ..compiler.analysis.linear_forms import Atom, Atoms, Bounds, Form
from ..compiler.targets import CPU
from ..core import abi
from ..core.errors import LaunchError
from ..dispatch.recipe import Recipe, leaves_of
from ..frontend.model import types
from ..frontend.source.reads import watches_data
from ..ir import parse_module
from ..tracing.probe import Probe
from .footprints import POSITIONS, Footprint, Region, indices_of

# As in runtime/python/snapshot.c.
_IS_DATA, _DECIDES_ADDRESSES, _IS_TABLE = range(3)


class Effects:
    """Of `kernel(point, value, *more)`, where `point` is a tuple of ints and `value` a snapshot.

    It raises what a launch would, but compiles nothing.
    """

    def __init__(self, kernel: Kernel, point: tuple[int, ...], value: Any, *more: Any) -> None:
        probe = Probe(kernel, kernel[1, 1], (point, value, *more))
        plan = probe.plan(None)
        self._kernel, self._plan, self._recipe = kernel, plan, plan.recipe
        recipe: Recipe = plan.recipe
        position, own, *_ = recipe.arguments
        if [leaf.type for leaf in position.leaves] != [types.INT] * len(point) or not (
            isinstance(value, _runtime.Snapshot) and len(point) <= len(POSITIONS)
        ):
            raise LaunchError(f"Effects takes a tuple of ints and a snapshot, not {point, value}")
        self._point, self._leaves = point, own.leaves
        self._arrays = {leaf.array: leaf for leaf in own.leaves if leaf.array is not None}
        self._body = parse_module(recipe.program.code.ir).function(abi.BODY)
        self.has_guards = bool(recipe.program.guards)
        self._deciding: set[int] = set()  # words
        self.size = 0  # in instructions
        self.obstacle = self._find_obstacle()
        roles = bytearray(max((leaf.words.stop for leaf in own.leaves), default=own.word))
        for word in self._deciding:
            roles[word] = _DECIDES_ADDRESSES
        self.tables = [n for n, leaf in self._arrays.items() if leaf in recipe.folding.tables]
        for number in self.tables:
            roles[self._arrays[number].word] = _IS_TABLE
        self.roles = bytes(roles[own.word :])

    def is_current(self) -> bool:
        """Whether the functions and constants that it read are unchanged."""
        return self._plan.guards_hold()

    def _walk(self, numbers: dict[int, Form], bounds: Bounds) -> Walk:
        """`numbers` has integers by their words. Nothing is known of the others."""
        assert self._body
        pointers = {leaf.word: number for number, leaf in self._arrays.items()}
        arguments: list[object] = [Pointer()]
        for parameter in self._recipe.program.code.parameters:
            word = parameter.offset // 8
            if parameter.type == "ptr":
                is_own = word in pointers
                arguments.append(
                    Pointer(frozenset([pointers[word]]), Form()) if is_own else Pointer()
                )
            elif parameter.type[0] == "i":
                arguments.append(numbers.get(word) or Form.of(self._atom(word)))
            else:
                arguments.append(None)
        walk = Walk(bounds, self._arrays)
        walk.run(self._body, arguments)
        return walk

    def _bits(self, word: int) -> int:
        parameters = self._recipe.program.code.parameters
        return next(int(each.type[1:]) for each in parameters if each.offset == 8 * word)

    def _atom(self, word: int) -> Atom:
        """Its number is negative, and tells the word."""
        return Atom(~word, whole(bits) if (bits := self._bits(word)) > 1 else (0, 1))

    def _find_obstacle(self) -> str:
        recipe: Recipe = self._recipe
        program = recipe.program
        if program.reads or program.code.blockwise:
            return "depends on its thread or its block"
        if program.wants_pins:
            return "sizes an array by a folded value"
        for _, _, name, _ in filter(watches_data, program.guards):
            name = getattr(name, "name", name)
            which = "a constant" if name in (None, "cell_contents") else f"the constant `{name}`"
            return f"reads {which}, which could change before it runs"
        try:
            walk = self._walk({}, Bounds(Atoms()))
        except OpaqueError as error:
            return str(error)
        self.size = walk.steps
        # Any other failure on a GPU ends the use of that GPU, so no result can be seen after it.
        if walk.failures and (recipe.target == CPU or program.code.logs):
            place = program.sites[walk.failures[0]].place
            return f"may fail, at line {place.node.lineno} of {os.path.basename(place.file)}"
        sources = {~atom.number for atom in walk.sources(each.offset for each in walk.touches)}
        marked = leaves_of(p for a in recipe.arguments for p in a.walk() if p.is_marked)
        for leaf in self._leaves:
            if leaf.array is not None:
                self._deciding.update(leaf.words[1:])
            elif leaf.word in sources or (leaf in marked and leaf.type.parts[0][0] == "i"):
                self._deciding.add(leaf.word)
        return ""

    def footprint(self, ranges: Sequence[range], value: Any, *more: Any) -> Footprint:
        """Of a loop over all points of the ranges, for arguments with the same signatures."""
        if self.obstacle:
            raise LaunchError(f"{self._kernel.__name__} has no footprint: it {self.obstacle}")
        call = Probe(self._kernel, self._kernel[1, 1], (self._point, value, *more)).call
        if len(call.words) != len(self._recipe.call.words) or len(ranges) != len(self._point):
            raise LaunchError("a footprint takes arguments like those that its Effects were given")
        bounds = Bounds(Atoms())
        numbers = dict(enumerate(indices_of(ranges, bounds)))
        for word in self._deciding:
            low = call.words[8 * word : 8 * word + max(self._bits(word) // 8, 1)]
            numbers[word] = Form((), int.from_bytes(low, "little", signed=True))
        regions = {}
        for number, leaf in self._arrays.items():
            assert isinstance(leaf.type, types.Array)
            address, *sizes = call.integers(leaf.word, 1 + 2 * leaf.type.ndim)
            name = leaf.path.partition(".")[2] or leaf.path
            regions[number] = Region.of(name, address, sizes, leaf.type.itemsize)
        written = self._recipe.program.written
        touches = [
            (regions[array], offset, size, writes and array in written)
            for array, offset, size, writes in self._walk(numbers, bounds).touches
        ]
        # A launch reads the whole of a table, whatever the kernel does with it.
        touches += ((regions[number], None, 1, False) for number in self.tables)
        return Footprint(ranges, bounds, touches)
