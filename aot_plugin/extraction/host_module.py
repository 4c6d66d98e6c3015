"""Makes a unit's IR into an object file that a running program can load, with no linker.

Each function that the program may call gets a stub, as in a build by proteus-cc. So the unit's
variables exist once, and its specializations import them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from proteus_py import ir
from proteus_py.core.errors import CompileError
from proteus_py.core.module import CALLER, BuiltModule, ModuleFunction
from proteus_py.core.native import ENTRY
from proteus_py.ir.types import I64, PTR, VOID

from ..messages import warn_placed
from . import Declared, llvm
from .annotations import find_annotations
from .debug_info import DebugInfo
from .dispatch import add_dispatch, array_of, struct_of
from .functions import extract
from .without_debug_info import c_type_of, source_name

_BOUND_LOCALLY = ("dso_local", "hidden", "protected")


def _described(function: ir.Function, debug: DebugInfo, layout: ir.DataLayout) -> ModuleFunction:
    name = debug.name(function.subprogram) or source_name(function.name)
    nodes = debug.signature(function.subprogram)
    if function.subprogram and (nodes[1:] or not function.parameters) and nodes != ["null"]:
        return ModuleFunction(name, tuple(map(debug.c_type, nodes)))
    types = [c_type_of(layout, function.result, function.result_attributes)]
    types += (c_type_of(layout, ir.copied_type(p) or p.type) for p in function.parameters)
    return ModuleFunction(name, tuple(types), is_lowered=True)


def _instance_called_by(caller: ir.Function, debug: DebugInfo, template: str) -> list[ir.Function]:
    """Its other callees copy and convert the arguments."""
    called = (each for each, _ in caller.direct_uses() if isinstance(each, ir.Function))
    return [
        each
        for each in called
        if each.is_defined
        and debug.fields(each.subprogram).get("name", "").split("<")[0] == template
    ]


def _keep_private(module: ir.Module, public: Sequence[ir.Function]) -> None:
    """Nothing links with the object, and what it imports may lie at any distance."""
    for each in module.globals.values():
        if each.name.startswith("llvm."):
            continue
        if each.is_defined and each.linkage != "available_externally":
            each.linkage = "external" if each in public else "internal"
            each.options.pop("comdat", None)
        each.qualifiers = tuple(q for q in each.qualifiers if q not in _BOUND_LOCALLY)


def _listed(module: ir.Module, name: str) -> Iterator[ir.Value]:
    """Takes the functions out of a list of constructors or destructors, by priority."""
    if not (listed := module.variable(name)):
        return
    rows = listed.initializer.operands if isinstance(listed.initializer, ir.Composite) else ()
    pairs = [row.operands[:2] for row in rows if isinstance(row, ir.Composite)]
    listed.erase()
    yield from (function for _, function in sorted(pairs, key=lambda p: int(p[0].spelling)))


def _starter(module: ir.Module) -> ir.Function:
    """It has no unwind table, so an exception that leaves a constructor ends the program, as it
    does before `main`."""
    start = module.add(ir.Function("proteus.start", attributes="nounwind", linkage="internal"))
    start.blocks.append(ir.Block())
    build = ir.Builder(module, start.blocks[0])
    for function in _listed(module, "llvm.global_dtors"):
        build.call(module.declare("atexit", ir.types.I32, [PTR]), function)
    for function in _listed(module, "llvm.global_ctors"):
        build.call(function, result=VOID)
    build.ret()
    return start


def _emulate_thread_local(module: ir.Module, variable: ir.Variable) -> None:
    """Only the dynamic linker can give out real thread-local storage. libgcc has the other kind."""
    users, layout = variable.users, ir.DataLayout(module)
    instructions = [each for each in users if isinstance(each, ir.Instruction)]
    name = source_name(variable.name)
    if not variable.is_defined:
        raise CompileError(f"a module cannot use '{name}', a thread-local variable of other code")
    if len(instructions) < len(users) or any(each.opcode == "phi" for each in instructions):
        raise CompileError(f"reach the thread-local variable '{name}' by llvm.threadlocal.address")
    alignment = int(variable.options.get("align", 16))
    variable.qualifiers, variable.kind = (), "constant"
    value = struct_of(layout.size(variable.value_type), alignment, ir.integer(I64, 0), variable)
    control = module.add(
        ir.Variable(f"{variable.name}.emutls", value.type, value, linkage="internal")
    )
    locate = module.declare("__emutls_get_address", PTR, [PTR], "nounwind")
    for user in instructions:
        address = ir.Builder.before(module, user).call(locate, control)
        if user.operation == "llvm.threadlocal.address":
            user.substitute(address)
        else:
            user.replace_operand(variable, address)


def _add_stubs(module: ir.Module, declared: Sequence[Declared]) -> None:
    annotated = find_annotations(module)
    found = extract(module, unannotated=True, declared=declared)
    functions, unasked = [], []
    for each in found:
        is_asked = each.symbol in annotated or bool(each.code and each.code.folds)
        for message in each.warnings if is_asked or each.code else ():
            warn_placed(message)
        if each.code and not is_asked:
            each = replace(each, code=replace(each.code, is_guessed=True))
            unasked.append(each.symbol)
        functions.append(each)
    add_dispatch(module, functions)
    # Within the module a function with nothing to fold is called directly, and may be inlined.
    caller = module.function(CALLER)
    counted = set(caller.instructions() if caller else ())
    for stub in filter(None, map(module.function, unasked)):
        for call in set(stub.calls()) - counted:
            call.callee = module.globals[f"{stub.name}.generic"]


def host_module(module: ir.Module, declared: Sequence[Declared], template: str) -> BuiltModule:
    """With the name of a `template`, its one function is the CALLER of an instance of that."""
    debug, layout = DebugInfo(module), ir.DataLayout(module)
    caller = module.function(CALLER) if template else None
    public = [each for each in module.definitions if each.is_strong or each.linkage[:4] == "weak"]
    offered = [caller] if caller else public
    specialized = _instance_called_by(caller, debug, template) if caller else public
    functions = [_described(each, debug, layout) for each in offered]
    if caller and specialized:
        functions = [replace(functions[0], name=debug.name(specialized[0].subprogram))]
    _keep_private(module, specialized)
    _add_stubs(module, declared)
    ir.strip_debug_info(module)
    table = array_of(PTR, [_starter(module), *offered])
    _keep_private(module, ())
    for variable in module.variables:
        if variable.is_thread_local:
            _emulate_thread_local(module, variable)
    module.add(ir.Variable(ENTRY, table.type, table, "constant"))
    code, text, imports = llvm.to_object(ir.print_module(module))
    return BuiltModule(tuple(functions), (code,), text, imports)
