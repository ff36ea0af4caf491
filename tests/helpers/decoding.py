"""Runs ctc-decode on logits in memory."""

import numpy as np
import pyarrow as pa

import seqtool
from seqtool import Ragged, Vocabulary
from tests.helpers.speaking import LETTERS


def table_of(rows):
    logits = Ragged.from_sequences([np.asarray(row) for row in rows]).to_arrow()
    return pa.table({"id": [f"r{i}" for i in range(len(rows))], "logits": logits})


def decoded(rows, tokens=LETTERS, **options):
    vocab = None if tokens is None else Vocabulary(tokens)
    transform = seqtool.CtcDecode(vocab=vocab, keep=(), **options)
    return seqtool.apply(transform, table_of(rows)).to_pylist()


def heard(row, tokens=LETTERS, **options):
    return decoded([row], tokens, **options)[0]["hypothesis"]


def unsure(*frames, tokens=LETTERS):
    """Each frame is a token, or a dict of tokens and their probabilities. A blank follows each."""
    logits = np.full((2 * len(frames), len(tokens)), -np.inf)
    logits[1::2, 0] = 0
    for at, frame in enumerate(frames):
        for token, probability in (frame if isinstance(frame, dict) else {frame: 1}).items():
            logits[2 * at, tokens.index(token)] = np.log(probability)
    return logits
