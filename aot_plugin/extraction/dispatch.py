"""Rewrites a host unit so that each annotated function asks the runtime which code to run.

The function keeps its symbol, and so its address, but its body becomes a stub. The tables have the
layouts of runtime/program/program.h.
"""

import os
import sys
from collections.abc import Sequence

from proteus_py import ir
from proteus_py.core.bundle import write_bundle
from proteus_py.ir.types import I64, PTR

from .functions import Extracted


def struct_of(*fields: ir.Value | int) -> ir.Value:
    values = [ir.integer(I64, each) if isinstance(each, int) else each for each in fields]
    return ir.Composite(ir.types.struct([each.type for each in values]), "{ ", values, " }")


def array_of(type_: ir.Type, elements: Sequence[ir.Value]) -> ir.Value:
    return ir.Composite(ir.types.array(len(elements), type_), "[", elements, "]")


def _private(module: ir.Module, name: str, value: ir.Value, kind: str = "constant") -> ir.Variable:
    variable = module.add(ir.Variable(f"proteus.{name}", value.type, value, kind, "private"))
    variable.options["align"] = "8"
    return variable


def _import_address(value: ir.Global) -> ir.Value:
    if isinstance(value, ir.Function) and "dontcall-error" in value.attributes:
        return ir.NULL  # it exists only to make its calls errors, and has no definition anywhere
    if not (isinstance(value, ir.Variable) and value.is_thread_local):
        return value
    accessor = value.module.declare(f"proteus.thread_local.{value.name}", PTR, [], "nounwind")
    if not accessor.is_defined:
        accessor.linkage = "private"
        accessor.blocks.append(ir.Block())
        build = ir.Builder(value.module, accessor.blocks[0])
        build.ret(build.intrinsic("llvm.threadlocal.address.p0", PTR, value))
    return accessor


def add_dispatch(module: ir.Module, extracted: Sequence[Extracted]) -> None:
    """`extracted` are functions of this module."""
    chosen = [(each.stub, each.code, each.imports) for each in extracted if each.stub and each.code]
    if not chosen:
        return
    unit, records = _private(module, "unit", ir.NULL), []
    for index, (stub, code, imports) in enumerate(chosen):
        addresses = [_import_address(module.globals[symbol]) for symbol in imports]
        table = _private(module, f"imports.{index}", array_of(PTR, addresses))
        records.append(struct_of(stub.install(code, unit, index), table, len(addresses), ir.NULL))
    data = write_bundle([code for _, code, _ in chosen])
    bundle = _private(module, "bundle", ir.byte_string(data))
    python = _private(module, "python", ir.byte_string(os.fsencode(sys.executable) + b"\0"))
    alias = module.add(ir.Variable("proteus_python_v1", python.value_type, python, "alias", "weak"))
    alias.qualifiers = ("hidden",)
    functions = _private(module, "functions", array_of(records[0].type, records), "global")
    unit.initializer = contents = struct_of(bundle, len(data), functions, len(chosen), python)
    unit.value_type = contents.type
