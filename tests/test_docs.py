"""The manual's examples run, and print what their comments say."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from importlib import import_module

import click
import pytest

import seqtool
from seqtool.cli import COMMANDS, cli
from tests.support import ROOT, SAMPLES, SEQTOOL

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
WITH_DOCTESTS = [p for p in sorted((ROOT / "seqtool").rglob("*.py")) if ">>> " in p.read_text()]
# These install or build, which other checks do.
SET_UP = re.compile(
    r"^(make|pip|python3 -m venv|\. ).*$|^.*(unzip|export|with_libraries|--device cuda).*$",
    re.MULTILINE,
)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path):
    if page.name == "pytorch.md":
        pytest.skip("`make test-torch` runs these")
    os.symlink(SAMPLES, tmp_path / "sample_data")
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S):
        prelude = f'set -eo pipefail; seqtool() {{ {shlex.join(SEQTOOL)} "$@"; }}\n'
        prelude += f'python() {{ {shlex.quote(sys.executable)} "$@"; }}\n'
        shell = ["bash", "-c", prelude + SET_UP.sub("", code)]
        command = shell if language == "sh" else [sys.executable, "-c", code]
        run = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
        assert run.returncode == 0, (code, run.stderr)
        if promised := re.findall(r"^# (.*)", code, re.MULTILINE):
            assert run.stdout.decode().splitlines() == promised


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
    module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
