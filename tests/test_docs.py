"""The manual's examples run, and print what their comments say."""

import os
import re
import shlex
import subprocess
import sys

import click
import pytest

import seqtool
from seqtool.cli import COMMANDS, cli
from tests.support import ROOT, SAMPLES, SEQTOOL

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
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
        shell = ["bash", "-c", prelude + SET_UP.sub("", code)]
        command = shell if language == "sh" else [sys.executable, "-c", code]
        run = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
        assert run.returncode == 0, (code, run.stderr)
        if promised := re.findall(r"^# (.*)", code, re.MULTILINE):
            assert run.stdout.decode().splitlines() == promised


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_command_option_and_function_is_in_the_manual():
    for name in COMMANDS:
        assert re.search(rf"^## .*\b{name}\b", MANUAL, re.MULTILINE), name
        for option in cli.get_command(None, name).params:
            if isinstance(option, click.Option):
                assert any(re.search(rf"{flag}\b", MANUAL) for flag in option.opts), option.opts
    for name in seqtool.__all__:
        assert name in MANUAL
        assert getattr(seqtool, name).__name__ == name
