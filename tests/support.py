"""Paths and small helpers that several test files use."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from seqtool import Ragged

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "sample_data"
SHARED = ROOT.parent / "shared" / "data"
SEQTOOL = [sys.executable, "-m", "seqtool"]
# Runs its arguments, and prints their status and peak memory. A child starts with its parent's
# peak, so this small process stands between.
PEAK_MEMORY = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(status, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def process(*arguments, **options):
    """Runs seqtool as a process of its own."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    command = [*SEQTOOL, *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, timeout=120, **options)


def ctc_rows(rng, shapes, classes, dtype, spread=2.0, blank=0):
    """Random logits and labels, one sequence for each (frames, labels) pair."""
    choices = np.delete(np.arange(classes), blank)
    logits = [rng.normal(0, spread, (frames, classes)).astype(dtype) for frames, _ in shapes]
    labels = [rng.choice(choices, length) for _, length in shapes]
    offsets = np.cumsum([0, *(frames for frames, _ in shapes)])
    return Ragged(np.concatenate(logits), offsets), Ragged.from_sequences(labels, np.int64)


def assert_losses(actual, expected, dtype):
    """The promised error of a CTC loss for logits of this type."""
    absolute, relative = (1e-9, 1e-9) if np.dtype(dtype) == np.float64 else (1e-4, 1e-7)
    np.testing.assert_allclose(actual, expected, rtol=relative, atol=absolute)
    assert (np.asarray(actual) >= 0).all()
