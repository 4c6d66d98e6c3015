"""The metadata of a lifted module: what is known of its loops, and its lines in the source."""

import os
from collections.abc import Mapping

from ....ir.syntax import quoted
from ....ptx import Location
from ...passes.pragmas import ROLLED, UNROLLED_BEFORE


class Hints:
    def __init__(self, files: Mapping[int, str]) -> None:
        self._nodes: list[str] = []
        self._known: dict[str, str] = {}
        self._paths = {number: path[1:-1] for number, path in files.items()}
        self._unit = ""
        if files:
            unit = f"language: DW_LANG_C_plus_plus, file: {self._file(min(files))}"
            self._unit = self._new(
                f"distinct !DICompileUnit({unit}, emissionKind: DebugDirectivesOnly)"
            )

    def _new(self, text: str) -> str:
        self._nodes.append(
            text.replace("SELF,", f"!{len(self._nodes)},", text[:10] == "distinct !")
        )
        return f"!{len(self._nodes) - 1}"

    def _node(self, text: str) -> str:
        if text not in self._known:
            self._known[text] = self._new(text)
        return self._known[text]

    def _file(self, number: int) -> str:
        folder, name = map(quoted, os.path.split(self._paths.get(number, "")))
        return self._node(f"!DIFile(filename: {name}, directory: {folder})")

    def loop(self, is_rolled: bool, is_fixed: bool) -> str:
        """The user's compiler has unrolled what it saw fit, so LLVM is to unroll a loop only for
        what folding tells it. `is_rolled` is `.pragma "nounroll"`, which that compiler also gives
        to the remainder of a loop. `is_fixed` says that no argument changes how often it runs."""
        names = [UNROLLED_BEFORE]
        names += ["llvm.loop.unroll.disable" if is_fixed else ROLLED] * is_rolled
        hints = [self._node(f'!{{!"{name}"}}') for name in names]
        return self._new(f"distinct !{{SELF, {', '.join(hints)}}}")

    def function(self, name: str) -> str:
        """Empty if the module has no lines."""
        if not self._unit:
            return ""
        file, type_ = self._file(min(self._paths)), self._node("!DISubroutineType(types: !{})")
        fields = f"name: {quoted(name)}, file: {file}, type: {type_}, unit: {self._unit}"
        return self._new(f"distinct !DISubprogram({fields}, spFlags: DISPFlagDefinition)")

    def place(self, function: str, at: Location) -> str:
        """What follows an instruction."""
        if not function:
            return ""
        fields = f"scope: {function}, file: {self._file(at.file)}, discriminator: 0"
        scope = self._node(f"!DILexicalBlockFile({fields})")
        line, column = at.line & 0x7FFFFFFF, min(at.column, 0xFFFF)
        return (
            f", !dbg {self._node(f'!DILocation(line: {line}, column: {column}, scope: {scope})')}"
        )

    def text(self) -> str:
        lines = []
        if self._unit:
            version = self._node('!{i32 2, !"Debug Info Version", i32 3}')
            lines = [f"!llvm.dbg.cu = !{{{self._unit}}}", f"!llvm.module.flags = !{{{version}}}"]
        return "\n".join([*lines, *(f"!{n} = {text}" for n, text in enumerate(self._nodes))])
