"""Cuts a long recording into overlapping pieces, whose frames fit together exactly."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array

WHOLE_SECONDS = 30  # A recording of up to this length is not cut.
PIECE_SECONDS = 15
MARGIN_SECONDS = 1  # The least context that a kept frame has between it and a cut.


class Piece(NamedTuple):
    samples: Array
    kept: slice  # Which of the piece's frames go into the result.


def pieces(blocks: Iterable[Array], rate: int, stride: int) -> Iterator[Piece]:
    """Yields pieces that start a whole number of frames apart, so that their frames line up.

    >>> for samples, kept in pieces([np.arange(35.0)], rate=1, stride=1):
    ...     print(*map(int, [samples[0], *samples[kept][[0, -1]], samples[-1]]))
    0 0 13 14
    13 14 26 27
    26 27 34 34
    """
    frames = -(-PIECE_SECONDS * rate // stride)
    margin = -(-MARGIN_SECONDS * rate // stride)
    size, step = frames * stride, (frames - 2 * margin) * stride
    held, first = np.zeros(0, np.float32), 0
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > (size if first else WHOLE_SECONDS * rate):
            yield Piece(held[:size], slice(first, frames - margin))
            held, first = held[step:], margin
    yield Piece(held, slice(first, None))
