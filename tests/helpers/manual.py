"""Runs the examples on a page of the manual."""

import os
import re
import shlex
import subprocess
import sys

from tests.support import SAMPLES, SEQTOOL

# These install or build, which other checks do.
SET_UP = re.compile(
    r"^(make|pip|python3 -m venv|\. ).*$|^.*(unzip|export|with_libraries|--device cuda).*$",
    re.MULTILINE,
)


def run_examples(page, tmp_path):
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
