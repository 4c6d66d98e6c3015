"""Bundles on machines that cannot compile, and GPUs that the toolchain does not know."""

import re
import sys
import textwrap
import zlib
from pathlib import Path

import numpy as np
import pytest
from toolchains import run

import proteus_py as pj
from proteus_py.core.bundle import read_bundle
from proteus_py.core.job import Fact, Job, Shape
from proteus_py.core.precompiled import Precompiled
from proteus_py.devices import driver
from proteus_py.worker.client import compile_in_worker

ARCHITECTURES = ["sm_80", "sm_90", "sm_100"]
KERNELS = ["smooth", "transpose", "saxpy", "affine", "reverse_weighted", "keep", "greet"]

# How to take each away, and what the user must then be told.
LACKS = {
    "llvmlite": ("sys.modules['llvmlite'] = None", "pip install 'llvmlite"),
    "nvJitLink": (
        "from proteus_py.compiler import toolchain\n"
        "toolchain.in_wheel = lambda name: None\n"
        "from cuda import pathfinder\n"
        "def not_found(name): raise pathfinder.DynamicLibNotFoundError(name)\n"
        "load = pathfinder.load_nvidia_dynamic_lib\n"
        "pathfinder.load_nvidia_dynamic_lib = lambda n: (not_found if 'Jit' in n else load)(n)",
        "pip install 'nvidia-nvjitlink",
    ),
    "libllvmlite": (
        "import llvmlite, shutil\n"
        "ignored = shutil.ignore_patterns('*.so', 'tests')\n"
        "shutil.copytree(llvmlite.__path__[0], 'llvmlite', ignore=ignored)\n"
        "llvmlite.__file__ = os.path.abspath('llvmlite/__init__.py')",
        "pip install 'llvmlite",
    ),
    "a sound nvJitLink": (
        "from proteus_py.compiler import toolchain\n"
        "found = toolchain.in_wheel\n"
        "toolchain.in_wheel = lambda name: __file__ if 'JitLink' in name else found(name)",
        "pip install 'nvidia-nvjitlink",
    ),
    "a new driver": ("fake.set(version=12020)", "driver 580"),
}

PRELUDE = """
import struct, warnings
import numpy as np, programs, pytest
import proteus_py as pj
from fake_cuda import words

warnings.simplefilter("ignore", pj.ProteusWarning)
pj.configure(jit="auto")
lib, X = pj.load(sys.argv[1]), np.arange(64, dtype=np.float32)
address = lambda array: array.__cuda_array_interface__["data"][0]
"""


@pytest.fixture(scope="session")
def bundle(command, sources, version_1, tmp_path_factory):
    path = tmp_path_factory.mktemp("precompiled") / "all.pjb"
    inputs = version_1, sources / "conversions.py"
    command("build", *inputs, "-o", path, "--arch", "sm_80,sm_90", "--arch", "sm_100")
    return path


@pytest.fixture
def deployed(bundle, tmp_path):
    """Runs a program on a machine that lacks something."""

    def deployed(lack, source, fake=None):
        start = f"import os, sys\nsys.path.append({str(Path(__file__).parents[1])!r})\n"
        if fake:
            start += f"import fake_cuda\nfake = fake_cuda.FakeDriver({str(fake)!r})\n"
        program = tmp_path / "program.py"
        program.write_text(start + LACKS[lack][0] + PRELUDE + textwrap.dedent(source))
        return run(sys.executable, program, bundle, cwd=tmp_path).stdout

    return deployed


def test_each_kernel_has_a_cubin_and_ptx_for_each_architecture(bundle):
    builds = [b for b in read_bundle(bundle.read_bytes(), "") if isinstance(b, Precompiled)]
    expected = [(name, target) for name in KERNELS for target in ARCHITECTURES]
    assert sorted((build.name, build.target) for build in builds) == sorted(expected)
    for build in builds:
        assert (
            build.cubin.startswith(b"\x7fELF") and f"-arch {build.target} ".encode() in build.cubin
        )
        assert re.search(rf"^\.target {build.target}$", zlib.decompress(build.ptx).decode(), re.M)


