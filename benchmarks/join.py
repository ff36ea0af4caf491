"""`cat --join` as a whole process: its CPU time and its peak memory, mapped pages included.

Usage: python benchmarks/join.py [SIDE_ROWS]
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from harness import best_times, heading, processor, row

# A child starts with its parent's peak memory, so this small process stands between.
MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
assert status == 0
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""
POLARS_UPDATE = """
import polars as pl
new = pl.read_csv("new.tsv", separator="\\t")
pl.read_parquet("ids.parquet").update(new, on="id").write_parquet("out.parquet")
"""
FEW = 100_000


def worded(before, numbers, after=""):
    return pc.binary_join_element_wise(before, pa.array(numbers).cast(pa.string()), after, "")


def write_inputs(folder, rows):
    numbers, shuffled = np.arange(rows), np.random.default_rng(0).permutation(rows)
    ids, texts = worded("utt", numbers), worded("this is what is said in recording ", numbers)
    pq.write_table(pa.table({"id": ids, "text": texts}), folder / "ids.parquet")
    paths = worded("/data/clips/utt", numbers, ".wav")
    pq.write_table(pa.table({"path": paths, "text": texts}), folder / "paths.parquet")
    with open(folder / "text", "w") as file:
        file.writelines(f"utt{n} this is what is said in recording {n}\n" for n in range(rows))
    (folder / "texts").mkdir()
    for n in shuffled[:FEW]:
        (folder / f"texts/utt{n}.txt").write_text(f"this is what is said in recording {n}\n")
    pq.write_table(pa.table({"id": worded("utt", shuffled[:FEW])}), folder / "few.parquet")
    pq.write_table(pa.table({"id": worded("utt", shuffled)}), folder / "all.parquet")


def time_an_update(folder, rows):
    (folder / "new.tsv").write_text(
        "id\ttext\n" + "".join(f"utt{n}\tnew\n" for n in range(0, rows, 1000))
    )
    ours = ["-m", "seqtool", "cat", "ids.parquet", "--update", "new.tsv", "-q", "-o", "out.parquet"]
    commands = ours, ["-c", POLARS_UPDATE]
    runs = [partial(subprocess.run, [sys.executable, *x], cwd=folder, check=True) for x in commands]
    heading("--update of one row in a thousand", "rows", "seconds", "Polars")
    row(f"{rows:,}", *(f"{seconds:.2f}" for seconds in best_times(*runs, rounds=3)))


def main(rows):
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name), rows)
        heading(f"--join on {processor()}", "input rows", "side", "CPU s", "peak MB")
        for given, side, words in [
            ("few", "ids.parquet", f"{rows:,} rows of Parquet"),
            ("all", "ids.parquet", "the same"),
            ("few", "paths.parquet", "the same, with paths as keys"),
            ("few", "text", f"{rows:,} lines of text"),
            ("few", "texts", f"{FEW:,} .txt files"),
        ]:
            command = [sys.executable, "-m", "seqtool", "cat", f"{given}.parquet", "--join", side]
            measured = [sys.executable, "-S", "-c", MEASURE, *command, "-q", "-o", "out.parquet"]
            seconds, peak = map(float, subprocess.check_output(measured, cwd=folder).split())
            count = FEW if given == "few" else rows
            row(f"{count:,}", words, f"{seconds:.1f}", f"{peak / 1e6:.0f}")
        time_an_update(folder, rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
