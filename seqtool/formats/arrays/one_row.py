"""Recognises a file whose keys name the parts of one row: an array, its length and its labels."""

import math
import re
from functools import partial

import pyarrow as pa

from seqtool.arrays import Array
from seqtool.errors import DataError
from seqtool.formats.arrays.stored import Read, StoredArray
from seqtool.layouts.columns import LABELS, LOGITS

MOST_PARTS = 5
# Only these prefixes mark the array's length: `text_length` and `audio_length` count other things.
_PREFIXES = "seq|sequence|input|output|out|logit|frame|feat|enc|encoded|encoder_out|valid|true"
_LABELS_LENGTH = re.compile(r"(label|target)s?_len(gth)?s?", re.IGNORECASE)


def is_length(key: str, of: str) -> bool:
    """Whether `key` names the length of the array whose key is `of`."""
    if of in LABELS.usual_names and _LABELS_LENGTH.fullmatch(key):
        return True
    pattern = rf"(({_PREFIXES}|{re.escape(of)})_)?len(gth)?s?|(n_|num_)?(frames|steps)"
    return bool(re.fullmatch(pattern, key, re.IGNORECASE))


def _read_start(read: Read, part: tuple[slice | int, ...], file: pa.NativeFile) -> Array:
    return read(file)[part]


def _cut_to_length(
    array: StoredArray, lengths: list[StoredArray], file: pa.NativeFile
) -> StoredArray:
    if not lengths:
        return array
    stated = {each.key: each.read(file).item() for each in lengths}
    length, shape = next(iter(stated.values())), list(array.shape)
    is_one_frame = len(shape) == 2 and array.dtype.kind == "f" and length <= 1
    axis = int(len(shape) > 1 and shape[0] == 1 and not is_one_frame)
    fits = type(length) is int and shape and 0 <= length <= shape[axis]
    if not fits or len(set(stated.values())) > 1:
        said = " and ".join(f"{key} = {value}" for key, value in stated.items())
        raise DataError(
            f"it has {said}, which does not fit its {array.key!r} of shape {array.shape}",
            "save one length, as a whole number of steps, or the array alone, without padding",
        )
    shape[axis] = length
    part: list[slice | int] = list(map(slice, shape))
    if len(shape) == 3 and axis == 0 and shape[1] == 1:  # A batch of one, with time first.
        part[1] = 0
        del shape[1]
    return array._replace(shape=tuple(shape), read=partial(_read_start, array.read, tuple(part)))


def as_one_row(arrays: list[StoredArray], file: pa.NativeFile) -> list[StoredArray]:
    """Merge the parts of one row into one array, cut to its length and with its labels attached.
    Arrays that are not such parts are returned unchanged."""
    if not 1 < len(arrays) <= MOST_PARTS or any(each.lengths is not None for each in arrays):
        return arrays
    named = {each.key or "": each for each in arrays}
    labels = None
    if not named.keys().isdisjoint(LOGITS.usual_names):
        labels = next((named.pop(key) for key in LABELS.usual_names if key in named), None)
    numbers = {key: each for key, each in named.items() if math.prod(each.shape) == 1}
    for key, array in named.items():
        lengths = [each for name, each in numbers.items() if name != key and is_length(name, key)]
        label_lengths = [
            each for name, each in numbers.items() if labels and _LABELS_LENGTH.fullmatch(name)
        ]
        if len(named) == 1 + len(lengths) + len(label_lengths):
            return [
                _cut_to_length(array, lengths, file)._replace(
                    labels=labels and _cut_to_length(labels, label_lengths, file)
                )
            ]
    return arrays
