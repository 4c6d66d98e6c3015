"""Imports and includes go one way. The layers in pyproject.toml see only whole folders."""

import os
import re
from graphlib import CycleError, TopologicalSorter

import pytest
from toolchains import ROOT


def circle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return " -> ".join(reversed(error.args[1]))
    return None


def includes_in(folder):
    """A .c and its .h count as one."""
    graph = {}
    for path in folder.rglob("*.[ch]"):
        own = str(path.relative_to(folder).with_suffix(""))
        names = re.findall(r'^\s*#\s*include "(.+)\.h"', path.read_text(), re.MULTILINE)
        included = {os.path.relpath(path.parent / name, folder) for name in names}
        graph.setdefault(own, set()).update(included - {own})
    return graph


def test_no_module_imports_itself_through_others():
    """Imports within functions, and those for type checkers, count too."""
    grimp = pytest.importorskip("grimp", reason="it comes with import-linter")
    imports = grimp.build_graph("proteus_py", "aot_plugin", cache_dir=None)

    def is_of_extension(module, imported):
        """To grimp, an import of the extension module is one of the package."""
        lines = imports.get_import_details(importer=module, imported=imported)
        return imported == "proteus_py" and all("_runtime" in x["line_contents"] for x in lines)

    graph = {
        module: {
            imported
            for imported in imports.find_modules_directly_imported_by(module)
            if not is_of_extension(module, imported)
        }
        for module in imports.modules
    }
    assert "proteus_py.core.errors" in graph["proteus_py.api.decorators"]
    assert circle_in(graph) is None


@pytest.mark.parametrize("folder", ["runtime", "aot_plugin"])
def test_no_c_file_includes_itself_through_others(folder):
    graph = includes_in(ROOT / folder)
    assert graph and circle_in(graph) is None


def test_a_circle_through_a_source_and_a_header_is_found(tmp_path):
    (tmp_path / "low").mkdir()
    (tmp_path / "a.c").write_text('#include "a.h"\n#include "low/b.h"\n')
    assert circle_in(includes_in(tmp_path)) is None
    (tmp_path / "low" / "b.h").write_text('#include "../a.h"\n')
    assert circle_in(includes_in(tmp_path)) in ("a -> low/b -> a", "low/b -> a -> low/b")
