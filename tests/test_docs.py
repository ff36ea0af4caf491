"""The manual's examples run, and print what their comments say."""

import doctest
import re
from importlib import import_module

import click
import pytest

import seqtool
from seqtool.cli import COMMANDS, cli
from tests.helpers.manual import run_examples
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
WITH_DOCTESTS = [p for p in sorted((ROOT / "seqtool").rglob("*.py")) if ">>> " in p.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path):
    if page.name in ("pytorch.md", "training-blocks.md"):
        pytest.skip("`make test-torch` and `make test-models` run these")
    run_examples(page, tmp_path)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def section_on(command):
    """Its own section, and what the manual says of all commands or of all that do CTC."""
    own = re.search(rf"^## (?:[\w-]+, )*{command}\b.*?(?=^## |\Z)", MANUAL, re.M | re.S)
    assert own, command
    commands, speech, layouts, vocabularies = (
        (ROOT / f"docs/{name}.md").read_text()
        for name in ("commands", "speech", "layouts", "vocabularies")
    )
    general = commands.partition("## activate")[0] + layouts
    of_ctc = speech.partition("## ctc-loss")[0] + vocabularies
    return own[0] + general + (of_ctc if "ctc" in command else "")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_spelling_of_every_option_is_in_the_manual(name):
    words = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", section_on(name)))
    for option in cli.get_command(None, name).params:
        if isinstance(option, click.Option) and not option.hidden:
            assert set(option.opts) <= words


def test_every_python_name_is_in_the_manual():
    page = (ROOT / "docs/python.md").read_text()
    for name in seqtool.__all__:
        assert re.search(rf"[`.]{name}\b", page), name
        assert getattr(seqtool, name).__name__ == name


@pytest.mark.parametrize("path", WITH_DOCTESTS, ids=lambda path: path.stem)
def test_doctests(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
    module = import_module(name.removesuffix(".__init__"))
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
