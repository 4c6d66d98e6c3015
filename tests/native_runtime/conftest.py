import sys
from dataclasses import replace
from pathlib import Path

import pytest
from toolchains import INCLUDE, ROOT, run, script

from aot_plugin.installation import link_flags
from proteus_py.core.bundle import write_bundle
from proteus_py.core.native import CType, Fold, NativeCode, NativeParameter

SOURCES = Path(__file__).with_name("sources")
INT = CType("int", 4)
N = Fold("n", INT, 0)
FIRST = (NativeParameter("n", INT, ((0, 0, False),)),)
WEIGHTS = Fold("weights", INT, 1, indirect=True, count_argument=0, count_bytes=4)


def bundle(name, fold, architectures=("sm_90",), sizes=(4, 8), **fields):
    items = [
        NativeCode(name, name, True, b"", FIRST, INT, sizes, (fold,), architecture=each, **fields)
        for each in architectures
    ]
    data = ", ".join(map(str, write_bundle(items)))
    return f"static const unsigned char {name.upper()}[] = {{{data}}};\n"


@pytest.fixture(scope="session")
def fake_toolkit(cuda_home, tmp_path_factory):
    """A folder with the programs that run on it, and a `python` that is their worker."""
    folder = tmp_path_factory.mktemp("wrappers")
    (folder / "bundles.h").write_text(
        bundle("scale", N, ("sm_80", "sm_90a", "sm_90"), reads_grid=(True, False, False))
        + bundle("filter", WEIGHTS)
        + bundle("writing", replace(WEIGHTS, writers=((1, 8),)), sizes=(4, 16))
        + bundle("counting", N, ("sm_90", "sm_80"), imports=("counter",))
        + bundle("lost", N, imports=("unknown",))
        + bundle("twin", N, imports=("counter",))
        + bundle("mismatched", N)
        + bundle("stepping", N, sizes=(4, 16))
    )
    paths = [f"{cuda_home}/include", folder, INCLUDE, ROOT / "runtime" / "program"]
    cc = ["cc", "-Wall", "-Werror", "-pthread", *(f"-I{path}" for path in paths)]
    toolkit = folder / "libcuda.so.1"
    shared = ["-shared", "-fPIC", "-Wl,-Bsymbolic-functions,-soname,libcuda.so.1"]
    run(*cc, *shared, SOURCES / "fake_toolkit.c", "-o", toolkit)
    libraries = [toolkit, f"-Wl,-rpath,{folder}", *link_flags(False)]
    for name in ("launches", "rehearsals"):
        run(*cc, SOURCES / f"{name}.c", *libraries, "-o", folder / name)
    run(*cc, SOURCES / "unrebuilt.c", *libraries[:2], "-ldl", "-o", folder / "unrebuilt")
    vendor = [*libraries[:2], "-shared", "-fPIC", "-ldl", "-o", folder / "libcublas.so.13"]
    run(*cc, SOURCES / "unrebuilt.c", *vendor)
    run(*cc, folder / "libcublas.so.13", "-o", folder / "through_vendor")
    script(folder / "python", f'exec "{sys.executable}" "{SOURCES}/describing_worker.py"')
    return folder
