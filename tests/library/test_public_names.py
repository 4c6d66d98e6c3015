"""`__all__` is exactly what the manual documents, and so what users can rely on."""

import re
import sys
from types import ModuleType

import pytest
from pages import PAGES

import proteus_py as pj
from proteus_py import deferred, raja

MODULES = {"pj": pj, "pj.cache": pj.cache, "raja": raja, "deferred": deferred}
MODULES |= {"pj.warp": pj.warp, "pj.random": pj.random, "raja.atomic": raja.atomic}
FRAMEWORKS = ["jax", "torch"]  # not in `__all__`, or `import *` would need both libraries


def listed_under(module):
    """The names in the first column of the reference's tables."""
    section = PAGES["reference"].prose.partition(f"\n## `{module.__name__}`\n")[2]
    cells = re.findall(r"^\| (`.*?) \|", section.partition("\n## ")[0], re.MULTILINE)
    return re.findall(r"`(\w+)", "".join(cells))


@pytest.mark.parametrize("module", [pj, pj.cache, raja, deferred], ids=lambda m: m.__name__)
def test_the_reference_lists_each_name_once_and_no_other_is_on_show(module):
    def is_own_module(name):
        value = getattr(module, name)
        inner = sys.modules.get(f"{module.__name__}.{name}")
        return isinstance(value, ModuleType) and value is inner

    assert sorted(listed_under(module)) == sorted(module.__all__)
    assert all(hasattr(module, name) for name in module.__all__)
    shown = {name for name in dir(module) if not name.startswith("_") and not is_own_module(name)}
    assert shown <= set(module.__all__)


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_a_page_names_nothing_that_is_private_or_gone(page):
    for prefix, module in MODULES.items():
        named = re.findall(rf"(?<![\w./]){re.escape(prefix)}\.(?!md\b|py\b)(\w+)", page.text)
        assert set(named) <= {*module.__all__, *FRAMEWORKS * (module is pj)}, prefix
