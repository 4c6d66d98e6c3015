"""Reads the manual, and runs a page's examples as a reader would, in a folder of their own.

| Block | Is |
|---|---|
| One whose first line is a comment with a file's name | Written to that file |
| `console` | Run. Each `$` command must print what follows it, where `...` is any text |
| Any other in `python` | Part of the page's one program, which runs after the commands |
| `text` | What that program prints, or a part of it |
| One with `gpu` after its language | Left out where there is no GPU |
| `sh`, and fragments of other languages | For the reader's own files or machine, and not run |
"""

import re
from dataclasses import dataclass

from toolchains import PATH, ROOT, require, run

_BLOCK = re.compile(r"^```(\w*)( gpu)?\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
_FILE = re.compile(r"(?://|#|!) (\w+\.\w+)\n")
_STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_TYPED = re.compile(r"^\(Pdb\) (.*\n)", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    language: str
    needs_gpu: bool
    text: str

    @property
    def file(self):
        return (named := _FILE.match(self.text)) and named[1]


def _is_shown_by(expected, printed):
    """The widths of columns depend on the figures in them."""
    expected, printed = re.sub(" +", " ", expected), re.sub(" +", " ", printed)
    return re.fullmatch(".*".join(map(re.escape, expected.split("..."))), printed, re.DOTALL)


class Page:
    def __init__(self, path):
        self.path, self.name, self.text = path, path.stem, path.read_text()
        self.blocks = [Block(a, bool(b), c) for a, b, c in _BLOCK.findall(self.text)]
        self.prose = _BLOCK.sub("", self.text)

    def _chosen(self, language, on_gpu):
        blocks = [each for each in self.blocks if each.language == language and not each.file]
        return [block.text for block in blocks if on_gpu or not block.needs_gpu]

    def program(self, on_gpu=False):
        return "".join(self._chosen("python", on_gpu))

    def steps(self, on_gpu=False):
        """Each command, and what it prints."""
        return [step for text in self._chosen("console", on_gpu) for step in _STEP.findall(text)]

    def run(self, folder, on_gpu=False, path=PATH):
        """In the default mode."""
        for block in self.blocks:
            if block.file:
                (folder / block.file).write_text(block.text)
        for line, _ in self.steps(on_gpu):
            for tool in re.findall(r"\b(?:proteus-(?:cc|py)|[cf]lang\S*-22|cmake)(?= )", line):
                require(tool)
        place = {"cwd": folder, "PATH": path, "PROTEUS_JIT": ""}
        for line, expected in self.steps(on_gpu):
            typed, fails = "".join(_TYPED.findall(expected)), expected.startswith("Traceback")
            shell = ("sh", "-c", f"exec 2>&1; {line}")
            printed = run(*shell, check=not fails, input=typed, **place).stdout
            assert _is_shown_by(_TYPED.sub("(Pdb) ", expected), printed), f"$ {line}\n{printed}"
        if program := self.program(on_gpu):
            (folder / "page.py").write_text(f"{program}print('the end')")
            result = run("python", "page.py", **place)
            assert "Warning" not in result.stderr, result.stderr
            expected = "...".join(["", *self._chosen("text", on_gpu), "the end\n"])
            assert _is_shown_by(expected, result.stdout), result.stdout


PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {path.stem: Page(path) for path in PATHS}
