"""A loaded module, and the threads of a launch: their branches, their calls and their waits."""

import itertools
import re
from collections import ChainMap
from typing import NamedTuple

import numpy as np

from .instructions import Frame, lanes, literal
from .memory import KERNEL_PARAMETERS, GlobalSpace, Space, to_generic
from .reading import Statement, read_module

_MOST_STEPS = 2_000_000  # of one call
_ADDRESS = re.compile(r"(?:(0xFF0*)\()?(generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(\d+))?\)?")
_WAITS = ("bar", "barrier", "shfl", "vote", "redux", "match")


class Trap(Exception):
    """A thread ran `trap`, or failed an assertion."""


class _Wait(NamedTuple):
    frame: Frame
    statement: Statement

    @property
    def mask(self):
        """None for a barrier of the block."""
        _, name, words, _, operands = self.statement
        is_of_warp = "warp" in words or not name.startswith("bar")
        return self.frame.get(operands[-1], "b32") if is_of_warp else None


def _source_lane(words, lane, step, bounds):
    """The lane that a shuffle reads, and whether it is in range."""
    step, segment = step & 31, bounds >> 8 & 31
    first, last = lane & segment, lane & segment | bounds & 31 & ~segment
    modes = {"up": lane - step, "down": lane + step, "bfly": lane ^ step}
    source = modes.get(words[1], first | step & ~segment)
    is_inside = source >= last if words[1] == "up" else source <= last
    return source if is_inside else lane, is_inside


def _meet(waits):
    """Completes the barrier or the warp operation at which these threads wait."""
    given = {}
    for number, (frame, (_, name, words, types, operands)) in waits.items():
        if not name.startswith("bar") or "red" in words:
            is_vote = name == "vote" or "red" in words
            source = operands[-1 if "red" in words else 1]
            given[number] = frame.get(source, "pred" if is_vote else types[-1])
    for number, (frame, (_, name, words, types, operands)) in waits.items() if given else ():
        results, values = lanes(operands[0]), list(given.values())
        if name == "shfl":
            step, bounds = (frame.get(each, "b32") for each in operands[2:4])
            lane, is_inside = _source_lane(words, number % 32, step, bounds)
            answers = [given.get(number - number % 32 + lane, 0), is_inside]
        elif name == "match":
            answers = [sum(1 << n % 32 for n, value in given.items() if value == given[number])]
        elif "ballot" in words:
            answers = [sum(value << n % 32 for n, value in given.items())]
        else:
            joins = {"any": any, "or": any, "all": all, "and": all, "min": min, "max": max}
            answers = [(joins | {"add": sum, "popc": sum})[words[-2]](values)]
        for result, answer in zip(results, answers, strict=False):
            frame.set(result, answer, types[-1])


