"""Converts JSON Lines and CSV to Parquet, beside Polars.

    python benchmarks/text_tables.py [MEGABYTES]

Each input is that large (2000 by default), and lies in TMPDIR while it is timed.
"""

import csv
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import against, heading, processor, row

RNG = np.random.default_rng(0)
WORDS = ["".join(RNG.choice(list("etaoinshrdlué"), size)) for size in RNG.integers(2, 10, 5000)]
POLARS = "import polars, sys; polars.scan_{}(sys.argv[1]).sink_parquet(sys.argv[2])"
# A child inherits its parent's peak memory, so a small process starts the one that is measured.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)"""


def words(count):
    return " ".join(WORDS[index] for index in RNG.integers(0, len(WORDS), count))


def tokens():
    return {"tokens": RNG.integers(0, 50_000, RNG.integers(100, 1000)).tolist()}


def document():
    return {"text": f'{words(200)}\n"{words(200)}"', "meta": {"day": "2020-01-02", "score": 0.5}}


def matrix():
    return {"logits": RNG.normal(size=(RNG.integers(50, 300), 32)).round(6).tolist()}


def utterance():
    return {"text": words(12), "seconds": round(RNG.uniform(1, 30), 2), "votes": RNG.poisson(3)}


def some_rows(make, suffix, header=False):
    """About 1 MB of them, or the header."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    while text.tell() < (1 if header else 10**6):
        made = {"id": f"row{RNG.integers(10**12)}", **make()}
        if suffix == "csv":
            writer.writerow(made if header else made.values())
        else:
            print(json.dumps(made), file=text)
    return text.getvalue().encode()


def write_input(path, make, megabytes):
    """No part comes again within a row group, where compression would gain by it."""
    suffix = path.suffix[1:]
    parts = [some_rows(make, suffix) for _ in range(min(megabytes, 300))]
    with open(path, "wb") as file:
        file.write(some_rows(make, suffix, header=True))
        file.writelines(parts[index % len(parts)] for index in range(megabytes))


def measure(*arguments):
    """Wall seconds, CPU seconds and peak bytes."""
    start = time.perf_counter()
    said = subprocess.check_output([sys.executable, "-c", MEASURE, sys.executable, *arguments])
    return time.perf_counter() - start, *map(float, said.split())


def main(megabytes=2000):
    title = f"{megabytes} MB to Parquet on {os.cpu_count()} cores of {processor()}"
    heading(title, "input", "s", "Polars", "ratio", "CPU s", "Polars", "ratio", "MB", "Polars")
    for name, make, suffix in [
        ("token lists", tokens, "jsonl"),
        ("documents", document, "jsonl"),
        ("float matrices", matrix, "jsonl"),
        ("short rows", utterance, "jsonl"),
        ("short rows", utterance, "csv"),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            source, output = Path(folder, f"in.{suffix}"), Path(folder, "out.parquet")
            write_input(source, make, megabytes)
            polars = POLARS.format("csv" if suffix == "csv" else "ndjson")
            ours = measure("-m", "seqtool", "cat", source, "-o", output, "-q")
            theirs = measure("-c", polars, source, output)
        target = 1.5 if suffix == "jsonl" else None
        cells = []
        for own, other in zip(ours[:2], theirs[:2], strict=True):
            cells += [f"{own:.1f}", f"{other:.1f}", against(own / other, target, at_most=True)]
        row(f"{name}, {suffix}", *cells, f"{ours[2] / 1e6:.0f}", f"{theirs[2] / 1e6:.0f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
