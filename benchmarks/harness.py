"""Timing and reporting for the benchmarks."""

import platform
import time
from pathlib import Path

import numpy as np

from seqtool import Ragged

SPEECH = Path(__file__).resolve().parents[2] / "shared/data/speech/speech.parquet"


def best_times(*contenders, seconds=0.5, rounds=5):
    """Each contender's best time. They take turns, so that a noisy spell hits them all."""
    best = [float("inf")] * len(contenders)
    for _ in range(rounds):
        for i, contender in enumerate(contenders):
            deadline = time.perf_counter() + seconds / rounds
            while True:
                start = time.perf_counter()
                contender()
                end = time.perf_counter()
                best[i] = min(best[i], end - start)
                if end > deadline:
                    break
    return best


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ms(seconds):
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:.0f}"


def against(ratio, target, at_most=False):
    """A measured ratio beside its target."""
    text = f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"
    if target is None:
        return text
    met = ratio <= target if at_most else ratio >= target
    return f"{text} (target {target}x{'' if met else ', MISSED'})"


def random_ctc(rows, frames, labels, classes):
    rng = np.random.default_rng(0)
    logits = rng.standard_normal((rows * frames, classes), np.float32)
    ids = rng.integers(1, classes, rows * labels, np.int32)
    return Ragged(logits, np.arange(rows + 1) * frames), Ragged(ids, np.arange(rows + 1) * labels)


def ctc_workloads():
    """Name -> (logits, labels). The real speech is left out where it is absent."""
    workloads = {}
    if SPEECH.exists():
        import pyarrow.parquet as pq

        table = pq.read_table(SPEECH)
        workloads["speech"] = tuple(Ragged.from_arrow(table[c]) for c in ("logits", "labels"))
    for shape in [(128, 150, 40, 32), (64, 500, 150, 32), (32, 150, 20, 5000)]:
        workloads["{} x T{} L{} C{}".format(*shape)] = random_ctc(*shape)
    return workloads
