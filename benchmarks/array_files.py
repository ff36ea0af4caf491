"""A folder of small .npy files, and one large file of each kind, to Parquet, beside a NumPy loop.

Usage: python benchmarks/array_files.py [FILES]
"""

import sys
import tempfile
from pathlib import Path

import kaldi_native_io
import numpy as np
import pyarrow.parquet as pq
import safetensors.numpy
import torch
from commands import SEQTOOL, measure
from harness import against, heading, row

CLASSES = 32
LOOP = """
import sys, pathlib, numpy as np, pyarrow as pa, pyarrow.parquet as pq
paths = sorted(pathlib.Path(sys.argv[1]).glob("*.npy"))
arrays = [np.load(path) for path in paths]
frames = pa.FixedSizeListArray.from_arrays(np.concatenate(arrays).ravel(), arrays[0].shape[1])
logits = pa.ListArray.from_arrays(np.cumsum([0, *map(len, arrays)]), frames)
pq.write_table(pa.table({"id": [path.stem for path in paths], "logits": logits}), sys.argv[2])
"""


def utterances(count, longest):
    rng = np.random.default_rng(0)
    for index, frames in enumerate(rng.integers(1, longest, count)):
        yield f"u{index:07}", rng.standard_normal((frames, CLASSES), np.float32)


def small_files(folder, count):
    (source := folder / "logits").mkdir()
    for key, array in utterances(count, 100):
        np.save(source / key, array)
    ours, theirs = folder / "ours.parquet", folder / "theirs.parquet"
    commands = {
        "seqtool cat": [*SEQTOOL, "cat", source, "-q", "-o", ours],
        "np.load loop": [sys.executable, "-c", LOOP, source, theirs],
    }
    seconds, peaks = measure(commands.values(), rounds=2)
    assert pq.read_table(ours).equals(pq.read_table(theirs))
    heading(f"{count:,} .npy files", "", "seconds", "peak MB", "time beside seqtool's")
    for name, time, peak in zip(commands, seconds, peaks, strict=True):
        row(name, f"{time:.2f}", f"{peak / 1e6:.0f}", against(time / seconds[0], None))


def save_ark(arrays, path):
    with kaldi_native_io.FloatMatrixWriter(f"ark:{path}") as archive:
        for key, array in arrays.items():
            archive.write(key, array)


WRITERS = {
    ".ark": save_ark,
    ".npz": lambda arrays, path: np.savez(path, **arrays),
    ".pt": lambda arrays, path: torch.save(
        {k: torch.from_numpy(a) for k, a in arrays.items()}, path
    ),
    ".safetensors": safetensors.numpy.save_file,
}


def large_files(folder):
    arrays = dict(utterances(10_000, 1500))
    heading("One file of 10,000 arrays", "", "file MB", "seconds", "peak MB")
    for extension, write in WRITERS.items():
        write(arrays, path := folder / f"all{extension}")
        command = [*SEQTOOL, "cat", path, "-q", "-o", folder / "ours.parquet"]
        [seconds], [peak] = measure([command], rounds=1)
        row(extension, f"{path.stat().st_size / 1e6:.0f}", f"{seconds:.2f}", f"{peak / 1e6:.0f}")
        path.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        small_files(Path(name), int(sys.argv[1]) if sys.argv[1:] else 100_000)
        large_files(Path(name))
