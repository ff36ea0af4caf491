"""What every provider of a kernel agrees on. `reference.py` defines the results.

A kernel writes into arrays that its caller allocated, and returns nothing. Arrays are contiguous.
Offsets are int64 NumPy arrays that index the whole of their values, so a slice of the offsets is a
smaller call on the same arrays. Offsets and statuses are always on the host; other arrays are CuPy
arrays only if the provider's device is CUDA. There, softmax's offsets may also be a `range`.
"""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.kernels.graph import FUNCTIONS, OPERATORS, Node

Kernel: TypeAlias = Callable[..., None]

FLOATS = ("float32", "float64")
# Windows only move values, so an integer's sign does not matter.
WIDTHS = ("uint8", "uint16", "uint32", "uint64")

# What `quantize` writes and `dequantize` reads. The pool lists both kernels by their float dtype.
SCALED_INTEGERS = ("int8", "uint8", "int32")

UNARY = tuple(f"v{name}" for name in FUNCTIONS)
BINARY = (*(f"v{name}" for name in OPERATORS), "vaddrelu")
WITH_NUMBER = ("vscal", "vaddbias", "vleaky_relu", "velu")
SEGMENTED = ("softmax", "log_softmax")
SOFTMAX_SUMS = ("log_sum_exp", "entropy")
REDUCTIONS = ("reduce_sum", "reduce_max", "reduce_min")

# Every kernel, with the dtypes it is defined for.
KERNELS: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys((*BINARY, *WITH_NUMBER, *UNARY, "vclip"), FLOATS),
    **dict.fromkeys((*SEGMENTED, *SOFTMAX_SUMS, *REDUCTIONS), FLOATS),
    "graph": FLOATS,  # Loaded with the setting `graph`, a `graph.Node`.
    **dict.fromkeys(("enumerate", "hash_windows"), WIDTHS),
    **dict.fromkeys(("extremes", "quantize", "dequantize"), FLOATS),
    **dict.fromkeys(("ctc_loss", "ctc_grad", "ctc_align", "ctc_script", "ctc_argmax"), FLOATS),
}

# Where the log of the sum over paths of exp(logit - its frame's peak) is below this, every path
# crosses a mask such as -3e38 and float64 cannot tell them apart. The gradient is then zeros.
MASKED_LOG_PATHS = -1e11

# In a script, a label for what the vocabulary cannot encode. It fits any class that is not silence.
WILDCARD = -1


class Windows(NamedTuple):
    """Sequence i has out_offsets[i + 1] - out_offsets[i] windows. Its window k starts at its step
    `first + k * stride`, and holds at least one of its steps."""

    offsets: Offsets
    out_offsets: Offsets
    win: int
    stride: int = 1
    first: int = 0

    def part(self, start: int, end: int) -> "Windows":
        return self._replace(
            offsets=self.offsets[start : end + 1], out_offsets=self.out_offsets[start : end + 1]
        )


def are_distributions(frames: Array) -> Array:
    """Which frames are probabilities, allowing for values that were rounded to two decimals."""
    slack = min(0.5, max(0.05, 0.005 * frames.shape[1]))
    in_range = ((frames >= -0.01) & (frames <= 1.01)).all(1)
    with np.errstate(invalid="ignore", over="ignore"):
        return in_range & (abs(frames.sum(1, dtype=np.float64) - 1) <= slack)  # type: ignore[no-any-return]


class CtcStatus(IntEnum):
    """A sequence's verdict. With any but OK, its other results are unspecified."""

    OK = 0
    BAD_LABEL = 1  # Negative, the blank, or not a class. Takes precedence.
    BAD_LOGIT = 2  # NaN, +inf, or a frame that is all -inf.
    PROBABILITIES = 3
    OUT_OF_RANGE = 4  # Beyond what this provider computes exactly. Only outside libraries say it.


class CtcBatch(NamedTuple):
    logits: Array  # [frames, classes]; 0 classes if there are no frames to tell the width.
    frame_offsets: Offsets
    labels: Array  # int64; as a CuPy array, also int32.
    label_offsets: Offsets
    blank: int
    refuse_probabilities: bool = False
    optional_last: bool = False  # Paths may leave out each sequence's last label.
    # For padded logits: frame t of sequence i is at frame_starts[i] + t * frame_step. Only our own
    # `ctc_loss` and `ctc_grad` on the CPU take those, and not in float16.
    frame_starts: Offsets | None = None
    frame_step: int = 1

    def part(self, start: int, end: int) -> "CtcBatch":
        if end - start == len(self.frame_offsets) - 1:
            return self
        return self._replace(
            frame_offsets=self.frame_offsets[start : end + 1],
            label_offsets=self.label_offsets[start : end + 1],
            frame_starts=None if self.frame_starts is None else self.frame_starts[start:end],
        )


class ScriptBatch(NamedTuple):
    """Rows of words, each with one or more readings, which need not match the speech. All arrays
    are on the host, and the costs are float64."""

    rows: CtcBatch  # The labels of all the readings. A label may be WILDCARD, and none is optional.
    word_offsets: Offsets  # From rows to words.
    reading_offsets: Offsets  # From words to readings.
    label_offsets: Offsets  # From readings to labels. No reading is empty.
    needs_blank: Array  # bool, per word: it may not directly follow the word before it.
    skip_costs: Array  # Per word.
    # These two are for the border before each word, and one more. Both are 0 between two parts.
    opening_costs: Array  # To start an aside, or a skip that stays within its part.
    cutting_costs: Array  # For each end of any other skip.
    free_costs: Array  # Per row: for a frame of speech in an aside.
    wildcard_costs: Array  # Per row: for a frame of a WILDCARD.
    delimiter: int  # The blank, if there is none.

    def part(self, start: int, end: int) -> "ScriptBatch":
        return self._replace(
            rows=self.rows.part(start, end),
            word_offsets=self.word_offsets[start : end + 1],
            free_costs=self.free_costs[start:end],
            wildcard_costs=self.wildcard_costs[start:end],
        )


def always_usable(**settings: object) -> None:
    """The `why_unusable` of a provider that has no conditions."""


class Provider(NamedTuple):
    """One implementation of some kernels."""

    name: str
    device: str  # "cpu" or "cuda"
    kernels: Mapping[str, tuple[str, ...]]
    # (kernel, dtype, device index, **settings) -> the kernel.
    load: Callable[..., Kernel]
    # Returns None if the provider can serve, else why not. It sees the settings, never the batch.
    why_unusable: Callable[..., str | None] = always_usable
    only_when_asked: bool = False
    # The steps that its `graph` kernel takes for a graph, for --explain.
    explain: Callable[[Node], list[str]] = lambda graph: ["the whole graph at once"]
    # Whether its float32 `ctc_loss` and `ctc_grad` also take float16 logits.
    widens_float16: bool = False
