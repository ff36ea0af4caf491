"""Every command, from the shell and from Python, on a tiny and a large input, beside its peer.

Usage: python benchmarks/survey.py [--data FOLDER] [WORD]...

With words, only the jobs whose names hold one of them run. A new feature adds a line to JOBS.
"""

import argparse
import os
import shlex
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import peers
import polars as pl
import pyarrow.parquet as pq
import survey_inputs
from commands import HERE, SAMPLES, SEQTOOL, measure
from harness import against, best_times, heading, ms, processor, row

import seqtool as st

TINY_ROWS = 32
VOCAB, LM = SAMPLES / "vocab.json", SAMPLES / "words.arpa"
SPEECH_OPTIONS = f"--vocab {VOCAB} --keep id"
FOR_SPEECH = {"vocab": VOCAB, "keep": "id"}


class Job(NamedTuple):
    arguments: str
    source: str  # A function of survey_inputs.py, and the extension of its file.
    rows: int
    transform: object = None  # The same job in Python, if it has a table for its result.
    peer: str | None = None  # A key of `peers.POLARS`.
    target: float | None = None  # For the large input, from the shell.
    output: str = ".parquet"

    @property
    def name(self):
        shown = self.arguments.replace(f"{SAMPLES}/", "")
        to = "" if self.output in ("", ".parquet") else f" to {self.output}"
        return f"`{shown}`: {self.source.removesuffix('.parquet')}{to}"


TOKENS, FLOATS = ("tokens.parquet", 200_000), ("floats.parquet", 200_000)
STEPS, TEXTS = ("steps.parquet", 15_000_000), ("texts.parquet", 500_000)
SPEECH, ALIGNED = ("speech.parquet", 10_000), ("aligned.parquet", 10_000)
JOBS = [
    Job("cat", *FLOATS, None, "cat", 1, ".jsonl"),
    Job("cat", *TOKENS, None, "cat", None, ".jsonl"),
    Job("cat", *TEXTS, None, "cat", None, ".jsonl"),
    Job("cat", *STEPS, None, "cat", 0.8, ".csv"),
    Job("cat", *TEXTS, None, "cat", None, ".csv"),
    Job("cat", *TOKENS, None, "cat", None, ".arrow"),
    Job("cat", *TEXTS, None, "cat"),
    Job("cat", "steps.csv", 15_000_000, None, "cat"),
    Job("cat", "texts.csv", 500_000, None, "cat"),
    Job("cat", "texts.jsonl", 500_000, None, "cat"),
    Job("cat", "tokens.jsonl", 200_000, None, "cat"),
    Job("cat --where 'len(x) > 100'", *TOKENS, st.Cat(where="len(x) > 100"), "long rows"),
    Job("cat --top 10 --by x", *STEPS, st.Cat(top=10, by="x"), "top"),
    Job("inspect", *TOKENS, st.Inspect(), output=""),
    Job("unpack", *TOKENS, st.Unpack(), "unpack", 1.5),
    Job("pack --by row", *STEPS, st.Pack(by="row"), "pack"),
    Job("pad --max-len 128", *TOKENS, output=".npz"),
    Job("enumerate --win 3", *TOKENS, st.Enumerate(3), "enumerate"),
    Job("enumerate --win 8 --hash", *TOKENS, st.Enumerate(8, hash=True)),
    Job("chunk --size 64", *TOKENS, st.Chunk(64)),
    Job("chunk --size 1024 --concat", *TOKENS, st.Chunk(1024, concat=True)),
    Job("chunk --size 4096 --whole", *TOKENS, st.Chunk(4096, whole=True)),
    Job("overlap --win 8 --repeats", *TOKENS, st.Overlap(8, repeats=True)),
    Job("activate sigmoid", *FLOATS, st.Activate("sigmoid"), "sigmoid"),
    Job("activate softmax", *FLOATS, st.Activate("softmax"), "softmax"),
    Job("eval 'n = sum(x == 1)'", *TOKENS, st.Eval("n = sum(x == 1)"), "count", 1.5),
    Job("eval 'y = 2 * x + 1'", *TOKENS, st.Eval("y = 2 * x + 1"), "affine"),
    Job("eval 'y = x - mean(x)'", *FLOATS, st.Eval("y = x - mean(x)"), "centre"),
    Job("eval 'y = cumsum(x)'", *FLOATS, st.Eval("y = cumsum(x)"), "cumsum"),
    Job("eval 'y = argmax(x)'", *FLOATS, st.Eval("y = argmax(x)"), "argmax"),
    Job("eval 'y = x[:50]'", *TOKENS, st.Eval("y = x[:50]"), "head"),
    Job("quantize", *FLOATS, st.Quantize()),
    Job("dequantize", "quantized.parquet", 200_000, st.Dequantize()),
    Job(f"ctc-loss {SPEECH_OPTIONS}", *SPEECH, st.CtcLoss(**FOR_SPEECH)),
    Job(f"ctc-align {SPEECH_OPTIONS}", *SPEECH, st.CtcAlign(**FOR_SPEECH)),
    Job(f"ctc-decode {SPEECH_OPTIONS}", *SPEECH, st.CtcDecode(**FOR_SPEECH)),
    Job(f"ctc-decode --words {SPEECH_OPTIONS}", *SPEECH, st.CtcDecode(words=True, **FOR_SPEECH)),
    Job(f"ctc-decode --lm {LM} {SPEECH_OPTIONS}", *SPEECH, st.CtcDecode(lm=LM, **FOR_SPEECH)),
    Job("cat", *ALIGNED, output=".ctm"),
    Job("cat", *ALIGNED, output=".jsonl", peer="cat"),
    Job("report", *ALIGNED, output=".html"),
    Job("wer", *TEXTS, st.Wer()),
    Job("wer --summary --by speaker", *TEXTS, st.Wer(summary=True, by="speaker")),
    Job("wer --confusions 20", *TEXTS, st.Wer(confusions=20)),
    # Time or memory could grow faster than these jobs need. `rows` is whatever makes them large.
    Job("wer", "long_pair.parquet", 100_000, st.Wer()),
    Job("cat", "long_row.parquet", 180_000, output=".jsonl"),
    Job("cat", "long_row.parquet", 180_000, output=".csv"),
    Job("cat", "long_row.jsonl", 180_000),
    Job("cat", "long_row.csv", 180_000),
    Job("cat", "wide.csv", 20_000, peer="cat"),
    Job("cat", "wide.parquet", 20_000, peer="cat", output=".csv"),
    Job("cat --where 'len(tokens) > 1000'", "long_tokens.parquet", 30_000),
    Job("enumerate --win 3", "categories.parquet", 800_000),
]


