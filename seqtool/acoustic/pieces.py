"""Cuts a long recording into overlapping pieces, whose frames fit together exactly."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array

PIECE_SECONDS = 30
MARGIN_SECONDS = 3  # The least context that a kept frame has between it and a cut.


class Recording(NamedTuple):
    content: str | bytes  # A path, or the file itself.
    offset: float = 0
    duration: float | None = None


class Piece(NamedTuple):
    samples: Array
    kept: slice  # Which of the piece's frames go into the result.


def pieces(blocks: Iterable[Array], rate: int, stride: int) -> Iterator[Piece]:
    """Yields pieces that start a whole number of frames apart, so that their frames line up.

    >>> for samples, kept in pieces([np.arange(60.0)], rate=1, stride=1):
    ...     print(*map(int, [samples[0], *samples[kept][[0, -1]], samples[-1]]))
    0 0 26 29
    24 27 50 53
    48 51 59 59
    """
    frames = -(-PIECE_SECONDS * rate // stride)
    margin = -(-MARGIN_SECONDS * rate // stride)
    size, step = frames * stride, (frames - 2 * margin) * stride
    held, first = np.zeros(0, np.float32), 0
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > size:
            yield Piece(held[:size], slice(first, frames - margin))
            held, first = held[step:], margin
    yield Piece(held, slice(first, None))
