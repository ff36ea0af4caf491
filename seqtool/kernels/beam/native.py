"""The search in C++."""

from typing import Any

import numpy as np

from seqtool.arrays import Array
from seqtool.kernels.beam.contract import Found, Search, SearchFrames
from seqtool.kernels.beam.models import DamagedTablesError, as_texts, ffi, joined, library


def _copied(pointer: Any, count: int, dtype: type[np.generic] = np.int64) -> Array:
    return np.frombuffer(ffi.buffer(pointer, 8 * count), dtype).copy()


def beam_search(search: Search, frames: SearchFrames) -> Found:
    pieces = [joined(each) for each in (search.pieces, search.model_pieces, search.hot_pieces)]
    tables = [each.native if each else ffi.NULL for each in (search.lexicon, search.hot_words)]
    settings = (*map(as_texts, pieces), *tables, *search.weights, search.width, search.nbest)
    rows, logits = len(frames.offsets) - 1, frames.logits
    arrays = (
        ffi.from_buffer(logits),
        logits.dtype == np.float64,
        ffi.from_buffer("int64_t[]", frames.offsets),
        ffi.from_buffer("int64_t[]", frames.best),
        ffi.from_buffer("double[]", frames.peaks),
    )
    sizes = rows, logits.shape[1], frames.blank
    thinning = frames.thinning_frames, frames.ending_labels
    pruning = frames.class_floor, frames.margin, *thinning, frames.most_unpruned
    found = library.new_found(
        ffi.new("Search*", settings), ffi.new("Frames*", (*arrays, *sizes, *pruning))
    )
    try:
        if found.is_damaged:
            raise DamagedTablesError
        offsets = _copied(found.offsets, rows + 1)
        label_offsets = _copied(found.label_offsets, offsets[-1] + 1)
        return Found(
            offsets,
            _copied(found.scores, 3 * offsets[-1], np.float64).reshape(-1, 3),
            label_offsets,
            _copied(found.labels, label_offsets[-1]),
            _copied(found.starts, label_offsets[-1]),
        )
    finally:
        library.free_found(found)
