"""What each column of a block holds beside the end id, so that a model can train on it."""

import re

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, check_fill, offsets_of
from seqtool.arrow import buffers
from seqtool.errors import UsageError
from seqtool.layouts.padding_frames import FILLER

_LABELS = re.compile(r"(^|[^a-z])(labels?|targets?)($|[^a-z])|tags$")


def _last(values: Array, offsets: Offsets, otherwise: int) -> Array:
    """Of each sequence."""
    lasts, filled = np.full(len(offsets) - 1, otherwise, values.dtype), np.diff(offsets) > 0
    lasts[filled] = values[offsets[1:][filled] - 1]
    return lasts


def _label_ends(labels: pa.Array, tokens: Array, offsets: Offsets, eos: int) -> Array:
    """Only labels that are the tokens themselves, up to the last, go on to the end id."""
    limits = np.iinfo(buffers.to_numpy(labels).dtype)
    if limits.min > min(FILLER, eos) or limits.max < eos:
        labels = labels.cast(pa.int64())
    values = buffers.to_numpy(labels.fill_null(FILLER))
    differing = np.diff(offsets_of((values != tokens) & (values != FILLER))[offsets])
    ends = np.full(len(differing), FILLER, values.dtype)
    ends[(differing == 0) & (_last(values, offsets, FILLER) != FILLER)] = eos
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
        return _last(values, offsets, 0)
    if is_whole and name.endswith("position_ids"):
        return (
            _last(values if values.dtype == np.int32 else values.astype(np.int64), offsets, -1) + 1
        )
    return None


def end_entries(
    steps: dict[str, pa.Array], main: str, offsets: Offsets, eos: int
) -> dict[str, pa.Array]:
    """One for each sequence, in a type that holds the steps too. It is null where none is known."""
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
