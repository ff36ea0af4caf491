"""Keeps categorical columns with very many categories fast and small.

pyarrow hashes a whole dictionary again for each batch that it reads, and stores all of it in each
row group that it writes.
"""

import base64

import numpy as np
import pyarrow as pa

from seqtool.arrow import buffers
from seqtool.arrow.categories import has_categories, map_categories, recoded
from seqtool.formats.parquet import thrift

_FEW_BYTES = 1 << 16


def _plain(type_: pa.DataType) -> pa.DataType:
    is_unordered = pa.types.is_dictionary(type_) and not type_.ordered
    return type_.value_type if is_unordered else type_


def footer_with_text_columns(
    footer: bytes, stored: bytes, schema: pa.Schema, names: frozenset[str]
) -> bytes:
    """Return a footer that makes pyarrow read the columns `names` as text, not as categories.
    `stored` is the encoded Arrow schema in the footer, which is replaced."""
    fields = [
        field.with_type(buffers.map_leaf_types(field.type, _plain))
        if field.name in names
        else field
        for field in schema
    ]
    changed = base64.b64encode(pa.schema(fields).serialize())
    old, new = (thrift.varint(len(text)) + text for text in (stored, changed))
    return footer.replace(old, new)


def _used_only(part: pa.DictionaryArray) -> pa.DictionaryArray:
    if part.type.ordered or part.dictionary.nbytes <= _FEW_BYTES:
        return part
    codes, valid = buffers.to_numpy(part.indices), buffers.validity(part.indices)
    used = np.zeros(len(part.dictionary), bool)
    used[codes if valid is None else codes[valid]] = True
    renumbered = (np.cumsum(used, dtype=np.int32) - 1).take(codes, mode="clip").astype(codes.dtype)
    kept = buffers.take(part.dictionary, np.flatnonzero(used))
    return recoded(part, buffers.from_numpy(renumbered, valid), kept)


def with_one_dictionary(column: pa.ChunkedArray, keep_unused: bool) -> pa.Array | pa.ChunkedArray:
    """Give a column a single dictionary for its row group. When pyarrow meets a second dictionary,
    it writes every value in full."""
    if not has_categories(column.type):
        return column
    whole = pa.concat_arrays(column.chunks)
    return whole if keep_unused else map_categories(whole, _used_only)
