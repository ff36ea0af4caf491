"""Chooses the encoding and compression of a page's numbers, by trying them on a sample."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import sizing
from seqtool.arrow.buffers import from_numpy, to_numpy
from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import Encoding

# Compression takes longer than most commands, and costs time again at each read. By default it is
# used only if it shrinks a column to this share, which a model's floats do not reach.
WORTHWHILE = 0.85
# Up to 256 kB zstd uses other settings, so a smaller sample would mislead.
_SAMPLE_BYTES = 300_000
_MAX_DICTIONARY_BYTES = 1 << 20  # As in other writers.
_REPEAT_SAMPLE = 1 << 14
_FEW_VALUES = 1 << 11
_TOLERANCE = 1.015


def _packed_wide(numbers: Array, groups: int, bits: int) -> Array:
    lanes = np.zeros((groups, 8), "<u1" if bits <= 8 else "<u2" if bits <= 16 else "<u4")
    lanes.reshape(-1)[: len(numbers)] = numbers
    if bits == 8 * lanes.itemsize:
        return lanes
    words = np.zeros((-(-bits // 8), groups), "<u8")
    for lane in range(8):
        word, shift = divmod(lane * bits, 64)
        wide = lanes[:, lane].astype("<u8")
        words[word] |= wide << np.uint64(shift)
        if shift + bits > 64:
            words[word + 1] |= wide >> np.uint64(64 - shift)
    return np.ascontiguousarray(words.T).view(np.uint8)[:, :bits]


def _packed(numbers: Array, bits: int) -> bytes:
    """Encode numbers of `bits` bits each as one bit-packed run."""
    groups = -(-len(numbers) // 8)
    header = thrift.varint(groups << 1 | 1)
    if bits == 1:
        return header + np.packbits(numbers, bitorder="little").tobytes()
    if bits > 4:
        return header + _packed_wide(numbers, groups, bits).tobytes()
    words = np.zeros(groups, "<u8")
    words.view(np.uint8)[: len(numbers)] = numbers
    # Neighbouring numbers are shifted together in pairs, then in fours, then all eight.
    for width, mask in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0x00000000FFFFFFFF)):
        words |= words >> np.uint64(width * (8 - bits))
        words &= np.uint64(mask)
    if bits == 3:
        return header + words.view(np.uint8).reshape(-1, 8)[:, :bits].tobytes()
    return header + words.astype(f"<u{bits}").tobytes()


def compressed(data: Any, level: int) -> Array:
    """Compress to an array, since a memoryview of pyarrow's buffer would span its capacity."""
    return np.frombuffer(pa.Codec("zstd", level).compress(data), np.uint8)


def _as_stored(values: Array) -> Array:
    """Widen integers to 32 bits, the narrowest that Parquet has."""
    is_narrow = values.itemsize < 4 and values.dtype.kind != "f"
    return values.astype(np.int32) if is_narrow else values


class Method(NamedTuple):
    encoding: Encoding
    level: int  # The zstd level. Plain values may have 0, for no compression.
    encode: Callable[[slice], Any]  # Encodes that slice of the values.
    dictionary: Array | None = None


def plain_method(values: Array, level: int) -> Method:
    return Method(Encoding.PLAIN, level, lambda part: _as_stored(values[part]))


def _split_bytes(values: Array) -> Array:
    planes = np.empty((values.itemsize, len(values)), np.uint8)
    bits = _bits(values)
    for start in range(0, len(values), 1 << 16):
        for byte, plane in enumerate(planes):
            part = slice(start, start + (1 << 16))
            np.right_shift(bits[part], 8 * byte, out=plane[part], casting="unsafe")
    return planes


def _index_methods(dictionary: Array, indices: Callable[[slice], Array]) -> list[Method]:
    """Return dictionary methods with indices of whole bytes, and of the fewest bits.

    Whole bytes are quick to write, and let zstd see which indices are common and what repeats. If
    all indices are equally common, only the fewest bits give pages as small as other writers'.
    """

    def encode(bits: int, part: slice) -> bytes:
        return bytes([bits]) + _packed(indices(part), bits)

    fewest = max(1, (len(dictionary) - 1).bit_length())
    return [
        Method(Encoding.RLE_DICTIONARY, 1, partial(encode, bits), _as_stored(dictionary))
        for bits in dict.fromkeys([-(-fewest // 8) * 8, fewest])
    ]


def _bits(values: Array) -> Array:
    """View the values as unsigned, so that integers wrap, and -0.0 and each NaN are preserved."""
    return values.view(f"u{values.itemsize}")


def _range_methods(values: Array, most: int) -> list[Method]:
    """Return methods whose dictionary is the values' whole range, so an index is a subtraction."""
    low = values.min(keepdims=True)
    span = int(values.max()) - int(low[0]) + 1
    if span > min(most, max(256, len(values))):
        return []
    every = np.arange(span, dtype=_bits(low).dtype) + _bits(low)
    return _index_methods(every.view(values.dtype), lambda part: _bits(values[part]) - _bits(low))


def _hashing_methods(values: Array, most: int, size_to_beat: float) -> list[Method]:
    """Return methods with a dictionary of the distinct values, if that may pay. Hashing is slow, so
    the number of distinct values is first estimated, by Chao's formula."""
    if len(values) < _FEW_VALUES:  # Not worth loading pyarrow's functions for.
        return []
    counts = np.unique(_bits(values[:: len(values) // _REPEAT_SAMPLE | 1]), return_counts=True)[1]
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    distinct = int(len(counts) + once * (once - 1) / (2 * twice + 2))
    if distinct > most or (distinct - 1).bit_length() / 8 > 0.99 * size_to_beat:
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


def best_method(values: Array, compact: bool) -> tuple[Method, float]:
    """Return the fastest method that is nearly the smallest on a sample, and its bytes per value.

    Plain values let zstd see that windows overlap, which it often does at its fastest level. Split
    bytes suit a model's output, but hide values that repeat exactly, and Spark 3 cannot read them.
    """
    plain = plain_method(values, 1)
    if not len(values):
        return plain, 0
    width = _as_stored(values[:1]).itemsize
    count, most = min(len(values), _SAMPLE_BYTES // width), _MAX_DICTIONARY_BYTES // width
    if width == 2:
        # Wider indices would save little, and a damaged header could pass them off as values.
        most = 1 << 12
    sample = slice((len(values) - count) // 2, (len(values) + count) // 2)

    def size_of(method: Method) -> float:
        return len(compressed(method.encode(sample), method.level)) / count

    methods = [plain, plain._replace(level=3)]
    if values.dtype.kind != "f":
        methods[:0] = _range_methods(values, most)
    elif compact and width > 2:  # DuckDB cannot join the bytes of float16.
        methods[:0] = [Method(Encoding.BYTE_STREAM_SPLIT, 1, lambda p: _split_bytes(values[p]))]
    sizes = list(map(size_of, methods))
    for method in _hashing_methods(values, most, min(sizes)):
        methods.append(method)
        sizes.append(size_of(method))
    without = min(s for s, m in zip(sizes, methods, strict=True) if m.dictionary is None)
    for index, method in enumerate(methods):
        if method.dictionary is not None and sizes[index] <= _TOLERANCE * without:
            sizes[index] += len(compressed(method.dictionary, 1)) / len(values)
    if not compact and min(sizes) > WORTHWHILE * width:
        return plain_method(values, 0), width
    best = next(i for i, size in enumerate(sizes) if size <= _TOLERANCE * min(sizes))
    return methods[best], sizes[best]
