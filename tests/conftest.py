import os
import signal
import subprocess
import sys

import amd_gpus
import fake_cuda
import pytest
import round_trip
import toolchains
from programs import children
from targets import Target

import proteus_py as pj
from proteus_py.devices import driver

# The user's settings reach neither the tests nor the programs that they start.
for variable in [name for name in os.environ if name.startswith("PROTEUS_")]:
    del os.environ[variable]
# Under "auto" a launch may run generic code, and then a test would prove nothing of specializing.
os.environ["PROTEUS_JIT"] = "always"
if release := os.environ.get("TEST_CUDA"):  # all tests then compile with that CUDA's tools
    os.environ["PROTEUS_CUDA"] = release

IN_OWN_PROCESS = "TEST_IN_OWN_PROCESS" in os.environ


def pytest_configure(config):
    config.addinivalue_line("markers", "own_process: runs alone in a new Python process")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if IN_OWN_PROCESS or not pyfuncitem.get_closest_marker("own_process"):
        return None
    variables = {"TEST_IN_OWN_PROCESS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    if "fake_library" in pyfuncitem.funcargs:
        variables["TEST_FAKE_LIBRARY"] = str(pyfuncitem.funcargs["fake_library"])
    options = ["-q", "-pno:cacheprovider", f"--basetemp={pyfuncitem.funcargs['tmp_path']}/own"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, pyfuncitem.nodeid],
        cwd=pyfuncitem.config.rootpath,
        env={**os.environ, **variables, "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
        timeout=240,
    )
    if run.returncode:
        pytest.fail(f"status {run.returncode}\n{run.stdout}\n{run.stderr}", pytrace=False)
    if "1 skipped" in run.stdout:
        pytest.skip(run.stdout.splitlines()[-2].rpartition(": ")[2])
    return True


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pj.gpu_available():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("gpu") and driver.is_hip():
        amd_gpus.skip_unless_portable(item)


@pytest.fixture(autouse=True)
def cache_dir(tmp_path, monkeypatch):
    """Each test starts with empty caches, the same settings and stats at zero. All the IR that it
    leaves in its cache must pass through our parser and printer unchanged."""
    folder = tmp_path / "cache"
    monkeypatch.setenv("PROTEUS_CACHE_DIR", str(folder))
    before = pj.config.to_dict()
    pj.configure(cache_dir=folder)
    pj.reset_stats()
    yield folder
    pj.configure(**before)
    round_trip.check_cache(folder)


@pytest.fixture
def workers():
    """Starts the test with no worker, and lists the processes that it gets."""

    def dismiss():
        assert pj.wait(120)
        pj._runtime.stop_workers(False)

    dismiss()
    before = set(children())
    yield lambda: sorted(set(children()) - before)
    for worker in set(children()) - before:
        os.kill(worker, signal.SIGCONT)
    dismiss()


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def target(request):
    return Target(request.param)


@pytest.fixture(scope="session")
def fake_library(tmp_path_factory):
    return os.environ.get("TEST_FAKE_LIBRARY") or fake_cuda.build(tmp_path_factory.mktemp("cuda"))


@pytest.fixture
def fake_driver(fake_library):
    """For tests marked `own_process`. They share a disk cache, which saves compiles."""
    if not IN_OWN_PROCESS:
        return None
    pj.configure(cache_dir=os.path.join(os.path.dirname(fake_library), "cache"))
    return fake_cuda.FakeDriver(fake_library)


@pytest.fixture(scope="session")
def clang():
    return toolchains.require("clang-22")


@pytest.fixture(scope="session")
def clangxx():
    return toolchains.require("clang++-22")


@pytest.fixture(scope="session")
def nvcc():
    return toolchains.require("nvcc", "/usr/local/cuda/bin/nvcc", f"{sys.prefix}/cuda/bin/nvcc")


@pytest.fixture(scope="session")
def cuda_home(nvcc):
    """The toolkit's folder. nvcc is asked, since it may be a script that runs the real one."""
    steps = toolchains.run(nvcc, "-dryrun", "-E", "-x", "cu", os.devnull).stderr
    return os.path.realpath(steps.split("#$ TOP=")[1].splitlines()[0])


@pytest.fixture(scope="session")
def flang():
    return toolchains.require("flang-22")


@pytest.fixture(scope="session")
def openmp(flang, tmp_path_factory):
    """The flag, if its library is there."""
    words = [flang, "-fopenmp", "-x", "f95", "-", "-o", tmp_path_factory.mktemp("openmp") / "empty"]
    if subprocess.run(words, input=b"end", capture_output=True).returncode:
        pytest.skip("needs libomp-22-dev")
    return "-fopenmp"
