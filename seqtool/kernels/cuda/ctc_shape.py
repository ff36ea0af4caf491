"""The shape of one launch of a CTC lattice: its variant, blocks, checkpoints and scratch."""

from functools import cache
from typing import NamedTuple

from seqtool.kernels.contract import MASKED_LOG_PATHS
from seqtool.kernels.cuda.runtime import ceil_div
from seqtool.kernels.cuda.source import source

# As on the CPU, float32 arithmetic meets the stated error only on rows this short and this likely;
# others take float64. The choice looks at the row alone, so batching cannot change a result.
FLOAT32_FRAMES = 1024
_FLOORS = {"float32": -2048.0, "float64": MASKED_LOG_PATHS}
# The status of a row that turned out too unlikely for float32.
UNSETTLED = 127
# The kernel counts within a row in 32 bits.
MAX_COUNT = 1 << 30

# The frames in a leaf: the stretch between renormalisations, checkpoints and barriers. Within one
# leaf, a mantissa grows by a factor of at most 2^34.
LEAF = 16
# The most classes whose emissions are kept in shared memory.
SHARED_SLOTS = 64
# A kernel for blocks of the first size may use 255 registers a thread, and for the second 128.
FEW_THREADS, MAX_THREADS = 256, 512
# The most checkpoints on one level of their tree. Each further level costs a forward pass.
MAX_FAN = 128
# Where the rows' scratch would exceed this, fewer blocks take them in turn.
SCRATCH_BYTES = 1 << 30

_WARP = 32
# Lattice positions for each lane: for short rows, and for the rest.
FEW_CELLS, CELLS = 2, 5


class Variant(NamedTuple):
    """What a kernel of the loss is compiled for, beside its types."""

    cells: int
    max_threads: int
    has_shared_table: bool


class LaunchShape(NamedTuple):
    threads: int
    blocks: int
    fan: int
    lattices: int
    scratch_bytes: int  # For each block.


@cache
def lattice_source(dtype: str, real: str, with_gradient: bool, variant: Variant) -> str:
    return source(
        "ctc.cu",
        In=dtype,
        Real=real,
        GRADIENT=int(with_gradient),
        CELLS=variant.cells,
        LEAF=LEAF,
        SHARED_SLOTS=SHARED_SLOTS,
        SHARED_TABLE=int(variant.has_shared_table),
        MAX_THREADS=variant.max_threads,
        FLOOR=_FLOORS[real],
        UNSETTLED=UNSETTLED,
    )


def _checkpoint_tree(frames: int) -> tuple[int, int]:
    """(levels, fan), with fan ** levels above the number of leaves."""
    leaves = ceil_div(frames, LEAF)
    levels = 1
    while MAX_FAN**levels <= leaves:
        levels += 1
    fan = max(2, int(leaves ** (1 / levels)))
    while fan**levels <= leaves:
        fan += 1
    return levels, fan


def max_threads(shape: LaunchShape) -> int:
    """The thread limit that the kernel for this launch is compiled with."""
    return FEW_THREADS if shape.threads <= FEW_THREADS else MAX_THREADS


def _shape(rows: int, strips: int, fan: int, lattices: int, size: int) -> LaunchShape:
    aligned = ceil_div(size, 128) * 128
    blocks = max(1, min(rows, SCRATCH_BYTES // aligned))
    return LaunchShape(min(strips * _WARP, MAX_THREADS), blocks, fan, lattices, aligned)


def loss_shape(
    rows: int, frames: int, length: int, classes: int, real: str, gradient: bool
) -> tuple[Variant, LaunchShape]:
    """Plans the loss of rows of at most `frames` frames and `length` labels, in type `real`."""
    positions = min(length, frames + 1) + 1  # A row with more labels has no path, and no lattice.
    cells = FEW_CELLS if positions <= _WARP * FEW_CELLS else CELLS
    strips = 1 if positions <= _WARP * cells else ceil_div(positions, _WARP * cells - 2 * LEAF)
    levels, fan = _checkpoint_tree(frames)
    lattices = 2 + (levels * fan if gradient else 0)
    slots, real_size = min(classes, positions), 4 if real == "float32" else 8
    # The lattices; a leaf's emissions and shares; the maps from slot to class and back.
    size = (4 * lattices * positions + 3 * LEAF * slots) * real_size + 4 * (slots + classes)
    shape = _shape(rows, strips, fan, lattices, size)
    is_shared = slots <= SHARED_SLOTS
    # This kind fits 128 registers, and with no more than those, 16 warps fit a multiprocessor.
    is_lean = is_shared and real == "float32"
    return Variant(cells, MAX_THREADS if is_lean else max_threads(shape), is_shared), shape


def alignment_shape(rows: int, frames: int, length: int) -> LaunchShape:
    """Plans the alignment of rows of at most `frames` frames and `length` labels."""
    positions = min(length, frames + 1) + 1
    strips = max(1, ceil_div(positions - LEAF, _WARP * CELLS - LEAF))
    levels, fan = _checkpoint_tree(frames)
    # The checkpoints, with two scores a position; then the path.
    size = 16 * levels * fan * positions + 8 * frames
    return _shape(rows, strips, fan, levels * fan, size)
