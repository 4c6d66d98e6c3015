"""The ELF reader, against binutils."""

import contextlib
import re

import pytest
from toolchains import run

from proteus_py.core import elf

SOURCE = 'extern int puts(const char *); int counter = 7; int main(void) { return puts("hi"); }'


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elf")
    (folder / "a.c").write_text(SOURCE)
    run("cc", "-c", folder / "a.c", "-o", folder / "a.o")
    run("cc", "-Wl,--build-id=0x0123456789", folder / "a.o", "-o", folder / "a")
    return folder


def test_an_object_is_read_as_readelf_reads_it(built):
    file = elf.Elf((built / "a.o").read_bytes())
    sections = file.sections()
    listed = re.findall(r"\[ *[1-9]\d*\] (\S+)", run("readelf", "-SW", built / "a.o").stdout)
    assert (file.type, [section.name for section in sections[1:]]) == (elf.RELOCATABLE, listed)
    symbols, _ = elf.symbols_in(sections)
    (counter,) = (symbol for symbol in symbols if symbol.name == "counter")
    assert sections[counter.section].body[counter.start :][: counter.size] == b"\7\0\0\0"
    assert "puts" in {symbols[n].name for each in sections for n in each.relocated_symbols()}


def test_an_executable_has_an_interpreter_and_its_notes(built):
    file = elf.Elf((built / "a").read_bytes())
    assert elf.INTERPRETER in [segment.type for segment in file.segments()]
    assert (3, bytes.fromhex("0123456789")) in file.notes()


def test_more_sections_than_the_header_can_count(tmp_path):
    (tmp_path / "a.s").write_text("".join(f".section s{n}\n" for n in range(66_000)) + ".byte 9\n")
    run("cc", "-c", tmp_path / "a.s", "-o", tmp_path / "a.o")
    bodies = {each.name: each.body for each in elf.Elf((tmp_path / "a.o").read_bytes()).sections()}
    assert (bodies["s0"], bodies["s65999"]) == (b"", b"\x09")


def test_damage_raises_nothing_but_value_error(built):
    whole = (built / "a.o").read_bytes()
    for at in range(len(whole)):
        with pytest.raises(ValueError, match="cut short"):
            elf.Elf(whole[:at]).sections()
        with contextlib.suppress(ValueError):
            file = elf.Elf(whole[:at] + b"\xff" + whole[at + 1 :])
            list(file.notes()), elf.symbols_in(file.sections())
