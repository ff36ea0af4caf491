"""Runs an installed seqtool on the samples of the source tree that is named as the argument.

It needs only seqtool's own dependencies, so that a missing one shows.
"""

import platform
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import seqtool
from seqtool.kernels import cpu, pool

COMMAND = Path(sys.executable).with_name("seqtool")


def rows_written_by(*arguments):
    subprocess.run([COMMAND, *arguments, "--quiet", "-o", "result.parquet"], check=True)
    rows = pq.read_table("result.parquet").to_pylist()
    Path("result.parquet").unlink()
    return rows


def textbook_ctc_loss(logits, labels):
    """The forward recursion in float64, with class 0 as the blank."""
    logits = np.array(logits, np.float64)
    log_probabilities = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    states = np.zeros(2 * len(labels) + 1, int)
    states[1::2] = labels
    may_skip = states[2:] != states[:-2]
    paths = np.full(len(states), -np.inf)
    paths[0] = 0
    for frame in log_probabilities:
        before = paths.copy()
        paths[1:] = np.logaddexp(paths[1:], before[:-1])
        paths[2:] = np.logaddexp(paths[2:], np.where(may_skip, before[:-2], -np.inf))
        paths += frame[states]
    return -np.logaddexp.reduce(paths[-2:])


def check_ctc_loss(speech, build):
    rows = pq.read_table(speech).to_pylist()
    expected = [textbook_ctc_loss(row["logits"], row["labels"]) for row in rows]
    results = rows_written_by("ctc-loss", speech, "--keep", "id", "--kernel", build)
    assert [result["id"] for result in results] == [row["id"] for row in rows]
    losses = [result["loss"] for result in results]
    np.testing.assert_allclose(losses, expected, rtol=1e-7, atol=1e-4)


def check_enumerate(tokens):
    expected = [
        [[*row, 0, 0][start : start + 3] for start in range(len(row))]
        for row in pq.read_table(tokens)["tokens"].to_pylist()
    ]
    results = rows_written_by("enumerate", "--win", "3", tokens)
    assert [result["windows"] for result in results] == expected


def check_large_lists():
    """Enough for seqtool to decode them itself, in a type that it widens itself."""
    values = np.linspace(-9, 9, 200_000).astype(np.float16)
    lists = pa.ListArray.from_arrays([0, 70_000, len(values)], values)
    pq.write_table(pa.table({"x": lists}), "halves.parquet")
    results = rows_written_by("activate", "relu", "halves.parquet")
    assert [value for result in results for value in result["x"]] == values.clip(0).tolist()


def check_cuda_sources(original):
    packaged = files("seqtool") / "kernels" / "cuda" / "src"
    names = sorted(path.name for path in original.iterdir())
    assert names
    assert sorted(path.name for path in packaged.iterdir()) == names


def main(source):
    assert Path(seqtool.__file__).is_relative_to(sys.prefix), seqtool.__file__
    builds = list(cpu.BUILDS)[: cpu._library("baseline").widest_build() + 1]
    assert pool.choose("ctc_loss", "float32", pool.Target()).name == builds[-1]
    for build in builds:
        check_ctc_loss(source / "sample_data" / "speech.parquet", build)
    check_enumerate(source / "sample_data" / "tokens.parquet")
    check_large_lists()
    check_cuda_sources(source / "seqtool" / "kernels" / "cuda" / "src")
    print(f"passed on Python {platform.python_version()} with {', '.join(builds)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
