"""What the manual links to and names exists."""

import re
import shlex

import pytest
from pages import PAGES, PATHS, Page
from toolchains import ROOT

from proteus_py import cli
from proteus_py.core.config import VARIABLES

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", page.prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    found = re.findall(r"\]\(([^)]*)\)", re.sub(r"`[^`]*`", "", page.prose))
    return [link for link in found if "://" not in link]


def test_no_page_hides_another_of_its_name():
    assert len(PAGES) == len(PATHS)


@pytest.mark.parametrize(
    "page", [*PAGES.values(), Page(ROOT / "CHANGELOG.md")], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.path.parent / path if path else page.path
        assert target.exists(), link
        assert not anchor or anchor in anchors(PAGES[target.stem]), link


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in links(PAGES["README"])}
    assert {str(path.relative_to(ROOT)) for path in PATHS} - listed == {"README.md"}


@each_page
def test_the_programs_and_variables_of_commands_exist(page):
    for module in re.findall(r"python -m (kernels[\w.]*\w)", page.text):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module
    variables = {*VARIABLES.values(), "PROTEUS_DISABLE", "PROTEUS_CUDA", "PROTEUS_TRACE_OUTPUT"}
    commands = "".join(block.text for block in page.blocks if block.language in ("sh", "console"))
    assert set(re.findall(r"\b(PROTEUS_\w+)=", commands)) <= variables


def test_commands_that_cannot_be_run_here_have_real_options(monkeypatch):
    class Parsed(Exception):
        pass

    def parse_only(parser, words):
        assert parser.parse_known_args(words)[1] == []
        raise Parsed

    monkeypatch.setattr("argparse.ArgumentParser.parse_args", parse_only)
    texts = [b.text for page in PAGES.values() for b in page.blocks if b.language == "sh"]
    lines = re.findall(r"^proteus-py (.*)", "".join(texts), re.MULTILINE)
    assert lines
    for line in lines:
        with pytest.raises(Parsed):
            cli.main(shlex.split(line, comments=True))
