"""Compresses pages with zstd: by the library, or for sliding windows by `src/windows.cpp`."""

from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.formats.parquet.native import address, library

# The magic number; that the content's size follows in four bytes; that matches reach back 8 MB.
_FRAME_START = b"\x28\xb5\x2f\xfd" + b"\x80" + b"\x68"
_RLE_BLOCK = 1


def compressed(data: Any, level: int) -> Array:
    """Compress to an array, since a memoryview of pyarrow's buffer would span its capacity."""
    return np.frombuffer(pa.Codec("zstd", level).compress(data), np.uint8)


def _open_blocks(frame: Array) -> Array:
    """Return a frame's blocks, with none marked as the last, so that more can follow them."""
    has_no_window, size_flag = frame[4] >> 5 & 1, frame[4] >> 6
    start = end = 5 + (not has_no_window) + (int(has_no_window), 2, 4, 8)[size_flag]
    frame = frame.copy()
    while not (header := int.from_bytes(frame[end : end + 3].tobytes(), "little")) & 1:
        end += 3 + (1 if header >> 1 & 3 == _RLE_BLOCK else header >> 3)
    frame[end] -= 1
    return frame[start:]


def can_write_windows(step_bytes: int, steps: int) -> bool:
    return bool(library.LEAST_OVERLAP <= step_bytes * (steps - 1) <= library.MOST_OVERLAP)


def compressed_windows(before: Array, windows: Array, step_bytes: int, steps: int) -> list[Array]:
    """Return the parts of one frame that holds `before` and then `windows`. Any bytes are stored
    rightly, but only sliding windows shrink. Those take a tenth of the library's time."""
    room = np.frombuffer(pa.allocate_buffer(2 * len(windows) + 64), np.uint8)
    arrays, overlap = (address(room), address(windows)), step_bytes * (steps - 1)
    size = library.write_windows(*arrays, len(windows), step_bytes, overlap)
    header = _FRAME_START + (len(before) + len(windows)).to_bytes(4, "little")
    return [np.frombuffer(header, np.uint8), _open_blocks(compressed(before, 1)), room[:size]]
