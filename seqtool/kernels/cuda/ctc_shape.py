"""The shape of one launch of a CTC lattice: its blocks, checkpoints and scratch."""

from typing import NamedTuple

from seqtool.kernels.cuda.runtime import ceil_div

# Frames between renormalisations, checkpoints and barriers. A mantissa grows 2^34 in these at most.
LEAF = 16
# The most classes whose emissions are kept in shared memory.
SHARED_SLOTS = 64
MAX_THREADS = 512
# The most checkpoints on one level of their tree. Each further level costs a forward pass.
MAX_FAN = 128
# Alignment to a script cuts the frames into spans of this many, or else into the most spans.
SPAN_FRAMES, MAX_SPANS = 1024, 32
# Where the rows' scratch would exceed this, fewer blocks take them in turn.
SCRATCH_BYTES = 1 << 30

_WARP = 32
# Lattice positions for each lane: for short rows, and for the rest.
FEW_CELLS, CELLS = 2, 5


class LaunchShape(NamedTuple):
    cells: int
    threads: int
    blocks: int
    fan: int
    lattices: int
    scratch_bytes: int  # For each block.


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


def _shape(rows: int, cells: int, strips: int, fan: int, lattices: int, size: int) -> LaunchShape:
    aligned = ceil_div(size, 128) * 128
    blocks = max(1, min(rows, SCRATCH_BYTES // aligned))
    return LaunchShape(cells, min(strips * _WARP, MAX_THREADS), blocks, fan, lattices, aligned)


def loss_shape(
    rows: int, frames: int, length: int, classes: int, real_size: int, gradient: bool
) -> LaunchShape:
    """For rows of at most this many frames and labels, in arithmetic of `real_size` bytes."""
    positions = min(length, frames + 1) + 1  # A row with more labels has no path, and no lattice.
    cells = FEW_CELLS if positions <= _WARP * FEW_CELLS else CELLS
    strips = 1 if positions <= _WARP * cells else ceil_div(positions, _WARP * cells - 2 * LEAF)
    levels, fan = _checkpoint_tree(frames)
    lattices = 2 + (levels * fan if gradient else 0)
    slots = min(classes, positions)
    # The lattices; a leaf's emissions and shares; the maps from slot to class and back.
    size = (4 * lattices * positions + 3 * LEAF * slots) * real_size + 4 * (slots + classes)
    return _shape(rows, cells, strips, fan, lattices, size)


def alignment_shape(rows: int, frames: int, length: int) -> LaunchShape:
    """For rows of at most this many frames and labels."""
    positions = min(length, frames + 1) + 1
    strips = max(1, ceil_div(positions - LEAF, _WARP * CELLS - LEAF))
    levels, fan = _checkpoint_tree(frames)
    # The checkpoints, with two scores a position; then the path.
    size = 16 * levels * fan * positions + 8 * frames
    return _shape(rows, CELLS, strips, fan, levels * fan, size)


def script_shape(rows: int, frames: int, length: int) -> LaunchShape:
    """For rows of at most this many frames and labels. `fan` is the number of spans."""
    positions = length + 1
    warps = ceil_div(positions, _WARP * CELLS)
    threads = min(warps * _WARP, MAX_THREADS)
    spans = min(ceil_div(frames + 1, SPAN_FRAMES), MAX_SPANS)
    edges = ceil_div(positions, threads * CELLS) - 1
    # The lattices and the strips' edges; the skips' costs and the path; a tile's moves.
    size = 16 * ((spans + 1) * positions + edges * frames) + 8 * (positions + frames)
    size += 4 * threads * ceil_div(frames, spans)
    return _shape(rows, CELLS, warps, spans, spans + 1, size)
