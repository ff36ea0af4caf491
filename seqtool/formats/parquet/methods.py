"""Chooses the encoding and compression of a page's numbers, by trying them on a sample."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import sizing
from seqtool.arrow.buffers import from_numpy, to_numpy
from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import Encoding
from seqtool.formats.parquet.native import address, library
from seqtool.formats.parquet.zstd import can_write_windows, compressed, compressed_windows

# Compression takes longer than most commands, and costs time again at each read. By default it is
# used only if it shrinks a column to this share, which a model's floats do not reach.
WORTHWHILE = 0.85
# Up to 256 kB zstd uses other settings, so a smaller sample would mislead.
_SAMPLE_BYTES = 300_000
_MAX_DICTIONARY_BYTES = 1 << 20  # As in other writers.
_REPEAT_SAMPLE = 1 << 14
_FEW_VALUES = 1 << 11
_TOLERANCE = 1.015
_NEXT_TO_NOTHING = 0.06  # Bytes for each value.
_USUAL_LEVEL = 3  # What other writers use, if they use zstd.
# `compressed_windows` is so fast that its pages may be this much larger than other writers'.
_WINDOW_TOLERANCE = 1.2


def _packed(numbers: Array, low: int, bits: int) -> Array:
    """Encode each number less `low` as an index of `bits` bits, all in one bit-packed run."""
    groups = -(-len(numbers) // 8)
    header = bytes([bits]) + thrift.varint(groups << 1 | 1)
    size = len(header) + groups * bits
    room = np.frombuffer(pa.allocate_buffer(size + 8), np.uint8)
    room[: len(header)] = list(header)
    out, count = address(room[len(header) :]), len(numbers)
    library.pack_indices(out, bits, address(numbers), count, numbers.itemsize, low % 2**64)
    return room[:size]


def as_stored(values: Array) -> Array:
    """Widen integers to 32 bits, the narrowest that Parquet has."""
    is_narrow = values.itemsize < 4 and values.dtype.kind != "f"
    return values.astype(np.int32) if is_narrow else values


class MethodKind(NamedTuple):
    """What a method has in common with those for other values."""

    encoding: Encoding
    level: int
    index_bits: int
    window: int


class Method(NamedTuple):
    encoding: Encoding
    level: int  # The zstd level. Plain values may have 0, for no compression.
    encode: Callable[[slice], Array]  # Gives the bytes of that slice of the values.
    dictionary: Array | None = None
    index_bits: int = 0
    window: int = 0  # If the values are compressed as sliding windows: the steps in each.

    @property
    def kind(self) -> MethodKind:
        return MethodKind(self.encoding, self.level, self.index_bits, self.window)

    def stored(self, levels: Array, encoded: Array) -> list[Array]:
        """Return the parts of a page's body as they are stored."""
        if not self.level:
            return [levels, encoded]
        if not self.window:
            return [compressed(np.concatenate([levels, encoded]), self.level)]
        start = 2 + int((encoded[1:16] < 0x80).argmax())  # After the header that `_packed` wrote.
        before = np.concatenate([levels, encoded[:start]])
        return compressed_windows(before, encoded[start:], self.index_bits // 8, self.window)


def plain_method(values: Array, level: int) -> Method:
    return Method(Encoding.PLAIN, level, lambda part: as_stored(values[part]).view(np.uint8))


def _split_bytes(values: Array) -> Array:
    planes = np.empty((values.itemsize, len(values)), np.uint8)
    bits = _bits(values)
    for start in range(0, len(values), 1 << 16):
        for byte, plane in enumerate(planes):
            part = slice(start, start + (1 << 16))
            np.right_shift(bits[part], 8 * byte, out=plane[part], casting="unsafe")
    return planes.ravel()


def _index_methods(
    dictionary: Array, indices: Callable[[slice], Array], low: int = 0
) -> list[Method]:
    """Return dictionary methods with indices of whole bytes, and of the fewest bits.

    Whole bytes are quick to write, and let zstd see which indices are common and what repeats. If
    all indices are equally common, only the fewest bits give pages as small as other writers'.
    """

    def encode(bits: int, part: slice) -> Array:
        return _packed(indices(part), low, bits)

    fewest = max(1, (len(dictionary) - 1).bit_length())
    return [
        Method(Encoding.RLE_DICTIONARY, 1, partial(encode, bits), as_stored(dictionary), bits)
        for bits in dict.fromkeys([-(-fewest // 8) * 8, fewest])
    ]


def _bits(values: Array) -> Array:
    """View the values as unsigned, so that integers wrap, and -0.0 and each NaN are preserved."""
    return values.view(f"u{values.itemsize}")


def _most_entries(values: Array) -> int:
    width = as_stored(values[:1]).itemsize
    # For float16, wider indices would save little, and damage could pass them off as values.
    return 1 << 12 if width == 2 else _MAX_DICTIONARY_BYTES // width


def _range_methods(values: Array, list_size: int) -> list[Method]:
    """Return methods whose dictionary is the values' whole range, so an index is a subtraction.
    Values in lists of one `list_size` may be sliding windows, and then that method comes first."""
    if values.dtype.kind == "f" or not len(values):
        return []
    low = values.min(keepdims=True)
    span = int(values.max()) - int(low[0]) + 1
    if span > min(_most_entries(values), max(256, len(values))):
        return []
    every = np.arange(span, dtype=_bits(low).dtype) + _bits(low)
    methods = _index_methods(every.view(values.dtype), values.__getitem__, int(low[0]))
    if can_write_windows(methods[0].index_bits // 8, list_size):
        methods.insert(0, methods[0]._replace(window=list_size))
    return methods


def _hashing_methods(values: Array, size_to_beat: float) -> list[Method]:
    """Return methods with a dictionary of the distinct values, if that may pay. Hashing is slow, so
    the number of distinct values is first estimated, by Chao's formula."""
    if len(values) < _FEW_VALUES:  # Not worth loading pyarrow's functions for.
        return []
    counts = np.unique(_bits(values[:: len(values) // _REPEAT_SAMPLE | 1]), return_counts=True)[1]
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    distinct = int(len(counts) + once * (once - 1) / (2 * twice + 2))
    if distinct > _most_entries(values) or (distinct - 1).bit_length() / 8 > 0.99 * size_to_beat:
        return []
    if values.nbytes > sizing.LARGE_BATCHES * sizing.BATCH_BYTES:
        import pyarrow.compute as pc

        # The indices of a large row are found page by page, so that they are never all held.
        entries = from_numpy(_bits(values)).unique()
        return _index_methods(
            to_numpy(entries).view(values.dtype),
            lambda part: to_numpy(pc.index_in(from_numpy(_bits(values[part])), entries)),
        )
    coded = from_numpy(_bits(values)).dictionary_encode()
    dictionary, indices = to_numpy(coded.dictionary).view(values.dtype), to_numpy(coded.indices)
    return _index_methods(dictionary, lambda part: indices[part])


def best_method(values: Array, list_size: int, compact: bool) -> tuple[Method, float]:
    """Return the fastest method that is nearly the smallest on a sample, and its bytes per value.

    Plain values let zstd see that windows overlap, which it often does at its fastest level. Split
    bytes suit a model's output, but hide values that repeat exactly, and Spark 3 cannot read them.
    """
    plain = plain_method(values, 1)
    if not len(values):
        return plain, 0
    width = as_stored(values[:1]).itemsize
    count = min(len(values), _SAMPLE_BYTES // width)
    start = (len(values) - count) // 2
    sample = slice(start := start - start % max(1, list_size), start + count)

    def size_of(method: Method) -> float:
        return sum(map(len, method.stored(np.zeros(0, np.uint8), method.encode(sample)))) / count

    methods = [*_range_methods(values, list_size), plain, plain._replace(level=_USUAL_LEVEL)]
    if compact and values.dtype.kind == "f" and width > 2:  # DuckDB cannot join float16's bytes.
        methods[:0] = [Method(Encoding.BYTE_STREAM_SPLIT, 1, lambda p: _split_bytes(values[p]))]
    sizes = list(map(size_of, methods))
    for method in _hashing_methods(values, min(sizes)):
        methods.append(method)
        sizes.append(size_of(method))
    without = min(s for s, m in zip(sizes, methods, strict=True) if m.dictionary is None)
    at_usual_level = [method.level for method in methods].index(_USUAL_LEVEL)
    usual = sizes[at_usual_level]
    if not compact:  # It takes several times as long as the fastest level.
        sizes[at_usual_level] /= WORTHWHILE
    for index, method in enumerate(methods):
        if method.dictionary is None or (sizes[index] > _TOLERANCE * without and not method.window):
            continue
        sharing = len(values)
        if method.window and values.nbytes > sizing.BATCH_BYTES / 4:
            sharing = max(sharing, 2 * sizing.BATCH_BYTES // width)  # Later row groups are larger.
        sizes[index] += len(compressed(method.dictionary, 1)) / sharing
    if not compact and min(sizes) > WORTHWHILE * width:
        return plain_method(values, 0), width
    if (
        not compact
        and methods[0].window
        and sizes[0] <= _WINDOW_TOLERANCE * min(usual, 2 * min(sizes))
    ):
        return methods[0], sizes[0]
    most = max(_TOLERANCE * min(sizes), 0 if compact else _NEXT_TO_NOTHING)
    best = next(i for i, size in enumerate(sizes) if size <= most)
    return methods[best], sizes[best]


def method_like(first: MethodKind, values: Array) -> Method | None:
    """Return a method of that kind for these values, if one needs no search."""
    methods = [plain_method(values, first.level)]
    if first.index_bits:
        methods = _range_methods(values, first.window)
    return next((method for method in methods if method.kind == first), None)