def test_an_unknown_architecture_is_refused(command, version_1, tmp_path):
    result = command("build", version_1, "--arch", "sm_80,hopper", check=False, cwd=tmp_path)
    assert result.returncode == 1 and "unknown architecture 'hopper'" in result.stderr
    assert not [*tmp_path.glob("*.pjb")]


@pytest.mark.parametrize("lack", LACKS)
def test_auto_runs_the_precompiled_kernel_and_always_says_what_to_install(
    deployed, fake_library, lack
):
    source = f"""
    x, y = pj.device_array(64, np.float32), pj.device_array(64, np.float32)
    advice = {LACKS[lack][1]!r}
    with pytest.warns(pj.ProteusWarning, match="precompiled code runs.*" + advice) as caught:
        for n in range(5):
            lib.saxpy[2, 32](n + 0.5, x, y, n)
    assert len(caught) == 1
    assert {lack in ("libllvmlite", "a sound nvJitLink")} or not programs.children()
    load, *launches = fake.calls("load", "launch")
    for n, launch in enumerate(launches):
        a, *rest = struct.unpack("f4xQQi4x4q", bytes.fromhex(launch.parameters))
        assert (a, rest) == (n + 0.5, [address(x), address(y), n, 64, 1, 1, 0])
    print(len(launches), getattr(load, "ptx", "cubin"), pj.stats().fallbacks)
    assert [k.fallback_reasons for k in pj.stats().kernels.values()] == [dict(precompiled=5)]
    pj.configure(jit="always")
    with pytest.raises(pj.CompileError, match=advice):
        lib.saxpy[2, 32](1.0, x, y, 64)
    """
    image = "8.2" if lack == "a new driver" else "cubin"
    assert deployed(lack, source, fake_library).split() == ["5", image, "5"]


def test_arguments_are_checked_and_converted_as_for_compiled_code(deployed, fake_library):
    source = """
    out, x = pj.device_array(6, np.complex128), pj.device_array((8, 8), np.float32)
    for a, b, c in [(0.1, 0.1, 1 + 2j), (np.float32(3), 2049, np.complex64(4j)), (True, 1e9, 7)]:
        lib.keep[1, 1](-3, a, b, c, np.True_, out)
        given = bytes.fromhex(fake.calls()[-1].parameters)
        given = struct.unpack_from("h6xdf4xe6xf4xf4x?7xQ", given)
        with np.errstate(over="ignore"):
            expected = -3, a, np.float32(a), np.float16(b), c.real, c.imag, True, address(out)
        assert given == expected, given

    lib.affine.forall(50)((3, 0.5, x), None)
    given = struct.unpack("f4xdQQ4q", bytes.fromhex(fake.calls()[-1].parameters))
    assert given == (3, 0.5, address(x), 0, 50, 1, 1, 0)

    lib.reverse_weighted[1, 64](X, 64, x)
    import ctypes
    assert ctypes.string_at(words(fake.calls("launch")[-1])[0], X.nbytes) == X.tobytes()

    from targets import DeviceView
    read_only = DeviceView(x, 0, np.broadcast_to(X, 64))
    for message, launch in {
        "`n` is annotated as int16": lambda: lib.keep[1, 1](1 << 15, 0, 0, 0, True, out),
        "view with gaps": lambda: lib.saxpy[1, 1](1, DeviceView(x, 0, X[::2]), x, 1),
        "`y` is read-only": lambda: lib.saxpy[1, 1](1, x, read_only, 1),
        "`y` is on the host": lambda: lib.saxpy[1, 1](1, x, X, 1),
    }.items():
        with pytest.raises(pj.LaunchError, match=message):
            launch()
    with pytest.raises(pj.CompileError, match="pip install 'llvmlite"):
        lib.divide(1, 2.0)
    """
    deployed("llvmlite", source, fake_library)


@pytest.mark.parametrize(
    ("architecture", "image"), [(89, "cubin"), (103, "cubin"), (120, "100"), (130, "100"), (75, "")]
)
def test_a_gpu_gets_the_cubin_of_its_generation_or_else_ptx(
    deployed, fake_library, architecture, image
):
    source = f"""
    fake.set(architecture={architecture})
    try:
        lib.transpose[1, (8, 8)](pj.device_array((8, 8), np.int32))
        print(getattr(fake.calls("load")[0], "target", "cubin"))
    except pj.CompileError as error:
        assert "pip install" in str(error) and "build --arch sm_75" in str(error)
    """
    assert deployed("llvmlite", source, fake_library).strip() == image


