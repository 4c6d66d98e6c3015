"""Lifts one function: its parameters, its branches and its calls."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence

from .... import ptx
from ....ptx import Directive, Group, Instruction, Label, Location, Statement, Variable
from ....ptx.semantics import Effect, effect_of, inputs_of, results_of
from .assembly import after, call_assembly
from .frames import split_frame
from .hints import Hints
from .instructions import Lifter
from .pointers import Pointers, closure, with_sums_for_ors
from .signatures import is_aggregate, parameter_type, parameter_types, result_type, type_in_memory
from .spaces import GENERIC, Spaces
from .writer import Unsupported, Value, Writer, bits_in

_ROLLED = '"nounroll"'
# The second is what the first waits for, which writes its registers while other code runs.
_AWAITED = {("wgmma", "wait_group"): "mma_async", ("tcgen05", "wait::ld"): "ld"}


def _varying(code: Sequence[Instruction], out: Writer) -> set[str]:
    """The registers that owe something to more than constants and the addresses of variables."""
    flows, seeds = defaultdict[str, list[str]](list), set[str]()
    for each in code:
        results = results_of(each)
        for name in (*inputs_of(each), each.guard):
            flows[name] += results
            if name.startswith("%") and not out.is_register(name):
                seeds.add(name)
        seeds.update(results if effect_of(each) is not Effect.NONE else ())
    return closure(seeds, flows)


def _rolled_labels(body: Sequence[Statement]) -> set[str]:
    found, label = set(), ""
    for each in body:
        if isinstance(each, Label):
            label = each.name
        elif isinstance(each, Directive) and (each.name, each.text) == ("pragma", _ROLLED):
            found.add(label)
    return found


class FunctionLifter:
    """`symbols` has the module's functions and variables, and the function's shared ones."""

    def __init__(
        self,
        function: ptx.Function,
        module: ptx.Module,
        symbols: Mapping[str, Value],
        spaces: Spaces,
        hints: Hints,
    ) -> None:
        self._function, self._module, self._hints = function, module, hints
        self._body = body = with_sums_for_ors(split_frame(function.body))
        self._code = code = [each for each in body if isinstance(each, Instruction)]
        own = [*function.results, *function.parameters]
        own += [each for each in body if isinstance(each, Variable)]
        self._own = {each.name: each for each in own if each.space in ("local", "param")}
        self._symbols = ChainMap({n: Value("ptr", f'%"m{n}"') for n in self._own}, symbols)  # type: ignore[arg-type]
        declared = ptx.Declared(own)

        def space_of(name: str) -> int | None:
            found = declared.get(name) or module.variables.get(name)
            return spaces.numbers.get(found.space) if found else None

        def bits_of(name: str) -> int:
            found = declared.get(name)
            return ptx.bits_of(found.type) if found and found.space == "reg" else 0

        self._pointers = Pointers(code, spaces, space_of, bits_of)
        self._out = Writer(declared, self._symbols, self._pointers.spaces)
        self._lifter = Lifter(self._out, spaces, self._pointers)
        self._tables = {each.label: each for each in body if isinstance(each, Directive)}
        self._labels = {each.name for each in body if isinstance(each, Label)}
        self._passed: set[str] = set()  # the labels above the instruction in hand
        self._loops: dict[str, str] = {}
        self._rolled = _rolled_labels(body)
        self._varying = _varying(code, self._out) if self._rolled else set()

    def _pointer_parameters(self) -> set[str]:
        loads = (each for each in self._code if each.opcode == "ld" and len(each.operands) == 2)
        return {
            getattr(each.operands[1], "base", "")
            for each in loads
            if self._pointers.spaces.get(str(each.operands[0])) == GENERIC
        }

    def _enter(self) -> list[str]:
        """Returns the parameters. Each one that is no struct is copied to a variable, as is each
        argument of a call, and LLVM removes the copies."""
        function, out = self._function, self._out
        if function.is_kernel:
            pointers = self._pointer_parameters()
            types = [parameter_type(each, each.name in pointers) for each in function.parameters]
        else:
            types = parameter_types(function.name, function.parameters)
        by_value = {each.name for each in function.parameters if is_aggregate(each)}
        for name, each in self._own.items():
            if name not in by_value:
                out.do(f'%"m{name}" = alloca {type_in_memory(each)}, align {each.alignment}')
        spelled = []
        for each, type_ in zip(function.parameters, types, strict=True):
            if each.name in by_value:
                unchanged = ' readonly "nvvm.grid_constant"' * function.is_kernel
                spelled.append(f'{type_}{unchanged} %"m{each.name}"')
            else:
                spelled.append(f'{type_} %"p{each.name}"')
                self._put(each.name, Value(type_, f'%"p{each.name}"'))
        return spelled

    def _put(self, name: ptx.Operand, value: Value) -> None:
        if variable := self._own.get(str(name)):
            self._out.do(f'store {value}, ptr %"m{name}", align {variable.alignment}')
        else:
            self._out.write(name, value)

    def _get(self, name: ptx.Operand, type_: str) -> Value:
        if not (variable := self._own.get(str(name))):
            return self._out.read(name, type_)
        if "byval" in type_:
            return Value(type_, f'%"m{name}"')
        load = f'load {type_}, ptr %"m{name}", align {variable.alignment}'
        return self._out.compute(type_, load)

    def _described(self, operand: ptx.Operand) -> Variable:
        """As a parameter, for a call through a pointer."""
        if variable := self._own.get(str(operand)):
            return variable
        return Variable("", "param", f"b{bits_in(self._out.held_by(str(operand)).type)}")

    def _call(self, each: Instruction) -> None:
        out, operands = self._out, list(each.operands)
        results = first.items if isinstance(first := operands[0], Group) else ()
        callee, *rest = operands[isinstance(first, Group) :]
        arguments = rest[0].items if rest and isinstance(rest[0], Group) else ()
        name = self._module.aliases.get(str(callee), str(callee))
        if known := self._module.functions.get(name):
            given, returned = known.parameters, known.results
        else:
            given, returned = (tuple(map(self._described, x)) for x in (arguments, results))
        if len(given) != len(arguments) or len(results) > len(returned):
            raise Unsupported(f"a call that does not fit {name}")
        types, result = parameter_types(name, given), result_type(name, returned)
        values = ", ".join(map(str, map(self._get, arguments, types)))
        call = f"call {result} {out.read(callee, 'ptr').text}({values}) convergent nounwind"
        if results:
            self._put(results[0], out.compute(result, call))
        else:
            out.do(call)

    def _target(self, name: ptx.Operand) -> str:
        if name not in self._labels:
            raise Unsupported(f"a branch to {name}")
        return f'label %"l{name}"'

    def _loop(self, label: str, guard: str) -> str:
        if label not in self._passed:
            return ""
        if label not in self._loops:
            is_fixed = bool(guard) and guard not in self._varying
            self._loops[label] = self._hints.loop(label in self._rolled, is_fixed)
        return f", !llvm.loop {self._loops[label]}"

    def _end(self, terminator: str) -> None:
        self._out.end_block(terminator, self._out.new_name())

    def _return(self) -> None:
        results = self._function.results
        type_ = result_type(self._function.name, results)
        self._end(f"ret {self._get(results[0].name, type_) if results else type_}")

    def _switch(self, index: ptx.Operand, table: ptx.Operand) -> None:
        if str(table) not in self._tables:
            raise Unsupported(f"a branch through {table}")
        labels = self._tables[str(table)].text.split(",")
        *cases, last = (self._target(label.strip()) for label in labels)
        listed = " ".join(f"i32 {number}, {target}" for number, target in enumerate(cases))
        self._end(f"switch {self._out.read(index, 'i32')}, {last} [{listed}]")

    def _wait(self, each: Instruction, awaited: str) -> None:
        """The source's own fences around these registers leave no trace in PTX."""
        out, copies, written = self._out, defaultdict[str, list[str]](list), set[str]()
        for other in self._code:
            if other.opcode == each.opcode and awaited in other.modifiers:
                written.update(results_of(other))
            for name in inputs_of(other) if other.opcode == "mov" else ():
                copies[name] += results_of(other)
        (token,) = call_assembly(out, f"{each} mov.b32 $0, 0;", Effect.ANY, ["i32"], [])
        for name in sorted(closure(written, copies)):
            after(out, token, name)

    def _run(self, each: Instruction) -> None:
        match each.opcode, each.operands:
            case "bra", (str(label),):
                self._end(f"br {self._target(label)}{self._loop(label, '')}")
            case "brx", (index, table):
                self._switch(index, table)
            case "ret", ():
                self._return()
            case "exit", () if self._function.is_kernel:
                self._return()
            case "call", (_, *_):
                self._call(each)
            case "bra" | "brx" | "ret" | "call" | "alloca" | "stacksave" | "stackrestore", _:
                raise Unsupported(f"this form of {each.opcode}")
            case opcode, _ if awaited := _AWAITED.get((opcode, "".join(each.modifiers[:1]))):
                self._wait(each, awaited)
            case _:
                self._lifter.lift(each)

    def _guarded(self, each: Instruction) -> None:
        out, following = self._out, self._out.new_name()
        is_branch = each.opcode == "bra" and len(each.operands) == 1
        body = following if is_branch else out.new_name()
        taken = self._target(each.operands[0]) if is_branch else f'label %"{body}"'
        targets = [taken, f'label %"{following}"'][:: -1 if each.is_negated else 1]
        loop = self._loop(str(each.operands[0]), each.guard) if is_branch else ""
        out.end_block(f"br {out.read(each.guard, 'i1')}, {', '.join(targets)}{loop}", body)
        if not is_branch:
            self._run(each._replace(guard="", is_negated=False))
            out.end_block(f'br label %"{following}"', following)

    def text(self, symbol: str, linkage: str) -> str:
        function, out = self._function, self._out
        parameters, scope = self._enter(), self._hints.function(function.name)
        out.place = self._hints.place(scope, Location(0, 0))
        for each in self._body:
            if isinstance(each, Instruction):
                try:
                    (self._guarded if each.guard else self._run)(each)
                except Unsupported as error:
                    raise Unsupported(f"{error}, in `{str(each)[:120]}`") from None
            elif isinstance(each, Label):
                self._passed.add(each.name)
                out.end_block(f'br label %"l{each.name}"', f"l{each.name}")
            elif isinstance(each, Location):
                out.place = self._hints.place(scope, each)
            elif isinstance(each, Directive) and each.name == "pragma" and each.text != _ROLLED:
                call_assembly(out, str(each), Effect.ORDERED, [], [])
        self._return()
        out.do("unreachable")
        start = "ptx_kernel " * function.is_kernel + result_type(function.name, function.results)
        # Without the last, LLVM makes float instructions of bit masks, and those change a NaN.
        attributes = "convergent nounwind noimplicitfloat"
        # libdevice's slow paths.
        attributes += " noinline" * function.name.startswith("__internal_")
        header = f"define {linkage} {start} {symbol}({', '.join(parameters)}) {attributes}"
        return f"{header}{f' !dbg {scope}' * bool(scope)} {{\n{out.text()}\n}}"
