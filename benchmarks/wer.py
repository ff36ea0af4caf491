"""`seqtool wer` beside jiwer, as whole programs: python benchmarks/wer.py [--rows N]"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from harness import against, heading, processor, row

SEQTOOL = [sys.executable, "-m", "seqtool", "wer", "-q"]
COUNTS = ("hits", "substitutions", "deletions", "insertions")
# In slices, since jiwer keeps every alignment. It is spared its own transforms for case and
# punctuation, which are many times slower than these string methods.
JIWER = """
import collections, json, sys, jiwer, pyarrow.parquet as pq
path, work = sys.argv[1:]
totals, marks = collections.Counter(), str.maketrans("", "", ",.")
for batch in pq.ParquetFile(path).iter_batches(1000, columns=["text", "hypothesis"]):
    texts = [column.to_pylist() for column in batch.columns]
    if work == "basic":
        texts = [[text.lower().translate(marks) for text in column] for column in texts]
    words = jiwer.process_words(*texts)
    for name in ("hits", "substitutions", "deletions", "insertions"):
        totals[name] += getattr(words, name)
    if work != "words":
        jiwer.process_characters(*texts)
print(json.dumps(totals))
"""


def corpus(rows, letters):
    """Sentences of 5 to 30 words from 50,000, by Zipf's law, and two systems with 10 % wrong."""
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list(letters), size)) for size in rng.integers(2, 9, 50_000)]
    shares = 1 / np.arange(1, len(words) + 1)
    shares /= shares.sum()
    offsets = np.append(0, np.cumsum(rng.integers(5, 31, rows)))
    spoken = rng.choice(len(words), offsets[-1], p=shares)

    def sentences(ids, offsets):
        return pc.binary_join(pa.ListArray.from_arrays(offsets, pa.array(words).take(ids)), " ")

    def heard():
        times = rng.choice(3, len(spoken), p=[0.02, 0.96, 0.02])
        ids = np.repeat(spoken, times)
        wrong = rng.random(len(ids)) < 0.06
        ids[wrong] = rng.choice(len(words), wrong.sum(), p=shares)
        return sentences(ids, np.append(0, np.cumsum(times))[offsets])

    text = pc.replace_substring(
        pc.utf8_capitalize(sentences(spoken, offsets)), " ", ", ", max_replacements=1
    )
    return pa.table(
        {
            "text": pc.binary_join_element_wise(text, ".", ""),
            "hypothesis": heard(),
            "other": heard(),
            "speaker": rng.integers(0, 5000, rows),
        }
    )


def timed(*command):
    """Seconds on the clock and on the cores, and what it printed."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, printed


def compare(name, path, options, work, target):
    wall, cpu, printed = timed(*SEQTOOL, path, "--summary", "--format", "jsonl", *options)
    their_wall, their_cpu, theirs = timed(sys.executable, "-c", JIWER, path, work)
    assert {count: json.loads(printed)[count] for count in COUNTS} == json.loads(theirs)
    seconds = (f"{each:.1f}" for each in (wall, cpu, their_wall, their_cpu))
    row(name, *seconds, against(their_wall / wall, target), against(their_cpu / cpu, None))


def main(rows, folder):
    latin, cyrillic = folder / "latin.parquet", folder / "cyrillic.parquet"
    pq.write_table(corpus(rows, "abcdefghijklmnopqrstuvwxyz"), latin)
    pq.write_table(corpus(rows, "".join(map(chr, range(0x430, 0x450)))), cyrillic)
    title = f"`wer --summary` on {rows:,} rows; {processor()}"
    heading(title, "", "seconds", "CPU s", "jiwer, seconds", "CPU s", "faster by", "in CPU time")
    compare("ASCII", latin, [], "basic", 3)
    compare("Cyrillic", cyrillic, [], "basic", 3)
    compare("`--normalize none`", latin, ["--normalize", "none"], "none", 3)
    compare("the same, and jiwer without CER", latin, ["--normalize", "none"], "words", None)

    heading("Other results, of the ASCII rows", "", "seconds", "CPU s")
    each_row = f"-o {folder}/out.parquet"
    for options in (each_row, "--by speaker", "--baseline other", "--confusions 20"):
        wall, cpu, _ = timed(*SEQTOOL, latin, *options.split())
        row(
            "each row, to Parquet" if options == each_row else f"`{options}`",
            f"{wall:.1f}",
            f"{cpu:.1f}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as name:
        main(parser.parse_args().rows, Path(name))
