"""Has flang compute the extents and lengths of dummy arguments that have no simple formula.

A specification expression may use any intrinsic, a pure function, a module's variable or another
array. So the start of the procedure, which evaluates them, is copied into a function of its own.
That takes a number before the procedure's arguments, and returns the bound which has that number.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from proteus_py import ir
from proteus_py.core.fortran import LENGTH, Procedure
from proteus_py.core.native import CType, NativeCode, NativeParameter
from proteus_py.core.packing import pack

from ..extraction import llvm
from ..extraction.excerpt import SYMBOL, cut_out
from .hlfir import Operation, Subprogram
from .procedures import Exported, export_imports

_INDEX = CType("int", 8, "integer(8)")
_NEEDS_NO_CHECK = (
    "fir.unboxchar",
    "fir.box_elesize",
    "arith.constant",
)  # an assumed length, and a fixed one


def _bounds(
    subprogram: Subprogram, procedure: Procedure
) -> Iterator[tuple[Operation, int, int, str]]:
    """The declaration, argument and axis of each, and its value with its type. They come in the
    order of evaluation, so an array can be checked before a later bound reads it."""
    for declaration in subprogram.operations("hlfir.declare"):
        number = subprogram.position_of(declaration)
        shape = subprogram.source_of(declaration, 1)
        if number is None or shape is None:
            continue
        dummy = procedure.dummies[number]
        if dummy.passing == "reference" and dummy.extents:
            extents = shape.operands[1::2] if shape.name == "fir.shape_shift" else shape.operands
            for axis in range(len(dummy.extents) - dummy.is_assumed_size):
                if not dummy.extents[axis]:
                    yield declaration, number, axis, f"{extents[axis]} : (index)"
        if found := re.search(r" typeparams (%[\w#]+)", declaration.text):
            length = subprogram.source_of(declaration, declaration.operands.index(found[1]))
            if length and length.name not in _NEEDS_NO_CHECK:
                type_ = length.text.partition(" loc(")[0].split()[-1]
                yield declaration, number, LENGTH, f"{found[1]} : ({type_})"


class Bounds:
    def __init__(self, subprogram: Subprogram, code: NativeCode) -> None:
        assert code.procedure
        self._subprogram, self._code, self._procedure = subprogram, code, code.procedure
        self._symbol = f"proteus.bounds.{subprogram.symbol}"
        self.wanted = [] if code.procedure.obstacle else list(_bounds(subprogram, code.procedure))

    def hlfir(self) -> str:
        arguments = ", ".join(["%which: i64", *self._subprogram.parameters])
        lines, copied = [f'  func.func @"{self._symbol}"({arguments}) -> i64 {{'], 1
        for n, (declaration, _, _, value) in enumerate(self.wanted):
            lines += self._subprogram.source[copied : declaration.line]
            copied = declaration.line
            lines += [
                f"%bound{n} = fir.convert {value} -> i64",
                f"%number{n} = arith.constant {n} : i64",
                f"%is{n} = arith.cmpi eq, %which, %number{n} : i64",
                f"cf.cond_br %is{n}, ^give{n}, ^next{n}",
                f"^give{n}:\nreturn %bound{n} : i64\n^next{n}:",
            ]
        return "\n".join([*lines, "return %which : i64", "  }", ""])

    def completed(self, module: ir.Module, exported: Exported) -> NativeCode:
        """The procedure's code, with the function that flang has compiled into `module`."""
        function = module.function(self._symbol)
        assert function
        excerpt = cut_out(function)
        imports = export_imports(copy := excerpt.parsed(), excerpt, exported)
        # The procedure's arguments may start with the address of its result.
        shift = 1 - self._code.parameters[0].pieces[0][0]
        parameters = [
            replace(each, pieces=tuple((n + shift, at, how) for n, at, how in each.pieces))
            for each in self._code.parameters
        ]
        code = NativeCode(
            name=self._code.name,
            symbol=SYMBOL,
            is_kernel=False,
            bitcode=llvm.to_bitcode(ir.print_module(copy)),
            parameters=(NativeParameter("which", _INDEX, ((0, 0, False),)), *parameters),
            result=_INDEX,
            argument_sizes=(),
            folds=(),
            imports=imports,
        )
        computed = tuple((number, axis) for _, number, axis, _ in self.wanted)
        procedure = replace(self._procedure, computed=computed, bounds=pack(code))
        return replace(self._code, procedure=procedure, imports=self._code.imports + code.imports)
