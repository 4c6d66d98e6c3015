"""`__all__` is exactly what users can rely on."""

import sys
from types import ModuleType

import proteus_py as pj


def test_every_listed_name_exists_and_no_other_is_on_show():
    def is_subpackage(name):
        value = getattr(pj, name)
        return isinstance(value, ModuleType) and value is sys.modules.get(f"proteus_py.{name}")

    shown = {name for name in dir(pj) if not name.startswith("_") and not is_subpackage(name)}
    assert shown == set(pj.__all__) - {"__version__", "cache"}
    assert all(hasattr(pj, name) for name in pj.__all__)
