"""Categories by the hundred thousand.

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


def read_as_text(footer: bytes, stored: bytes, schema: pa.Schema, names: frozenset[str]) -> bytes:
    """The footer, with a `stored` Arrow schema that no longer makes those columns categories."""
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


def for_one_group(column: pa.ChunkedArray, keep_unused: bool) -> pa.Array | pa.ChunkedArray:
    """With one dictionary, since pyarrow spells out every value once a second one comes."""
    if not has_categories(column.type):
        return column
    whole = pa.concat_arrays(column.chunks)
    return whole if keep_unused else map_categories(whole, _used_only)
