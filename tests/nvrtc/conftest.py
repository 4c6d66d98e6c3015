import os
import shutil
from pathlib import Path

import pytest
from toolchains import ROOT

from proteus_py.compiler.cuda.includes import gather
from proteus_py.compiler.cuda.nvrtc import translate
from proteus_py.compiler.cuda.toolkit import find_toolkit


@pytest.fixture(autouse=True)
def no_clang(monkeypatch):
    folders = os.environ["PATH"].split(os.pathsep)
    kept = [folder for folder in folders if not any(Path(folder).glob("clang*[+g0-9]"))]
    monkeypatch.setenv("PATH", os.pathsep.join(kept))
    assert not shutil.which("clang-22")


@pytest.fixture(scope="session")
def arguments_cu():
    return ROOT / "tests" / "nvrtc" / "sources" / "arguments.cu"


@pytest.fixture(scope="session")
def lto_ir_of():
    return lambda text, target="sm_80": translate(find_toolkit(), gather(text), target).code
