"""Strides, hashes, `chunk` and `overlap`: kernels on one thread, and commands beside their peers.

Usage: python benchmarks/windows.py [TOKENS]
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import against, best_times, heading, processor, row

import seqtool
from seqtool import Ragged

VOCABULARY, WIN, BENCHMARK_TOKENS = 50_257, 13, 500_000
# A child starts with its parent's peak memory, so this small process stands between.
MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], shell=True).pid, 0)
assert status == 0
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)
"""
# It trusts the hashes and counts only the matches, which is less than `overlap` does.
POLARS_JOIN = f"""
import polars as pl

def hashes(path):
    steps = pl.scan_parquet(path).explode("input_ids")
    window = pl.struct(pl.col("input_ids").shift(-k).alias(str(k)) for k in range({WIN}))
    is_full = pl.col("id") == pl.col("id").shift(1 - {WIN})
    return steps.select("id", hash=window.hash(), is_full=is_full).filter("is_full")

found = hashes("train.parquet").join(hashes("benchmark.parquet"), on="hash", how="semi")
counts = found.group_by("id").len("matches")
table = pl.scan_parquet("train.parquet").join(counts, on="id", how="left", maintain_order="left")
table.with_columns(pl.col("matches").fill_null(0)).sink_parquet("peer.parquet")
"""
DUCKDB_PIECES = """
import duckdb

duckdb.sql('''COPY (
    SELECT id, input_ids[chunk_start + 1 : chunk_start + 512] AS input_ids, chunk_start
    FROM (SELECT *, unnest(range(0, greatest(len(input_ids) - 128, 1), 384)) AS chunk_start
          FROM 'train.parquet')
) TO 'peer.parquet' (COMPRESSION zstd)''')
"""


def documents(count, seed):
    """That many tokens by Zipf's law, in documents of skewed lengths."""
    rng = np.random.default_rng(seed)
    tokens = (VOCABULARY ** rng.random(count)).astype(np.int32)
    ends = np.cumsum(rng.lognormal(6.4, 1, count // 500).astype(np.int64) + 1)
    return Ragged(tokens, [0, *ends[ends < count], count])


def write_inputs(folder, count):
    train, benchmark = documents(count, 0), documents(BENCHMARK_TOKENS, 1)
    rng = np.random.default_rng(2)
    for _ in range(count // 20_000):
        start, source = rng.integers(count - 100), rng.integers(BENCHMARK_TOKENS - 100)
        train.values[start : start + 100] = benchmark.values[source : source + 100]
    for name, tokens in [("train", train), ("benchmark", benchmark)]:
        table = pa.table({"id": np.arange(len(tokens)), "input_ids": tokens.to_arrow()})
        pq.write_table(table, folder / f"{name}.parquet", row_group_size=2000)


def kernels():
    tokens, benchmark = documents(2_000_000, 0), documents(BENCHMARK_TOKENS, 1)
    windows = partial(seqtool.enumerate_windows, tokens, threads=1)
    hashes = partial(seqtool.hash_windows, tokens, threads=1)
    overlap = partial(seqtool.overlap, tokens, WIN, threads=1)
    heading("2M int32 tokens in memory, one thread", "work", "ns a token", "time over copying")
    for name, work in {
        "windows of 3": partial(windows, 3),
        "windows of 3, padded on the left": partial(windows, 3, pad_side="left"),
        "windows of 16, stride 4": partial(windows, 16, stride=4),
        "hashes of 2": partial(hashes, 2),
        "hashes of 13": partial(hashes, 13),
        "hashes of 200": partial(hashes, 200),
        "hashes of 13, in buckets": partial(hashes, 13, 1_000_003),
    }.items():
        ours, copying = best_times(work, work().values.copy)
        row(name, f"{ours / len(tokens.values) * 1e9:.2f}", against(ours / copying, None))
    for name, work in {
        "overlap, with building the set": partial(overlap, benchmark),
        "repeats": partial(overlap, repeats=True),
    }.items():
        row(name, f"{best_times(work)[0] / len(tokens.values) * 1e9:.2f}", "")


def measured(folder, work, who, command, runs=3):
    """Reports the fastest run, and gives its wall time."""
    call = [sys.executable, "-S", "-c", MEASURE, command]
    results = [subprocess.check_output(call, cwd=folder).split()[-3:] for _ in range(runs)]
    wall, cpu, peak = min(tuple(map(float, each)) for each in results)
    row(work, who, f"{wall:.2f}", f"{cpu:.2f}", f"{peak / 1e6:.0f}")
    return wall


def commands(folder, count):
    tool = f"{sys.executable} -m seqtool"

    def compare(work, arguments, peer, script, column, target=None):
        ours = measured(folder, work, "seqtool", f"{tool} {arguments} -q -o out.parquet")
        (folder / "peer.py").write_text(script)
        theirs = measured(folder, "", peer, f"{sys.executable} peer.py", runs=2)
        results = [pq.read_table(folder / f"{name}.parquet")[column] for name in ("out", "peer")]
        assert results[0].equals(results[1].cast(results[0].type))
        row("", "speed-up", against(theirs / ours, target), "", "")

    heading(f"{count:,} tokens, whole commands", "work", "tool", "wall s", "CPU s", "peak MB")
    overlap = f"overlap --win {WIN} --against benchmark.parquet train.parquet"
    compare("`overlap --win 13` against 500,000", overlap, "Polars", POLARS_JOIN, "matches", 5)
    pieces = "chunk --size 512 --stride 384 train.parquet"
    compare("`chunk --size 512 --stride 384`", pieces, "DuckDB", DUCKDB_PIECES, "input_ids")
    for arguments in [
        "cat",
        "overlap --win 13 --repeats",
        "chunk --size 1024 --concat --eos 50256",
        "enumerate --win 13 --hash --drop input_ids",
    ]:
        command = f"{tool} {arguments} train.parquet -q -o out.parquet"
        measured(folder, f"`{arguments}`", "seqtool", command)


def main(count):
    print(processor())
    kernels()
    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name), count)
        commands(Path(name), count)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000_000)
