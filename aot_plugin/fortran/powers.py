"""Fixes how x**n rounds.

At run time it is a chain of products. Given both operands, LLVM would call pow in its place.
"""

from proteus_py import ir

# This is the order of products in libgcc and compiler-rt, and of LLVM's for a constant exponent.
_DEFINITION = """\
define internal {type} @{name}({type} %x, i32 %n) alwaysinline nounwind memory(none) {{
start:
  %magnitude = call i32 @llvm.abs.i32(i32 %n, i1 false)
  br label %step
step:
  %bits = phi i32 [ %magnitude, %start ], [ %rest, %square ]
  %factor = phi {type} [ %x, %start ], [ %squared, %square ]
  %before = phi {type} [ {one}, %start ], [ %product, %square ]
  %is_odd = trunc i32 %bits to i1
  %more = fmul {type} %before, %factor
  %product = select i1 %is_odd, {type} %more, {type} %before
  %rest = lshr i32 %bits, 1
  %is_done = icmp eq i32 %rest, 0
  br i1 %is_done, label %done, label %square
square:
  %squared = fmul {type} %factor, %factor
  br label %step
done:
  %inverse = fdiv {type} {one}, %product
  %is_negative = icmp slt i32 %n, 0
  %result = select i1 %is_negative, {type} %inverse, {type} %product
  ret {type} %result
}}"""
_ONES = {
    "float": "1.0",
    "double": "1.0",
    "x86_fp80": "0xK3FFF8000000000000000",
    "fp128": "0xL00000000000000003FFF000000000000",
}


def fix_powers(module: ir.Module) -> None:
    for powi in [each for each in module.functions if each.intrinsic == "llvm.powi"]:
        if (one := _ONES.get(powi.result.text)) and powi.parameters[1].type is ir.types.I32:
            name = f"pj_power.f{powi.result.bits}"
            ir.parse_into(module, _DEFINITION.format(type=powi.result, name=name, one=one))
            for call in powi.calls():
                if call.flags in ((), ("contract",)):
                    call.callee = module.symbol(name)
