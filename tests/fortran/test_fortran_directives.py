"""Directives are found however the source is laid out."""

from pathlib import Path

import pytest

from aot_plugin.fortran.directives import Marks
from aot_plugin.messages import BuildError
from aot_plugin.toolchain.command import parse_command


def directives(name, text, *flags, compiler="flang"):
    Path(name).write_bytes(text.encode("latin-1"))
    found = Marks(parse_command([compiler, *flags, name]), name).directives
    return [(str(directive), directive.items()) for directive in found]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.f90", "\n!$proteus jit(n, shape(x))"),
        ("a.f90", "\xef\xbb\xbf! caf\xe9\r!\r\n\t!$PROTEUS Jit ( N,SHAPE( x ) ) ! why\r\n"),
        ("a.f90", "\n!$proteus jit(n, &\n! between\n\n  !$proteus shape(x))\n"),
        ("a.f90", "c$proteus jit(m)\n!$proteus jit(n, sha&\n!$proteus &pe(x))\n!$proteus_old\n"),
        ("a.f", "\nC$PROTEUS JIT(N,\n*$PROTEUS& SHAPE(X))\n"),
        ("a.f", "\n" + "c$proteus jit(n, shape(x))".ljust(72) + "SOLV0020\n"),
    ],
)
def test_each_spelling_means_the_same(name, text):
    assert directives(name, text) == [(f"{name}:2", [("value", "n"), ("shape", "x")])]


@pytest.mark.parametrize("text", ["", "fold(n)", "jit n", "jit(n,)", "jit(x(1))", "jit(size(x))"])
def test_a_misspelled_directive_is_an_error(text):
    with pytest.raises(BuildError, match=r"a\.f90:1: error: cannot read the directive"):
        directives("a.f90", f"!$proteus {text}")


def test_included_files_and_line_markers_give_the_place():
    Path("include").mkdir()
    Path("include/body.inc").write_text("include 'body.inc'\n!$proteus jit(a%b)\n")
    text = "include 'body.inc'\n# 40 \"template.fypp\"\n!$proteus jit\n"
    assert directives("a.f90", text, "-Iinclude") == [
        ("include/body.inc:2", [("value", "a%b")]),
        ("template.fypp:40", []),
    ]


@pytest.mark.parametrize(("flag", "line"), [("-DLEVEL=3", 3), ("-DLEVEL=1", 5)])
def test_the_preprocessor_chooses_among_directives(flang, flag, line):
    Path("limit.h").write_text("#define LIMIT \\\n  2\n")
    text = '#include "limit.h"\n#if LEVEL > LIMIT\n!$proteus jit\n#else\n!$proteus jit\n#endif\n'
    assert directives("a.F90", text, flag, compiler=flang) == [(f"a.F90:{line}", [])]