@pj.kernel(specialize="a")
def scale(a, x):
    x[pj.grid(1)] *= a


@pytest.mark.own_process
def test_a_gpu_newer_than_the_toolchain_is_given_specialized_ptx(fake_driver):
    fake_driver.set(architecture=130)
    scale.forall(8)(2.5, pj.device_array(8, np.float32))
    load, _ = fake_driver.calls("load", "launch")
    (code,) = scale.specializations
    assert (load.target, code.target) == (121, "sm_130") and b"0f40200000" in code.binary


def test_a_native_program_on_such_a_gpu_is_given_ptx_too(version_1):
    (code,) = (c for c in read_bundle(version_1.read_bytes(), "") if c.name == "saxpy")
    job = Job(
        code, (Fact(np.float32(2.5).tobytes()),), Shape((64, 1, 1), (4, None, None)), "sm_130"
    )
    ptx = compile_in_worker(job).binary
    assert b".target sm_121\n" in ptx and b"0f40200000" in ptx and ptx.endswith(b"\0")


@pytest.mark.gpu
def test_specialized_ptx_runs(monkeypatch):
    unknown = f"sm_{int(driver.target_of(0)[3:]) // 10}4"
    if unknown in ("sm_74", "sm_84"):
        pytest.skip("this GPU's generation has no such gap")
    monkeypatch.setattr(driver, "target_of", lambda device: unknown)
    x = pj.to_device(np.arange(8.0))
    scale.forall(8)(2.5, x)
    np.testing.assert_array_equal(x.to_host(), 2.5 * np.arange(8.0))
    assert b".entry" in scale.specializations[-1].binary


ON_A_GPU = """
y = pj.to_device(np.ones_like(X))
lib.saxpy[3, 8](2, pj.to_device(X), y, 64)
assert (y.to_host() == 1 + 2 * X).all()
lib.affine.forall(50)((3, 0.5, y), pj.to_device(X.astype(np.int32)))
assert (y.to_host() == np.where(X < 50, 3 * X + 0.5, 1 + 2 * X)).all()
for weights in (X, pj.to_device(X)):
    x = pj.to_device(X + 1)
    lib.reverse_weighted[1, 64](weights, 64, x)
    assert (x.to_host() == (X * (X + 1))[::-1]).all()
weights = np.float32([1, 2, 4])
lib.smooth.forall(64)(np.int8(1), weights, pj.to_device(X), y, gain=2.0)
assert (y.to_host() == 2 * (0.5 + np.correlate(np.pad(X, 1, "edge"), weights))).all()
square = pj.to_device(X.astype(np.int32).reshape(8, 8))
lib.transpose[1, (8, 8)](square)
assert (square.to_host() == X.reshape(8, 8).T).all()
out = pj.device_array(6, np.complex128)
lib.keep[1, 1](-3, 0.1, 0.1, 1 + 2j, True, out)
expected = [-3, 0.1, np.float16(0.1), 1 + 2j, 1, np.float32(0.1)]
assert (out.to_host() == np.array(expected, np.complex128)).all()
lib.greet[1, 1](5, pj.to_device(np.int32([7])))
print(pj.stats().compiles)
"""


@pytest.mark.gpu
@pytest.mark.parametrize("image", ["cubin", "PTX"])
def test_precompiled_kernels_run_without_llvm(deployed, image):
    """For the PTX, the GPU is taken for one of a later generation."""
    own = int(driver.target_of(0)[3:])
    if own < 80 or (image == "PTX" and own > 109):
        pytest.skip("the bundle has no such code for this GPU")
    patch = "from proteus_py.loading import images\n"
    patch += "images.image_for = (lambda f: lambda b, _: f(b, 'sm_130'))(images.image_for)\n"
    printed = deployed("llvmlite", patch * (image == "PTX") + ON_A_GPU)
    assert printed.split() == ["hello", "5", "7", "0"]
