"""The package loads its public names on first use, so that its helper processes start quickly."""

import pytest
from toolchains import run

THREADS = """
import proteus_py as pj
from concurrent.futures import ThreadPoolExecutor
names = ["kernel", "f32", "stats", "cache", "load", "grid", "configure", "Array"]
found = list(ThreadPoolExecutor(8).map(lambda name: getattr(pj, name), names))
print(found == [getattr(pj, name) for name in names])
"""


def printed(code):
    return run("python", "-c", code).stdout.strip()


def test_the_extension_module_and_the_inner_modules_load_without_numpy():
    code = "import sys; from proteus_py import _runtime, ir; import proteus_py.core.job"
    assert printed(f"{code}; print(len(_runtime.processor()) > 0, 'numpy' in sys.modules)") == (
        "True False"
    )


@pytest.mark.parametrize(
    "code",
    [
        "from proteus_py import *; print(callable(kernel) and callable(load))",
        "import proteus_py as pj; print({'kernel', 'bf16', 'cache'} <= set(dir(pj)))",
        "import proteus_py as pj; print(not hasattr(pj, 'kernal') and not hasattr(pj, 'np'))",
        "import proteus_py as pj, numpy; print(pj.device_in(numpy.ones(1)) is None)",
        THREADS,
    ],
    ids=["star", "dir", "misspelled", "extension", "threads"],
)
def test_any_first_use_finds_the_public_names(code):
    assert printed(code) == "True"
