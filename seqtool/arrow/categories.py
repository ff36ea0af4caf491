"""Finds and changes the dictionary arrays (categories) at any depth within a column."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from seqtool.arrow.buffers import bitmap, leaf_types, validity


def has_categories(type_: pa.DataType) -> bool:
    return any(map(pa.types.is_dictionary, leaf_types(type_)))


def map_categories(array: pa.Array, change: Callable[[pa.DictionaryArray], pa.Array]) -> pa.Array:
    """Apply `change`, which must keep the type, to each dictionary array at any depth."""
    type_ = array.type
    if pa.types.is_dictionary(type_):
        return change(array)
    if not has_categories(type_):
        return array
    if isinstance(array, pa.ExtensionArray):
        return type_.wrap_array(map_categories(array.storage, change))
    if pa.types.is_union(type_) or pa.types.is_run_end_encoded(type_):
        deque(map(change, categories_in(array)), 0)  # `change` sees these, but cannot replace them.
        return array
    if pa.types.is_struct(type_):
        parts, start = [bitmap(validity(array))], 0
        children = [array.field(i) for i in range(type_.num_fields)]
    else:
        parts, start, children = array.buffers()[: type_.num_buffers], array.offset, [array.values]
    children = [map_categories(child, change) for child in children]
    return pa.Array.from_buffers(type_, len(array), parts, offset=start, children=children)


def recoded(like: pa.DictionaryArray, codes: pa.Array, dictionary: pa.Array) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(codes, dictionary, ordered=like.type.ordered, safe=False)


def categories_in(*arrays: pa.Array) -> Iterator[pa.DictionaryArray]:
    for array in arrays:
        if isinstance(array, pa.DictionaryArray):
            yield array
        elif isinstance(array, pa.ExtensionArray):
            yield from categories_in(array.storage)
        elif isinstance(array, pa.StructArray | pa.UnionArray):
            yield from categories_in(*map(array.field, range(array.type.num_fields)))
        elif array.type.num_fields:
            yield from categories_in(array.values)


def sharing_categories(
    batch: pa.RecordBatch, earlier: pa.RecordBatch | None, names: Iterable[str]
) -> pa.RecordBatch:
    """Make the columns `names` reuse `earlier`'s dictionaries where equal, to save memory."""

    def shared(part: pa.DictionaryArray) -> pa.Array:
        known = next(before).dictionary
        return recoded(part, part.indices, known) if part.dictionary.equals(known) else part

    if earlier is not None:
        for name in names:
            index, before = batch.schema.get_field_index(name), categories_in(earlier[name])
            batch = batch.set_column(index, batch.field(index), map_categories(batch[name], shared))
    return batch
