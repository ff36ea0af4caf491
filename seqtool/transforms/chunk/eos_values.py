"""Chooses each column's entry beside the `eos` id, so that a model can train on the blocks."""

import re

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, check_fill, offsets_of
from seqtool.arrow import buffers
from seqtool.errors import UsageError
from seqtool.layouts.padding_frames import FILLER

_LABELS = re.compile(r"(^|[^a-z])(labels?|targets?)($|[^a-z])|tags$")


def _last_values(values: Array, offsets: Offsets, otherwise: int) -> Array:
    """The last value of each sequence, or `otherwise` for an empty one."""
    lasts, filled = np.full(len(offsets) - 1, otherwise, values.dtype), np.diff(offsets) > 0
    lasts[filled] = values[offsets[1:][filled] - 1]
    return lasts


def _label_ends(labels: pa.Array, tokens: Array, offsets: Offsets, eos: int) -> Array:
    """The label at each sequence's `eos`. It is `eos` if the labels equal the tokens wherever they
    are not FILLER, and the last one is not FILLER. Otherwise it is FILLER."""
    limits = np.iinfo(buffers.to_numpy(labels).dtype)
    if limits.min > min(FILLER, eos) or limits.max < eos:
        labels = labels.cast(pa.int64())
    values = buffers.to_numpy(labels.fill_null(FILLER))
    differing = np.diff(offsets_of((values != tokens) & (values != FILLER))[offsets])
    ends = np.full(len(differing), FILLER, values.dtype)
    ends[(differing == 0) & (_last_values(values, offsets, FILLER) != FILLER)] = eos
    return ends


def _ends(name: str, entries: pa.Array, tokens: Array, offsets: Offsets, eos: int) -> Array | None:
    is_whole = pa.types.is_integer(entries.type)
    if is_whole and _LABELS.search(name.lower()) and not name.endswith("mask"):
        return _label_ends(entries, tokens, offsets, eos)
    if not buffers.is_number(entries.type) and not pa.types.is_boolean(entries.type):
        return None
    values = buffers.to_numpy(entries)
    if name.endswith(("attention_mask", "special_tokens_mask")):
        return np.ones(len(offsets) - 1, values.dtype)
    if name.endswith(("mask", "token_type_ids")):
        return _last_values(values, offsets, 0)
    if is_whole and name.endswith("position_ids"):
        return (
            _last_values(
                values if values.dtype == np.int32 else values.astype(np.int64), offsets, -1
            )
            + 1
        )
    return None


def end_entries(
    steps: dict[str, pa.Array], main: str, offsets: Offsets, eos: int
) -> dict[str, pa.Array]:
    """For each column, the entry that follows each sequence, in a type that also holds the column's
    steps. The entries are null for a column whose meaning is not known."""
    if not pa.types.is_integer(type_ := steps[main].type) and not pa.types.is_null(type_):
        raise UsageError(f"a step of {main!r} is {type_}", "`eos=` is for integers")
    tokens, count = buffers.to_numpy(steps[main]), len(offsets) - 1
    check_fill(eos, tokens.dtype, f"end of each sequence in {main!r}, id")
    ends = {main: buffers.from_numpy(np.full(count, eos, tokens.dtype))}
    for name, entries in steps.items():
        if name != main:
            known = _ends(name, entries, tokens, offsets, eos)
            ends[name] = (
                pa.nulls(count, entries.type) if known is None else buffers.from_numpy(known)
            )
    return ends