def input_file(folder, source, rows):
    """Parquet is written with pyarrow's defaults, and text from that by seqtool."""
    kind, extension = source.split(".")
    path = folder / f"{kind}-{rows}.{extension}"
    if not path.exists():
        if extension == "parquet":
            pq.write_table(getattr(survey_inputs, kind)(np.random.default_rng(2), rows), path)
        else:
            table = input_file(folder, f"{kind}.parquet", rows)
            measure([[*SEQTOOL, "cat", table, "-q", "-o", path]], rounds=1)
        os.sync()  # Or the first run's own sync would wait for this file.
    return path


def from_the_shell(job, source, folder, rounds):
    """seqtool's seconds and peak memory, and the peer's seconds if there is one."""
    output = ["-o", folder / f"out{job.output}"] if job.output else []
    commands = [[*SEQTOOL, *shlex.split(job.arguments), source, "-q", *output]]
    if job.peer:
        theirs = folder / f"peer{job.output}"
        commands.append([sys.executable, HERE / "peers.py", "polars", job.peer, source, theirs])
    seconds, peaks = measure(commands, rounds)
    return seconds, peaks[0]


def from_python(job, source, seconds):
    """On a frame of Polars, if that is the peer, and otherwise on a table of pyarrow."""
    table = pl.read_parquet(source) if job.peer else pq.read_table(source)
    calls = [partial(st.apply, job.transform, table)]
    if job.peer:
        calls.append(partial(peers.POLARS[job.peer], pl, table))
    return best_times(*calls, seconds=seconds, rounds=3)


def beside_peer(seconds, target=None):
    ours, *theirs = seconds
    return ms(ours) + "".join(f", {against(each / ours, target)}" for each in theirs)


def survey(job, folder):
    tiny, large = (input_file(folder, job.source, rows) for rows in (TINY_ROWS, job.rows))
    seconds, peak = from_the_shell(job, large, folder, rounds=3)
    cells = [beside_peer(from_the_shell(job, tiny, folder, rounds=3)[0])]
    cells += [beside_peer(seconds, job.target), f"{peak / 1e6:.0f}"]
    for source in (tiny, large):
        cells.append(beside_peer(from_python(job, source, 0.2)) if job.transform else "")
    row(job.name, *cells)


def small_frames(folder):
    heading("`apply(Enumerate(3))` on a frame of Polars", "rows", "ms, and faster than Polars by")
    job = next(job for job in JOBS if job.peer == "enumerate")
    for rows, target in ((TINY_ROWS, 1), (30_000, 3)):
        row(rows, beside_peer(from_python(job, input_file(folder, job.source, rows), 2), target))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--data", type=Path, help="keep the files here")
    arguments = parser.parse_args()
    print(f"{processor()}, {os.cpu_count()} cores; Polars {pl.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.data or Path(scratch)
        if any(word in "enumerate" for word in arguments.words):
            small_frames(folder)
        columns = "shell, tiny", "shell, large", "peak MB", "Python, tiny", "Python, large"
        heading("Milliseconds, and how many times as fast as Polars", "job", *columns)
        for job in JOBS:
            if any(word in job.name for word in arguments.words):
                survey(job, folder)


if __name__ == "__main__":
    main()
