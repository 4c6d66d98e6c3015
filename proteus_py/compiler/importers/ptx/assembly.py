"""Carries any instruction as inline assembly, with its effects declared."""

from collections.abc import Iterable

from ....ir.syntax import quoted
from ....ptx import Instruction, renamed
from ....ptx.semantics import Effect, effect_of, inputs_of, results_of
from .spaces import Spaces
from .writer import Unsupported, Value, Writer, bits_in

_CONSTRAINTS = {"i1": "b", "i8": "h", "i16": "h", "i32": "r", "i64": "l", "i128": "q"}
_CONSTRAINTS |= {"float": "f", "double": "d"}
_ATTRIBUTES = {
    Effect.NONE: "nounwind willreturn memory(none)",
    Effect.READS: "nounwind willreturn memory(read)",
    Effect.WRITES: "nounwind willreturn memory(write)",
    Effect.ORDERED: "convergent nounwind memory(inaccessiblemem: readwrite)",
    Effect.ANY: "convergent nounwind",
}
# These have one value for a thread, but it depends on where the thread runs.
_PLACES = ("%lanemask", "%cluster", "%ncluster", "%is_explicit", "%gridid", "%envreg")
_SLOT = "\0"  # it stands for the $ of an operand, while those in names are doubled


def _constraint(type_: str) -> str:
    return _CONSTRAINTS.get(type_) or _CONSTRAINTS[f"i{bits_in(type_)}"]


def call_assembly(
    out: Writer, code: str, effect: Effect, results: list[str], inputs: Iterable[tuple[str, Value]]
) -> list[Value]:
    """`results` are types, and each input comes with its constraint."""
    inputs = list(inputs)
    constraints = [*(f"={_constraint(each)}" for each in results), *(c for c, _ in inputs)]
    # LLVM's optimizer goes by the attributes, and its code generator by these two marks.
    flags = "sideeffect " * (effect is not Effect.NONE)
    constraints += ["~{memory}"] * (effect is not Effect.NONE)
    type_ = f"{{{', '.join(results)}}}" if len(results) > 1 else "".join(results) or "void"
    arguments = ", ".join(str(value) for _, value in inputs)
    call = f'call {type_} asm {flags}{quoted(code)}, "{",".join(constraints)}"({arguments}) '
    if not results:
        out.do(call + _ATTRIBUTES[effect])
        return []
    value = out.compute(type_, call + _ATTRIBUTES[effect])
    if len(results) == 1:
        return [value]
    return [out.compute(each, f"extractvalue {value}, {n}") for n, each in enumerate(results)]


def _argument(out: Writer, name: str) -> Value:
    """A pointer stays one if it has its register's width, so that passes can tell what it is."""
    value = out.held_by(name)
    type_ = out.declared_type(name) or value.type
    is_kept = value.is_pointer and bits_in(type_) == bits_in(value.type)
    return value if is_kept else out.convert(value, "i16" if type_ == "i8" else type_)


def assembled(out: Writer, spaces: Spaces, each: Instruction) -> dict[str, Value]:
    """Runs it, and returns the new value of each register that it writes."""
    results = [name for name in dict.fromkeys(results_of(each)) if out.is_register(name)]
    read = [name for name in dict.fromkeys(inputs_of(each)) if out.knows(name)]
    if unknown := [n for n in inputs_of(each) if not out.knows(n) and n[0] != "%" and n != "_"]:
        raise Unsupported(f"the name {unknown[0]}")

    tied = [name for name in results if name in read]
    inputs = [name for name in read if name not in tied]

    def slots(names: list[str], first: int) -> dict[str, str]:
        return {name: f"{_SLOT}{{{first + n}}}" for n, name in enumerate(names)}

    written, given = slots(results, 0), slots(inputs, len(results))
    before, after = "", ""
    for name in (name for name in (*results, *inputs) if out.declared_type(name) == "i8"):
        # LLVM has no registers of 8 bits.
        slot, own = written.get(name) or given[name], f"byte{len(before)}"
        before += f".reg .b8 {own}; " + f"cvt.u8.u16 {own}, {slot}; " * (name in read)
        after += f" cvt.u16.u8 {slot}, {own};" * (name in written)
        (written if name in written else given)[name] = own
    names = given | written
    operands = tuple(renamed(o, lambda name: names.get(name, name)) for o in each.operands)
    code = str(Instruction(each.opcode, tuple(spaces.respelled(each.modifiers)), operands))
    code = f"{{ {before}{code}{after} }}" if before else code

    effect = effect_of(each)
    if effect is Effect.NONE and any(name.startswith(_PLACES) for name in inputs_of(each)):
        effect = Effect.ORDERED
    types = [out.declared_type(name).replace("i8", "i16") for name in results]
    arguments = [(_constraint((value := _argument(out, name)).type), value) for name in inputs]
    numbers = {name: number for number, name in enumerate(results)}
    arguments += [(str(numbers[name]), out.read(name, types[numbers[name]])) for name in tied]
    code = code.replace("$", "$$").replace(_SLOT, "$")
    return dict(zip(results, call_assembly(out, code, effect, types, arguments), strict=True))


def after(out: Writer, token: Value, name: str) -> None:
    """Keeps the later uses of a register below whatever made the token. It costs nothing."""
    type_ = out.declared_type(name)
    inputs = [("0", out.read(name, type_)), ("r", token)]
    out.write(name, call_assembly(out, "", Effect.NONE, [type_], inputs)[0])
