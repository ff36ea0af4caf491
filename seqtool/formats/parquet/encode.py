"""Encodes a column of number sequences as Parquet pages.

pyarrow spends 10 ns a value on the lists' levels, which here are a few array operations. And the
best encoding depends on the values, so each chunk tries them on a sample.
"""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow.buffers import from_numpy, to_numpy
from seqtool.arrow.lists import stored_nest
from seqtool.arrow.nest import Nest, without_hidden
from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import Encoding, MetaField, PageField, StatisticsField

_ZSTD, _DATA_PAGE, _DICTIONARY_PAGE = 6, 0, 2
# A chunk is one page. A larger one is left to pyarrow, which splits it.
_MAX_BYTES = 64 << 20
_MAX_DEPTH = 7  # Levels then fit four bits.
# Up to 256 kB zstd uses other settings, so a smaller sample would mislead.
_SAMPLE_BYTES = 300_000
_MAX_DICTIONARY_BYTES = 1 << 20  # As in other writers.
_REPEAT_SAMPLE = 1 << 14
_FEW_VALUES = 1 << 11
_NEARLY = 1.015


def can_encode(type_: pa.DataType) -> bool:
    """Whether the type is plain lists of integers, float32 or float64."""
    type_, depth = getattr(type_, "storage_type", type_), 0
    while isinstance(type_, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        type_, depth = type_.value_type, depth + 1
    is_number = pa.types.is_integer(type_) or type_ in (pa.float32(), pa.float64())
    return is_number and 0 < depth <= _MAX_DEPTH


def _run(value: int, count: int) -> bytes:
    return thrift.varint(count << 1) + bytes([value])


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
    """Numbers of that many bits each, as one bit-packed run."""
    groups = -(-len(numbers) // 8)
    header = thrift.varint(groups << 1 | 1)
    if bits == 1:
        return header + np.packbits(numbers, bitorder="little").tobytes()
    if bits > 4:
        return header + _packed_wide(numbers, groups, bits).tobytes()
    words = np.zeros(groups, "<u8")
    words.view(np.uint8)[: len(numbers)] = numbers
    # Neighbours close up in pairs, then in fours, then all eight.
    for width, mask in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0x00000000FFFFFFFF)):
        words |= words >> np.uint64(width * (8 - bits))
        words &= np.uint64(mask)
    if bits == 3:
        return header + words.view(np.uint8).reshape(-1, 8)[:, :bits].tobytes()
    return header + words.astype(f"<u{bits}").tobytes()


def _definition_runs(count: int, highest: int, places: Array, lower: Array) -> bytes:
    """Levels that are `highest` but at those rising places."""
    if len(places) > count // 512:
        levels = np.full(count, highest, np.uint8)
        levels[places] = lower
        return _packed(levels, highest.bit_length())
    runs, done = [], 0
    for place, level in zip(places.tolist(), lower.tolist(), strict=True):
        if place > done:
            runs.append(_run(highest, place - done))
        runs.append(_run(level, 1))
        done = place + 1
    if count > done:
        runs.append(_run(highest, count - done))
    return b"".join(runs)


def _levels(nest: Nest, nullable: list[bool]) -> tuple[bytes, int]:
    """The page's repetition and definition levels, and their count: one for each value, and one for
    each list that has none. `nullable` is for each depth of list, and then for the values."""
    depths = len(nest.levels)
    defined = np.cumsum(np.add(nullable, 1)) - 1  # The level at which a depth's entry is not null.
    repetition = np.full(len(nest.values), depths, np.uint8)
    places = np.zeros(0, np.int64) if nest.valid is None else np.flatnonzero(~nest.valid)
    lower = np.full(len(places), defined[-1] - 1)
    bounds = None  # Where the lists of the depth below start, among the levels.
    for depth, level in reversed(list(enumerate(nest.levels))):
        bounds = level.offsets if bounds is None else bounds[level.offsets]
        if not level.size and (empty := level.lengths == 0).any():
            before = bounds[:-1][empty]
            repetition = np.insert(repetition, before, 0)
            bounds = bounds + offsets_of(empty)
            null = 0 if level.valid is None else ~level.valid[empty]
            places = np.append(
                places + np.searchsorted(before, places, "right"), bounds[:-1][empty]
            )
            lower = np.append(lower, np.full(len(before), defined[depth]) - null)
        is_evenly_spaced = level.size and depth == depths - 1
        repetition[slice(None, None, level.size) if is_evenly_spaced else bounds[:-1]] = depth
    order = np.argsort(places)
    parts = (
        _packed(repetition, depths.bit_length()),
        _definition_runs(len(repetition), int(defined[-1]), places[order], lower[order]),
    )
    return b"".join(len(part).to_bytes(4, "little") + part for part in parts), len(repetition)


