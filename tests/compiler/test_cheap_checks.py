"""The checks that no range removes leave loops vectorized on the CPU, and unrolled on a GPU."""

import ctypes
import math
import re
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest
from ir_passes import after_pass

import proteus_py as pj
from kernels import classics
from proteus_py.compiler.backends.nvptx.failures import defer_failures


@pj.kernel
def tripled(x, out):
    i = pj.grid(1)
    if i < len(x):
        out[i] = x[i] * 3


@pj.kernel
def row_sums(a, out):
    i, total = pj.grid(1), 0.0
    for j in range(a.shape[1]):
        total += a[i, j]
    out[i] = int(total)


def test_threads_share_the_check_of_their_data_and_store_no_bad_value():
    x, out = np.arange(37, dtype=np.float32), np.zeros(37, np.int32)
    assert re.search(r"fptosi <\d+ x float>", tripled.compile(x, out, count=40).ir)
    tripled.forall(40)(x, out)
    assert list(out) == list(3 * x)
    for at in range(37):
        out[:] = -1
        with pytest.raises(pj.LaunchError, match=r"out of range for int32\n.*\n.*x\[i\] \* 3"):
            tripled.forall(40)(np.where(x == at, np.float32(1e9), x), out)
        assert out[at] == -1
        assert ((out == -1) | (out == 3 * x)).all()


def test_sums_stay_in_step_before_a_check():
    a, out = np.ones((19, 50), np.float32), np.zeros(19, int)
    assert re.search(r"fadd <\d+ x float>", row_sums.compile(a, out, count=19).ir)
    row_sums.forall(19)(a, out)
    assert list(out) == [50] * 19
    a[5, 7] = math.nan
    with pytest.raises(pj.LaunchError, match="NaN"):
        row_sums.forall(19)(a, out)


def test_a_check_of_an_argument_is_made_once_and_fails_only_if_it_is_reached():
    @pj.kernel(specialize=[])
    def scaled(n, x, out):
        i = pj.grid(1)
        if x[i] > 0:
            out[i] = x[i] * n

    x, out = np.arange(40, dtype=np.int32), np.zeros(40, np.int32)
    assert re.search(r"mul <\d+ x i32>", scaled.compile(3, x, out, count=40).ir)
    scaled.forall(40)(3, x, out)
    scaled.forall(40)(2**31, -x, out)
    with pytest.raises(pj.LaunchError, match="out of range for int32"):
        scaled.forall(40)(2**31, x, out)
    assert list(out) == list(3 * x)


def test_a_guard_still_removes_a_check_in_the_interior():
    @pj.kernel
    def squares(out):
        i = pj.grid(1)
        if i < 1000:
            out[i] = i * i

    out = np.zeros(1000, np.int32)
    assert "proteus_fail(ptr %" not in squares.compile(out, count=1024).ir
    squares.forall(1024)(out)
    assert list(out) == [i * i for i in range(1000)]


def test_the_checks_of_a_gpu_kernel_share_one_call():
    a, out = np.ones((19, 50), np.float32), np.zeros(19, np.int8)
    ptx = row_sums.compile(a, out, count=19, target="sm_90").ptx
    assert len(re.findall(r"call\S*\s+__assertfail", ptx)) == 1
    assert len(set(re.findall(r"mov\S*\s+%\w+, (message\S+);", ptx))) == 2


def test_a_gpu_loop_with_a_check_is_unrolled():
    arguments = np.zeros(999, np.float32), np.zeros(classics.BINS, np.int32)
    ptx = classics.histogram.compile(*arguments, grid=4, block=classics.BINS, target="sm_90").ptx
    assert "__assertfail" in ptx
    assert ptx.count("ld.global") > 4


LOOP = """
@proteus.file = constant [1 x i8] c"\\00"
@text = constant [13 x i8] c"{message}"
define void @__assertfail(ptr %text, ptr %file) {{
  ret void
}}
define i64 @f(ptr %x, ptr %out) {{
start:
  br label %head
head:
  %j = phi i64 [ 0, %start ], [ %next, %body ]
  %total = phi i64 [ 0, %start ], [ %sum, %body ]
  %at = getelementptr i64, ptr %x, i64 {index}
  %item = load i64, ptr %at
  %fits = icmp sge i64 %item, 0
  br i1 %fits, label %body, label %bad
bad:
  call void @__assertfail(ptr @text, ptr @proteus.file)
  unreachable
body:
  %sum = add i64 %total, %item
  %to = getelementptr i64, ptr %out, i64 %j
  store i64 %sum, ptr %to
  %next = add i64 %j, 1
  %more = icmp slt i64 {counted}, 4
  br i1 %more, label %head, label %end
end:
  %result = phi i64 [ %sum, %body ]
  ret i64 %result
}}"""


def deferred(message="OverflowError", index="%j", counted="%next"):
    text = LOOP.format(message=message, index=index, counted=counted)
    return after_pass(lambda function: defer_failures(function, unrolls=True), text)


@pytest.mark.parametrize(
    ("given", "result", "stored"),
    [
        ([1, 2, 3, 4], 10, [1, 3, 6, 10]),
        ([1, -2, 3, 4], -1, [1, 0, 0, 0]),
        ([1, 2, 3, -4], -1, [1, 3, 6, 0]),
    ],
)
def test_a_deferred_failure_has_no_effects_after_it(given, result, stored):
    text = deferred()
    assert "checked:" in text
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = llvm.parse_assembly(text.replace("unreachable", "ret i64 -1"))
    module.verify()
    machine = llvm.Target.from_default_triple().create_target_machine()
    with llvm.create_mcjit_compiler(module, machine) as engine:
        engine.finalize_object()
        type_ = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
        x, out = np.array(given), np.zeros(4, int)
        assert type_(engine.get_function_address("f"))(x.ctypes.data, out.ctypes.data) == result
    assert list(out) == stored


@pytest.mark.parametrize(
    "change", [{"message": "the assertion"}, {"index": "%total"}, {"counted": "%sum"}]
)
def test_a_failure_that_the_loop_depends_on_is_not_deferred(change):
    assert "checked:" not in deferred(**change)


PROGRAM = """
import numpy as np
import proteus_py as pj

@pj.kernel
def looping(x, out):
    for i in range(pj.grid(1), len(x), pj.grid_size(1)):
        pj.atomic.add(out, min(max(int(x[i]), 0), 3), 1)

@pj.kernel
def twice(x, out):
    out[0] = int(x[77])

x = np.arange(999, dtype=np.float32) % 4
out = pj.to_device(np.zeros(4, np.int32))
looping[2, 32](pj.to_device(x), out)
assert list(out.to_host()) == [250, 250, 250, 249]
x[77] = float("{bad}")
{kernel}[2, 32](pj.to_device(x), out)
pj.synchronize()
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kernel", "bad", "message"),
    [
        ("looping", "nan", "a float is NaN or out of range for int"),
        ("twice", "inf", "a float is NaN or out of range for int"),
        ("twice", "1e10", "an integer is out of range for int32"),
    ],
)
def test_a_device_assert_names_the_check_that_failed(kernel, bad, message, tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM.format(kernel=kernel, bad=bad))
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=120)
    assert done.returncode
    assert message in done.stdout + done.stderr
