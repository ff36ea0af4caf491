"""The inputs of survey.py. Each function takes a random generator and a number of rows."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import seqtool
from seqtool.arrays import offsets_of

SAMPLES = Path(__file__).resolve().parents[1] / "sample_data"


def _offsets(rng, rows, mean):
    return offsets_of(1 + rng.geometric(1 / mean, rows))


def _ids(rows):
    return pc.binary_join_element_wise("row-", pa.array(np.arange(rows)).cast(pa.string()), "")


def _zipf(rng, count, kinds=50_000):
    return (kinds ** rng.random(count)).astype(np.int64)


def tokens(rng, rows):
    offsets = _offsets(rng, rows, 110)
    return pa.table({"x": pa.ListArray.from_arrays(offsets, _zipf(rng, offsets[-1]))})


def floats(rng, rows):
    offsets = _offsets(rng, rows, 110)
    values = rng.standard_normal(offsets[-1], np.float32)
    return pa.table({"x": pa.ListArray.from_arrays(offsets, values)})


def quantized(rng, rows):
    return seqtool.apply(seqtool.Quantize(), floats(rng, rows))


def steps(rng, rows):
    """One token in each row, beside the number of its sequence."""
    return pa.table({"row": np.arange(rows) // 75, "x": _zipf(rng, rows)})


def _sentences(words, numbers, offsets):
    return pc.binary_join(pa.ListArray.from_arrays(offsets, words.take(numbers)), " ")


def texts(rng, rows, mean_words=18):
    """References, and hypotheses in which a tenth of the words are wrong."""
    letters = np.array([*"etaoinshrdlucmfwypvbgk"])
    words = pa.array("".join(rng.choice(letters, n)) for n in rng.integers(2, 9, 20_000))
    offsets = _offsets(rng, rows, mean_words) if rows > 1 else [0, mean_words]
    true, other = (_zipf(rng, offsets[-1], len(words)) for _ in range(2))
    heard = np.where(rng.random(len(true)) < 0.1, other, true)
    columns = {"id": _ids(rows), "speaker": rng.integers(0, 50, rows)}
    for name, numbers in (("text", true), ("hypothesis", heard)):
        columns[name] = _sentences(words, numbers, offsets)
    return pa.table(columns)


def speech(rng, rows):
    """The sample's rows over and over, with noise, since a writer would store repeats once."""
    sample = pq.read_table(SAMPLES / "speech.parquet")
    table = sample.take(np.arange(rows) % len(sample))
    logits = seqtool.Ragged.from_arrow(table["logits"])
    noise = 0.01 * rng.standard_normal(logits.values.shape, np.float32)
    noisy = seqtool.Ragged(logits.values + noise, logits.offsets).to_arrow()
    return pa.table({"id": _ids(rows), "text": table["text"], "logits": noisy})


def aligned(rng, rows):
    align = seqtool.CtcAlign(vocab=SAMPLES / "vocab.json", frame_ms=20, drop="logits")
    return seqtool.apply(align, speech(rng, rows))


# The rows below are for jobs whose time or memory could grow faster than they need.
def long_pair(rng, words):
    return texts(rng, 1, words)


def long_row(rng, frames):
    values = 5 * rng.standard_normal((frames, 32), np.float32)
    return pa.table({"logits": seqtool.Ragged(values.astype(np.float64), [0, frames]).to_arrow()})


def wide(rng, columns):
    values = rng.integers(0, 1000, (columns, 5))
    return pa.table({f"c{i}": row / 8 if i % 2 else row for i, row in enumerate(values)})


def long_tokens(rng, rows):
    offsets = _offsets(rng, rows, 1000)
    return pa.table({"tokens": pa.ListArray.from_arrays(offsets, _zipf(rng, offsets[-1]))})


def categories(rng, rows):
    names = pa.array(f"user-{n:032x}" for n in rng.integers(1 << 62, size=rows))
    offsets = _offsets(rng, rows, 20)
    ids = pa.ListArray.from_arrays(offsets, _zipf(rng, offsets[-1]))
    return pa.table({"user": names.dictionary_encode(), "tokens": ids})
