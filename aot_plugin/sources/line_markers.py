"""Reads the lines with which a preprocessor says where its output came from."""

import os
import re

_MARKER = re.compile(r'^# *(?:line +)?(\d+) "((?:\\.|[^"\\])*)".*\n', re.MULTILINE)


def marked_path(name: str) -> str:
    """The path that a line marker spells with escapes."""

    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8)]) if escape[1] else escape[2]

    return os.fsdecode(re.sub(rb"\\(?:([0-7]{3})|(.))", byte, os.fsencode(name)))


def file_and_line(text: str, position: int, first_file: str) -> tuple[str, int]:
    start = position
    while (start := text.rfind("\n#", 0, start)) >= 0 and not _MARKER.match(text, start + 1):
        pass
    marker = _MARKER.match(text, start + 1)
    name, line = (marked_path(marker[2]), int(marker[1])) if marker else (first_file, 1)
    return name, line + text.count("\n", marker.end() if marker else 0, position)
