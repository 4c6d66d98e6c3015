"""Programs whose functions go through stubs print what their plain builds print."""

from pathlib import Path

import pytest
from clang_ir import ir_of
from toolchains import INCLUDE, proteus_cc, run, run_program

from aot_plugin.extraction.dispatch import add_dispatch
from aot_plugin.extraction.functions import extract
from proteus_py import ir

AWKWARD = Path(__file__).parent / "programs" / "awkward.cpp"

# A second specialization is for new values; a missing one, or a third, is a fault.
COMPILES = {
    **dict.fromkeys(["scalars", "weigh", "thread_state", "identities", "fibonacci", "fail"], 1),
    **dict.fromkeys(["inner", "outer", "größe::Shape::área", "größe::Shape::add"], 1),
    **dict.fromkeys(["structs", "counter", "dot<float>", "forall<lambda &>"], 2),
    "main::lambda": 1,
}


@pytest.mark.parametrize("flags", [("-O2",), ("-O0", "-g", "-fPIC", "-fno-discard-value-names")])
def test_abi_state_and_identity_survive_specializing(clangxx, flags, tmp_path):
    source = tmp_path / "größe app.cpp"
    source.write_bytes(b"\xef\xbb\xbf" + AWKWARD.read_bytes().replace(b"\n", b"\r\n"))
    run(clangxx, *flags, f"-I{INCLUDE}", source, "-o", tmp_path / "plain")
    assert proteus_cc(clangxx, *flags, source, "-o", tmp_path / "app").stderr == ""
    expected = run(tmp_path / "plain").stdout

    outcome = run_program(tmp_path / "app")
    assert (outcome.stdout, outcome.stderr) == (expected, "")
    assert {name: k["compiles"] for name, k in outcome.stats["kernels"].items()} == COMPILES
    assert outcome.stats["fallbacks"] == 0
    assert run_program(tmp_path / "app", PROTEUS_JIT="off").stdout == expected


@pytest.mark.parametrize("keep", [False, True])
def test_debug_info_is_kept_only_for_those_who_asked(clang, keep):
    source = """
    const char *text = "a, !dbg !1";
    JIT(1) __attribute__((pure)) int f(int n) {
    #pragma clang loop unroll(disable)
        for (int i = 0; i < n; i++) n -= text[i];
        return n;
    }"""
    module = ir.parse_module(ir_of(source, language="c"))
    add_dispatch(module, extract(module))
    if not keep:
        ir.strip_debug_info(module)
    rewritten = ir.print_module(module)
    assembly = run(clang, "-O2", "-S", "-x", "ir", "-", "-o-", input=rewritten)
    assert assembly.stderr == ""
    assert (".debug_info" in assembly.stdout) is keep
    assert "a, !dbg !1" in assembly.stdout
    assert "llvm.loop.unroll.disable" in rewritten
    assert "proteus_dispatch_v1" in assembly.stdout
