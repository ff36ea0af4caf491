"""Kaldi's transcripts: each line is an id, white space, and the text."""

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.errors import DataError


def split_line(line: str) -> list[str]:
    """Splits a line into its id and its text. A blank line gives [], and a lone id gives [id]."""
    # Files that were joined by `cat` leave their byte order marks at the starts of lines.
    return line.lstrip("\ufeff").split(None, 1)


def parse_kaldi_text(lines: list[str], first_line: int = 1) -> tuple[pa.Array, pa.Array, Array]:
    """The ids, the texts, and the number of the line that each pair came from.

    >>> ids, texts, numbers = parse_kaldi_text(["utt1 good day", "", "utt2"])
    >>> ids.to_pylist(), texts.to_pylist(), numbers.tolist()
    (['utt1', 'utt2'], ['good day', ''], [1, 3])
    """
    for number, line in enumerate(lines, first_line):
        if line.count("\t") > 1 and len([cell for cell in line.split("\t") if cell.strip()]) > 2:
            raise DataError(
                f"line {number} has more fields between tabs than an id and its text",
                "name the columns in a first line, such as id, speaker and text, or if it has such "
                "a line, name the key with `on=`",
            )
    pairs = list(map(split_line, lines))
    ids = pa.array([pair[0] for pair in pairs if pair], pa.string())
    texts = pa.array(
        [pair[1].rstrip() if len(pair) > 1 else "" for pair in pairs if pair], pa.string()
    )
    return ids, texts, np.flatnonzero(list(map(bool, pairs))) + first_line
