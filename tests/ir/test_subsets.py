"""Copying, stripping and moving give the same module whether or not its bodies are parsed."""

import llvmlite.binding as llvm
import pytest

from proteus_py import ir

UNIT = f"""
%struct.Inner = type {{ i32 }}
%struct.Outer = type {{ %struct.Inner, i64 }}
%struct.Unused = type {{ i8 }}
@text = constant [10 x i8] c"a, !dbg !3"
@table = constant [200 x i32] [{", ".join(f"i32 {n}" for n in range(200))}]
@state = global %struct.Outer zeroinitializer

define i32 @f(i32 %n, ptr %g) #0 !dbg !3 {{
  br label %loop
loop:
    #dbg_value(ptr @state, !6, !DIExpression(), !5)
  %o = alloca %struct.Outer
  %r = call i32 @f(i32 %n, ptr @f), !dbg !5
  call void asm "@state %x(, !dbg !5, ", ""(), !dbg !5
  %v = load i32, ptr @table, !dbg !5
  br label %loop, !dbg !5, !llvm.loop !7
}}

define void @other(ptr %g) #1 {{
  call void %g(ptr @text)
  ret void
}}

attributes #0 = {{ nounwind }}
attributes #1 = {{ cold }}
!llvm.dbg.cu = !{{!0}}
!llvm.module.flags = !{{!2, !9}}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "a, b).c", directory: "")
!2 = !{{i32 2, !"Debug Info Version", i32 3}}
!3 = distinct !DISubprogram(name: "f", file: !1, type: !4, spFlags: DISPFlagDefinition, unit: !0)
!4 = !DISubroutineType(types: !{{}})
!5 = !DILocation(line: 1, scope: !3)
!6 = !DILocalVariable(name: "p", scope: !3)
!7 = distinct !{{!7, !5, !8}}
!8 = !{{!"llvm.loop.mustprogress"}}
!9 = !{{i32 1, !"wchar_size", i32 4}}
"""


def by_llvm(text):
    module = llvm.parse_assembly(text, llvm.create_context())
    module.verify()
    return str(module)


@pytest.fixture(params=["as text", "parsed"])
def module(request):
    module = ir.parse_module(UNIT)
    for function in module.functions if request.param == "parsed" else ():
        function.parse_body()
    return module


def test_uses_leave_out_strings_and_debug_records(module):
    f, other = module.functions
    uses = [(used.name, is_call) for used, is_call in f.direct_uses()]
    assert uses == [("f", True), ("f", False), ("table", False)]
    assert (f.has_indirect_call, other.has_indirect_call) == (False, True)
    assert (f.subprogram, other.subprogram) == ("!3", "")


def test_stripping_keeps_hints_and_the_programs_own_text(module):
    ir.strip_debug_info(module)
    text = by_llvm(ir.print_module(module))
    assert "!DI" not in text
    assert "Debug Info Version" not in text
    for kept in ('c"a, !dbg !3"', '"@state %x(, !dbg !5, "', "loop.mustprogress", "wchar_size"):
        assert kept in text


def test_a_subset_has_only_what_it_uses_and_leaves_the_whole_alone(module):
    before, subset = ir.print_module(module), ir.Subset(module)
    f = subset.symbol("f")
    subset.keep([f, subset.symbol("table")])
    ir.strip_debug_info(subset, named=())
    f.rename("g")
    text = subset.print("t")
    assert f.body, "it was parsed"
    assert "%t0 = type { %t1, i64 }" in by_llvm(text)
    assert "i32 199]" in text
    assert not [word for word in ("struct", "cold", "@other", "@f") if word in text]
    assert ir.print_module(module) == before


@pytest.mark.parametrize(
    ("type_", "element", "is_plain"),
    [
        ("i32", "7", True),
        ('%"a [b"', '{ i8 1, [2 x i8] c"]@" }', True),
        ("[1 x [2 x float]]", "[[2 x float] [float 1.0, float 2.0]]", True),
        ("{ [1 x i8], ptr }", "{ [1 x i8] [i8 1], ptr @t }", False),
    ],
)
def test_a_large_table_stays_text_unless_it_names_a_global(type_, element, is_plain):
    value = ", ".join([f"{type_} {element}"] * 200)
    text = f'%"a [b" = type {{ i8, [2 x i8] }}\n@t = global [200 x {type_}] [{value}], align 64'
    table = (module := ir.parse_module(text)).variable("t")
    assert isinstance(table.initializer, ir.Literal) is is_plain
    assert table.references() == [table] * (not is_plain)
    assert by_llvm(ir.print_module(module)) == by_llvm(text)


def test_a_body_moves_and_the_uses_stay(module):
    other = module.function("other")
    moved = other.move_body("moved")
    assert (other.is_defined, other.parameters) == (False, [])
    assert [user.opcode for user in moved.parameters[0].users] == ["call"]
    assert "define void @moved(ptr %g) #1" in by_llvm(ir.print_module(module))


def test_a_field_of_debug_info_may_hold_any_text(module):
    assert module.metadata.fields("!1") == {"filename": '"a, b).c"', "directory": '""'}
    ir.emit_no_debug_info(module)
    assert "emissionKind: NoDebug" in by_llvm(ir.print_module(module))