def _run_block(threads):
    waits, ready = {}, list(threads)
    while ready:
        for number in ready:
            waits.pop(number, None)
            if wait := next(threads[number], None):
                waits[number] = wait
        groups = {}
        for number, wait in waits.items():
            groups.setdefault((number // 32, wait.mask), {})[number] = wait
        meetings = [
            group
            for (warp, mask), group in groups.items()
            if mask is not None
            and all(n in group for n in waits if n // 32 == warp and mask >> n % 32 & 1)
        ]
        if not meetings:
            assert all(wait.mask is None for wait in waits.values()), "the block is deadlocked"
        for group in meetings or [waits]:
            _meet(group)
        ready = [number for group in meetings or [waits] for number in group]


class Machine:
    def __init__(self, ptx, arrays=None):
        """If `arrays` are given, no other memory of the host may be touched."""
        self._functions, self._variables = read_module(ptx)
        self._variables += [
            each
            for function in self._functions.values()
            for each in function.variables
            if each.space not in ("local", "param")
        ]
        self._spaces = {"global": GlobalSpace(arrays), "const": Space()}
        self._symbols = {name: ("global", 8 * n + 8) for n, name in enumerate(self._functions)}
        self._place(self._spaces, self._symbols, self._variables, ("global", "const"))
        self.printed = []  # each format, with its arguments
        for each in self._variables:
            if each.space != "shared":
                values = (self._initial(word) % 256**each.element for word in each.values)
                data = b"".join(value.to_bytes(each.element, "little") for value in values)
                self.variable(each.name)[:] = list(data.ljust(each.size, b"\0"))

    @staticmethod
    def _place(spaces, symbols, variables, kinds):
        for each in (each for each in variables if each.space in kinds and each.size):
            space = spaces["local" if each.space == "param" else each.space]
            symbols[each.name] = each.space, space.place(each.size, each.alignment)

    def _initial(self, word):
        if not (found := _ADDRESS.fullmatch(word)):
            return literal(word)
        mask, is_generic, name, offset = found.groups()
        address = to_generic(*self._symbols[name]) if is_generic else self._symbols[name][1]
        return address + int(offset or 0) >> 4 * (len(mask or "0xFF") - 4)

    def variable(self, name):
        """Its bytes, which may be written."""
        size = next(each.size for each in self._variables if each.name == name)
        return self._spaces[self._symbols[name][0]].bytes_at(self._symbols[name][1], size)

    def _of_the_driver(self, frame, name, values):
        def number(address, size):
            return int.from_bytes(frame.bytes_at("", address, size, size).tobytes(), "little")

        def text(address):
            return bytes(iter((number(address + n, 1) for n in itertools.count()).__next__, 0))

        if name == "__assertfail":
            raise Trap(text(values[0]).decode())
        if name == "malloc":
            return self._spaces["global"].place(values[0], 16)
        if name == "vprintf":
            form, at, shown = text(values[0]), values[1], []
            for kind in re.findall(rb"%[-\d.]*(l*\w)", form):
                at += -at % (size := 4 if kind in b"cdiux" else 8)
                shown.append(text(number(at, 8)) if kind == b"s" else number(at, size))
                at += size
            self.printed.append((form.decode(), *shown))
            return len(shown)
        assert name == "free", f"{name} is not defined"
        return 0

    def _call(self, frame, operands, sizes, special):
        def passed(name, size=None):
            return frame.bytes_at(*frame.symbols[name], size or sizes[name])

        results = lanes(operands[0]) if operands[0][0] == "(" else []
        name, *rest = operands[bool(results) :]
        arguments = lanes(rest[0]) if rest and rest[0][0] == "(" else []
        if name[0] == "%":
            name = list(self._functions)[frame.get(name) // 8 - 1]
        if not (callee := self._functions.get(name)):
            values = [int.from_bytes(passed(each).tobytes(), "little") for each in arguments]
            answer = self._of_the_driver(frame, name, values)
            for place in map(passed, results):
                place[:] = list(answer.to_bytes(len(place), "little"))
            return
        symbols = frame.symbols.parents.new_child()
        self._place(frame.spaces, symbols, [*callee.results, *callee.parameters], ["param"])
        for theirs, ours in zip(callee.parameters, arguments, strict=True):
            frame.bytes_at(*symbols[theirs.name], theirs.size)[:] = passed(ours, theirs.size)
        yield from self._run(callee, Frame(frame.spaces, symbols, special), special)
        for theirs, ours in zip(callee.results, results, strict=False):
            passed(ours, theirs.size)[:] = frame.bytes_at(*symbols[theirs.name], theirs.size)

    def _run(self, function, frame, special):
        self._place(frame.spaces, frame.symbols, function.variables, ("local", "param"))
        at, sizes = 0, {each.name: each.size for each in function.variables}
        for _ in range(_MOST_STEPS):
            if at == len(function.statements):
                return
            guard, name, words, types, operands = statement = function.statements[at]
            at += 1
            if guard and not frame.get(guard, "pred"):
                continue
            if name == "ret":
                return
            if name == "bra":
                at = function.labels[operands[0]]
            elif name == "brx":
                at = function.labels[function.labels[operands[1]][frame.get(operands[0], "u32")]]
            elif name == "call":
                yield from self._call(frame, operands, sizes, special)
            elif name == "exit":
                yield None  # it is never resumed
            elif name == "trap":
                raise Trap("trap")
            elif name in _WAITS:
                yield _Wait(frame, statement)
            else:
                try:
                    frame.run(name, words, types, operands)
                except Exception as error:
                    error.add_note(f"in {'.'.join([name, *words])} {', '.join(operands)}")
                    raise
        raise AssertionError("a thread does not end")

    def _pass(self, kernel, parameters):
        space, symbols, offset = Space(), {}, 0
        for each in kernel.parameters:
            offset += -offset % each.alignment
            data = np.frombuffer(parameters, np.uint8, each.size, offset)
            symbols[each.name] = "param", space.add(KERNEL_PARAMETERS + offset, data)
            offset += each.size
        assert offset == len(parameters)
        return space, symbols

    @np.errstate(all="ignore")
    def launch(self, name, grid, block, parameters, shared_bytes=48 << 10):
        """None names the first kernel."""
        kernels = {name: each for name, each in self._functions.items() if each.is_kernel}
        kernel = kernels[name or next(iter(kernels))]
        passed, own = self._pass(kernel, parameters)
        for index in itertools.product(*map(range, grid[::-1])):
            spaces = self._spaces | {"param": passed, "shared": Space()}
            symbols = self._symbols | own
            self._place(spaces, symbols, self._variables, ["shared"])
            if dynamic := [v for v in self._variables if v.space == "shared" and not v.size]:
                start = spaces["shared"].place(shared_bytes, max(v.alignment for v in dynamic))
                symbols |= {each.name: ("shared", start) for each in dynamic}
            threads = {}
            for number, place in enumerate(itertools.product(*map(range, block[::-1]))):
                sizes = {"ctaid": index[::-1], "tid": place[::-1], "nctaid": grid, "ntid": block}
                special = {f"%{r}.{a}": v[n] for r, v in sizes.items() for n, a in enumerate("xyz")}
                lane = number % 32
                special |= {"%laneid": lane, "%lanemask_lt": (1 << lane) - 1, "WARP_SZ": 32}
                frame = Frame(spaces | {"local": Space()}, ChainMap({}, symbols), special)
                threads[number] = self._run(kernel, frame, special)
            _run_block(threads)