def _compressed(data: Any, level: int) -> pa.Buffer:
    return pa.Codec("zstd", level).compress(data)


def _stored(values: Array) -> Array:
    """Parquet has no integers narrower than 32 bits."""
    return values.astype(np.int32) if values.itemsize < 4 else values


class _Method(NamedTuple):
    encoding: Encoding
    level: int  # zstd's
    encode: Callable[[slice], Any]  # Those of the values.
    dictionary: Array | None = None


def _split_bytes(values: Array) -> Array:
    planes = np.empty((values.itemsize, len(values)), np.uint8)
    bits = _bits(values)
    for start in range(0, len(values), 1 << 16):
        for byte, plane in enumerate(planes):
            part = slice(start, start + (1 << 16))
            np.right_shift(bits[part], 8 * byte, out=plane[part], casting="unsafe")
    return planes


def _indexing(dictionary: Array, indices: Callable[[slice], Array]) -> list[_Method]:
    """Whole bytes are quick to write, and let zstd see which indices are common and what repeats.
    Where all are as common, only the fewest bits are as small as other writers' pages."""

    def encode(bits: int, part: slice) -> bytes:
        return bytes([bits]) + _packed(indices(part), bits)

    fewest = max(1, (len(dictionary) - 1).bit_length())
    return [
        _Method(Encoding.RLE_DICTIONARY, 1, partial(encode, bits), _stored(dictionary))
        for bits in dict.fromkeys([-(-fewest // 8) * 8, fewest])
    ]


def _bits(values: Array) -> Array:
    """So that integers wrap, and -0.0 and each NaN stay what they are."""
    return values.view(f"u{values.itemsize}")


def _range_methods(values: Array, most: int) -> list[_Method]:
    """With every integer from the lowest to the highest, an index is a subtraction away."""
    low = values.min(keepdims=True)
    span = int(values.max()) - int(low[0]) + 1
    if span > min(most, max(256, len(values))):
        return []
    every = np.arange(span, dtype=_bits(low).dtype) + _bits(low)
    return _indexing(every.view(values.dtype), lambda part: _bits(values[part]) - _bits(low))


def _hashing_methods(values: Array, most: int, size_to_beat: float) -> list[_Method]:
    """Hashing is slow, so the number of distinct values is first estimated, by Chao's formula."""
    if len(values) < _FEW_VALUES:  # Not worth loading pyarrow's functions for.
        return []
    counts = np.unique(_bits(values[:: len(values) // _REPEAT_SAMPLE | 1]), return_counts=True)[1]
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    distinct = int(len(counts) + once * (once - 1) / (2 * twice + 2))
    if distinct > most or (distinct - 1).bit_length() / 8 > 0.99 * size_to_beat:
        return []
    coded = from_numpy(_bits(values)).dictionary_encode()
    dictionary, indices = to_numpy(coded.dictionary).view(values.dtype), to_numpy(coded.indices)
    return _indexing(dictionary, lambda part: indices[part])


def _best_method(values: Array, compact: bool) -> tuple[_Method, float]:
    """The fastest that is nearly the smallest on a sample, and its bytes a value there.

    Plain values let zstd see that windows overlap, which it often does at its fastest level. Split
    bytes suit a model's output, but hide values that repeat exactly, and Spark 3 cannot read them.
    """
    plain = _Method(Encoding.PLAIN, 1, lambda part: _stored(values[part]))
    if not len(values):
        return plain, 0
    width = max(4, values.itemsize)
    count, most = min(len(values), _SAMPLE_BYTES // width), _MAX_DICTIONARY_BYTES // width
    sample = slice((len(values) - count) // 2, (len(values) + count) // 2)

    def size_of(method: _Method) -> float:
        return len(_compressed(method.encode(sample), method.level)) / count

    methods = [plain, plain._replace(level=3)]
    if values.dtype.kind != "f":
        methods[:0] = _range_methods(values, most)
    elif compact:
        methods[:0] = [_Method(Encoding.BYTE_STREAM_SPLIT, 1, lambda p: _split_bytes(values[p]))]
    sizes = list(map(size_of, methods))
    for method in _hashing_methods(values, most, min(sizes)):
        methods.append(method)
        sizes.append(size_of(method))
    without = min(s for s, m in zip(sizes, methods, strict=True) if m.dictionary is None)
    for index, method in enumerate(methods):
        if method.dictionary is not None and sizes[index] <= _NEARLY * without:
            sizes[index] += len(_compressed(method.dictionary, 1)) / len(values)
    best = next(i for i, size in enumerate(sizes) if size <= _NEARLY * min(sizes))
    return methods[best], sizes[best]


def _page(
    kind: int, field: PageField, described: list[int], parts: list[Any], level: int
) -> tuple[bytes, int]:
    """A page with its header, and its size before compression."""
    data = b"".join(parts)
    stored = _compressed(data, level)
    checksum = int(np.uint32(zlib.crc32(stored)).view(np.int32))  # Thrift's integers are signed.
    header = thrift.encode(
        {
            PageField.KIND: thrift.i32(kind),
            PageField.BYTES: thrift.i32(len(data)),
            PageField.STORED_BYTES: thrift.i32(len(stored)),
            PageField.CHECKSUM: thrift.i32(checksum),
            field: (thrift.STRUCT, dict(enumerate(map(thrift.i32, described), 1))),
        }
    )
    return b"".join([header, stored]), len(header) + len(data)


def encode_chunk(
    parts: list[pa.Array], nullable: bool, named: thrift.Struct, compact: bool
) -> tuple[bytes, thrift.Struct] | None:
    """The pages and their metadata, or None if this column is better left to pyarrow. `named` has
    the chunk's type and path."""
    parts = [getattr(part, "storage", part) for part in parts]
    stored = stored_nest(parts[0] if len(parts) == 1 else pa.concat_arrays(parts))
    nest = without_hidden(stored)
    allowed = [nullable, *(level.entry.nullable for level in stored.levels if level.entry)]
    masks = [*(level.valid for level in nest.levels), nest.valid]
    forbidden_null = any(m is not None and not may for m, may in zip(masks, allowed, strict=True))
    if nest.values.nbytes > _MAX_BYTES or forbidden_null:
        return None
    levels, count = _levels(nest, allowed)
    values = nest.values if nest.valid is None else nest.values[nest.valid]
    (encoding, level, encode, dictionary), expected = _best_method(values, compact)
    described, parts = [count, encoding, Encoding.RLE, Encoding.RLE], [levels, encode(slice(None))]
    pages = [_page(_DATA_PAGE, PageField.DATA, described, parts, level)]
    # The fastest level finds overlaps only once it has stumbled on one.
    is_larger_than_sampled = len(pages[0][0]) > 1.3 * expected * len(values)
    if encoding == Encoding.PLAIN and level == 1 and is_larger_than_sampled:
        pages = [_page(_DATA_PAGE, PageField.DATA, described, parts, 3)]
    # Any start will do: the chunk is moved later.
    offsets: thrift.Struct = {MetaField.DATA_OFFSET: thrift.i64(1)}
    if dictionary is not None:
        described = [len(dictionary), Encoding.PLAIN]
        pages.insert(0, _page(_DICTIONARY_PAGE, PageField.DICTIONARY, described, [dictionary], 1))
        offsets[MetaField.DICTIONARY_OFFSET] = thrift.i64(1)
        offsets[MetaField.DATA_OFFSET] = thrift.i64(1 + len(pages[0][0]))
    data = b"".join(page for page, _ in pages)
    encodings = sorted({Encoding.PLAIN, Encoding.RLE, encoding})
    return data, {
        **named,
        **offsets,
        MetaField.ENCODINGS: (thrift.LIST, (thrift.I32, encodings)),
        MetaField.CODEC: thrift.i32(_ZSTD),
        MetaField.VALUES: thrift.i64(count),
        MetaField.BYTES: thrift.i64(sum(size for _, size in pages)),
        MetaField.STORED_BYTES: thrift.i64(len(data)),
        # Tells a reader how much room null lists of a fixed size will take.
        MetaField.STATISTICS: (
            thrift.STRUCT,
            {StatisticsField.NULLS: thrift.i64(count - len(values))},
        ),
    }
