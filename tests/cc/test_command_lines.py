"""Taking a compiler's command line apart."""

import shlex

import pytest
from toolchains import run, script

from aot_plugin.toolchain.command import Input, flatten, parse_command
from aot_plugin.toolchain.options import split_words


def parse(line):
    return parse_command(shlex.split(line))


@pytest.mark.parametrize(
    ("line", "stage", "sources"),
    [
        ("clang -c a.c -o b.c", "object", {"a.c": "c"}),
        ("clang++ a.c b.o -lm c.cu", "link", {"a.c": "c++", "c.cu": "cuda"}),
        ("clang -c -include x.c -MF y.c -MT z.c -Xclang w.c a.cc", "object", {"a.cc": "c++"}),
        ("clang -xc++ a.txt -x none b.c c.txt", "link", {"a.txt": "c++", "b.c": "c"}),
        ("clang -S -c -x c -", "assembly", {"-": "c"}),
        ("clang -c -- -a.c", "object", {"-a.c": "c"}),
        ("ccache clang-22 --compile a.i", "object", {"a.i": "cpp-output"}),
        ("gcc -r a.o b.o -o c.o", "archive", {}),
        ("gcc -lmain -o app", "link", {}),
        ("clang -c -MM a.c", "query", {"a.c": "c"}),
        ("clang -c -x c++-header a.cpp", "query", {}),
        ("clang -v", "query", {}),
        ("gcc -print-file-name=libm.a a.o", "query", {}),
        ("nvcc a.cpp -x cu -dc -ccbin g++ -arch sm_90", "object", {"a.cpp": "cuda"}),
        ("nvcc --x=cu --output-file=b.cu --compile a.c", "object", {"a.c": "cuda"}),
        ("nvcc --std c++17 -Xcompiler -E -O 3 a.cu b.o", "link", {"a.cu": "cuda"}),
        ("nvcc -dlink a.o -o b.o", "archive", {}),
        ("nvcc --ptx a.cu", "query", {"a.cu": "cuda"}),
    ],
)
def test_the_stage_and_the_sources_are_found(line, stage, sources):
    command = parse(line)
    assert command.stage == stage
    assert command.sources == [Input(*source) for source in sources.items()]


def test_the_options_leave_out_all_that_a_build_system_watches():
    gnu = parse("clang -MD -MT a.o -MFa.d -Wp,-MMD,b.d -I 'x y' -c a.c -oa.o -O2")
    assert gnu.options == [("-I", "x y"), ("-O2",)]
    nvcc = parse("nvcc -odir out -MD -MF a.d --device-c a.cu -gencode=arch=compute_90,code=sm_90")
    assert nvcc.options == [("-gencode", "arch=compute_90,code=sm_90"), ("-rdc=true",)]


def test_response_files_nest_and_one_that_names_itself_is_left_to_the_compiler(tmp_path):
    outer, inner = tmp_path / "out er", tmp_path / "inner"
    outer.write_bytes(f'\ufeff-c\r\n"a b.c" @{inner}\r\n'.encode())
    inner.write_text(f"-DX='1 2' @{inner} @missing")
    words = flatten(parse_command(["clang", f"@{outer}"]).parts)
    assert words == ["-c", "a b.c", "-DX=1 2", f"@{inner}", "@missing"]
    inner.write_text('-I"x y"')
    words = flatten(parse_command(["nvcc", "--options-file", f"{inner},{inner}"]).parts)
    assert words == ["-Ix y", "-Ix y"]


def test_a_response_file_is_split_as_clang_splits_it(clang, tmp_path):
    text = r"""-DA=a\ b "-DB=\"q\"" -DC='it\'s'"x" -DD=é\\ '-DE=" "'"""
    (tmp_path / "flags").write_text(text, encoding="utf-8")
    plan = run(clang, "-###", "-E", "-xc", "-", f"@{tmp_path}/flags").stderr.splitlines()[-1]
    job = shlex.split(plan)
    expected = ["-D" + job[n + 1] for n, word in enumerate(job) if word == "-D"]
    assert split_words(text) == expected[:5]


def test_a_compiler_under_another_name_is_asked_what_it_is(clang, tmp_path):
    for name, real, family in [("mpicc", clang, "clang"), ("craycc", "gcc", "gcc")]:
        wrapper = script(tmp_path / name, f'exec {real} "$@"')
        assert parse_command([str(wrapper), "a.c"]).family == family
