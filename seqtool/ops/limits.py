"""Stated limits. Input beyond them is refused before anything is allocated for it."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from seqtool.errors import DataError, Fault, byte_size

MAX_WINDOW = 1 << 20
MAX_ROW_VALUES = 1 << 30


def too_many_values(values: int, itemsize: int) -> Fault:
    return Fault(
        f"the result would hold {values:,} values ({byte_size(values * itemsize)})",
        f"the limit for one row is {MAX_ROW_VALUES:,}, so split the row",
    )


def memory_bytes() -> int:
    """The machine's memory, or its container's share."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    container = Path("/sys/fs/cgroup/memory.max")
    share = container.read_text().strip() if container.exists() else ""
    return min(physical, int(share)) if share.isdigit() else physical


def refuse_beyond_memory(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    beside: int = 0,
    remedy: str = "take fewer rows at a time, of similar lengths",
) -> None:
    """Refuses an array that would not fit in memory together with `beside` other bytes."""
    size, room = math.prod(shape) * dtype.itemsize, memory_bytes()
    if size + beside > 0.8 * room:
        raise DataError(
            f"a dense {dtype} array of shape {shape} needs {byte_size(size)}, too much for this "
            f"machine's {byte_size(room)} of memory",
            remedy,
        )
