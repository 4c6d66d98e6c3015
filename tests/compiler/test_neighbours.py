"""Addresses that are computed from earlier ones."""

import ctypes
import itertools
import random
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from ir_passes import after_pass

from kernels.suite import rivals, wave
from proteus_py.compiler.passes.share_neighbours import share_neighbours


@pytest.mark.parametrize("rival", [rivals.specialized, rivals.unspecialized])
def test_a_stencil_loads_each_neighbour_once(rival):
    case = wave.case(small=True)
    ptx = rival(case).launches[0].compile(case.arguments, "sm_90").ptx
    # 61 points of three components, 13 of six coefficients, the Jacobian and the old result
    assert ptx.count("ld.global") <= 61 * 3 + 13 * 6 + 1 + 3


def random_loads(choose, count):
    """Copies u[a + b] to out, for small expressions in x and y. Those in 8 bits wrap."""
    lines, names = [], (f"%v{n}" for n in itertools.count())

    def value(text):
        lines.append(f"{(name := next(names))} = {text}")
        return name

    def index():
        bits, flag = choose([(8, ""), (32, " nsw"), (64, "")])
        x = choose([f"%x{bits}", f"%y{bits}"])
        for _ in range(choose([1, 2])):
            operation = choose(["add", "add", "sub", "mul", "shl"])
            other = choose([1, 2] if operation == "shl" else [-1, 1, 2, f"%y{bits}"])
            x = value(f"{operation}{flag} i{bits} {x}, {other}")
        return (
            x
            if bits == 64
            else value(f"{choose(['sext', 'zext'][: 1 + (bits == 8)])} i{bits} {x} to i64")
        )

    for n in range(count):
        at = "%u"
        for size in choose([(4,), (8, 4)]):
            at = value(f"getelementptr [{size} x i8], ptr {at}, i64 {index()}")
        loaded, slot = (
            value(f"load i32, ptr {at}, align 4"),
            value(f"getelementptr i32, ptr %out, i64 {n}"),
        )
        lines.append(f"store i32 {loaded}, ptr {slot}")
    narrow = [f"%{v}{bits} = trunc i64 %{v}64 to i{bits}" for v in "xy" for bits in (8, 32)]
    head = "define void @f(ptr %u, ptr %out, i64 %x64, i64 %y64) {"
    return "\n".join([head, "start:", *narrow, *lines, "ret void", "}"])


def test_shared_addresses_are_the_same_addresses():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    count, u = 600, np.arange(1 << 19, dtype=np.int32)
    written = random_loads(random.Random(0).choice, count)
    shared, results = after_pass(share_neighbours, written), []
    assert shared.count("getelementptr i8") > count // 5
    for text in written, shared:
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=0)
        with llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine) as engine:
            engine.finalize_object()
            call = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(engine.get_function_address("f"))
            for x, y in (0, 1), (127, 5), (-128, -7), (3, -1):
                results.append(out := np.zeros(count, np.int32))
                call(u[len(u) // 2 :].ctypes.data, out.ctypes.data, x, y)
    assert np.array_equal(results[:4], results[4:])


@pytest.mark.parametrize(
    ("step", "first_use", "is_shared"),
    [
        ("add nsw i32 %x, 3", "store i8 0, ptr %p, align 1", True),
        ("add i32 %x, 3", "store i8 0, ptr %p, align 1", False),  # it may wrap
        ("add nsw i32 %x, 3000000", "store i8 0, ptr %p, align 1", False),  # out of reach
        ("add nsw i32 %x, 3", "store ptr %p, ptr %u, align 8", False),  # x may be negative
    ],
)
def test_an_address_is_shared_only_where_the_distance_is_certain(step, first_use, is_shared):
    shared = after_pass(
        share_neighbours,
        f"""define void @f(ptr %u, i32 %x) {{
start:
  %i = zext nneg i32 %x to i64
  %p = getelementptr inbounds [8 x i8], ptr %u, i64 %i
  {first_use}
  %y = {step}
  %j = sext i32 %y to i64
  %q = getelementptr inbounds [8 x i8], ptr %u, i64 %j
  ret void
}}""",
    )
    expected = "i8, ptr %p, i64 24" if is_shared else "inbounds [8 x i8], ptr %u, i64 %j"
    assert re.findall("%q = getelementptr (.*)", shared) == [expected]
