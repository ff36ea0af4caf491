"""The sequences of the tables that `Overlap` compares against, as a side input."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Offsets, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.lists import list_depth
from seqtool.arrow.unwrapping import unwrapped, unwrapped_type
from seqtool.errors import DataError, errors_from, plural
from seqtool.layouts.columns import find_column
from seqtool.layouts.layout import Layout
from seqtool.layouts.texts import read_texts
from seqtool.layouts.unused import UnusedCompanionError
from seqtool.ops.overlap import KnownWindows, refuse_set_beyond_memory
from seqtool.ragged import Ragged
from seqtool.storage.side_inputs import SideInput, mapped
from seqtool.storage.temporary import temporary_file
from seqtool.transforms.base.bad_rows import on_good_rows
from seqtool.transforms.base.layout_checks import LayoutCheckingInput
from seqtool.transforms.base.transform import OpenSideTable
from seqtool.transforms.overlap.words import word_numbers


@dataclass(frozen=True)
class SideTokens(SideInput):
    """A side input whose content is all the tokens, followed by the sequences' int64 offsets."""

    dtype: str
    words: dict[str, int] | None = field(compare=False, repr=False)  # For text: each word's token.
    ids: pa.Array | None = field(compare=False, repr=False)  # Each row's, if they were asked for.
    rows: Offsets = field(compare=False, repr=False)  # Each sequence's row.


class Compared(NamedTuple):
    """The column of one table that is compared."""

    name: str
    layout: Layout | None  # None for text.
    notices: list[str]

    @property
    def reads(self) -> list[str]:
        return self.layout.reads if self.layout else [self.name]


def known_windows(side: SideTokens, win: int) -> KnownWindows:
    content = pa.py_buffer(side.content)
    offset_count = len(side.rows) + 1
    offsets = buffers.view(content[-8 * offset_count :], "i8", 0, offset_count)
    values = buffers.view(content, side.dtype, 0, int(offsets[-1]))
    return KnownWindows(Ragged.unchecked(values, offsets), win, side.rows)


def _common_type(layouts: Sequence[Layout]) -> np.dtype[np.integer]:
    types = [buffers.numpy_type(layout.leaf) for layout in layouts if not layout.has_unknown_type]
    dtype = np.result_type(*types or ["i8"])
    if dtype.kind == "f":
        raise DataError(
            "the tables to compare against hold both uint64 and signed integers",
            "save them in one type",
        )
    return dtype


def _refuse_by_footers(side: OpenSideTable, layout: Layout, win: int) -> None:
    """Fails before reading if the counts in the file footers show that the windows cannot fit in
    memory. Those counts are usable only for a column without padding or nesting."""
    if layout.is_plain and list_depth(layout.field.type) == 1 and not layout.has_unknown_type:
        windows = 0
        for rows, values in side.value_counts(layout.name):
            windows += max(0, values - rows * win)
            refuse_set_beyond_memory(windows, windows * layout.leaf.byte_width)


def _sequences(
    side: OpenSideTable, column: Compared, id_column: str | None, words: dict[str, int]
) -> Iterator[tuple[Ragged, Offsets, pa.Array]]:
    """Yields each batch's sequences, their rows, and the rows' ids (nulls without `id_column`)."""
    layout, reads = column.layout, list(dict.fromkeys([*column.reads, *filter(None, [id_column])]))

    def read(batch: pa.RecordBatch) -> tuple[Ragged, Offsets, pa.Array]:
        ids = unwrapped(batch[id_column]) if id_column else pa.nulls(len(batch))
        if layout is None:
            texts = read_texts(batch, column.name)
            tokens = word_numbers(texts, lambda word: words.setdefault(word, len(words)))
            return tokens, np.arange(len(tokens)), ids
        stored = layout.read_ids(batch)
        tokens = stored.sequences()
        return tokens, stored.rows_of(np.arange(len(tokens))), ids

    table = LayoutCheckingInput(side.table, [layout], ()) if layout else side.table
    try:
        for source_batch in table.read_batches(reads):
            yield on_good_rows(read, source_batch, reads, [column.name]).value
    except UnusedCompanionError as error:  # The usual remedy's options are for the main input.
        error.remedy = (
            f"if it is, put that table through `Pack({error.option}={error.companion!r})` first; "
            f"if not, give `{error.option}='none'`"
        )
        raise


def _id_type(sides: Sequence[OpenSideTable], name: str) -> pa.DataType:
    types = set()
    for side in sides:
        with errors_from(side.name):
            type_ = unwrapped_type(find_column(side.schema, name, "against_id").type)
            if pa.types.is_nested(type_):
                raise DataError(f"column {name!r} holds {type_}, which cannot be an id")
        types.add(buffers.without_views(type_))
    return types.pop() if len(types) == 1 else pa.string()


def _short_notice(name: str, lengths: Offsets, win: int, unit: str) -> list[str]:
    if not len(short := lengths[(lengths > 0) & (lengths < win)]):
        return []
    return [
        f"{name}: looking for the whole of {plural(len(short), 'sequence')} of fewer than {win:,} "
        f"{unit}s; the shortest has {short.min():,}"
    ]


def gather_tokens(
    sides: Sequence[OpenSideTable],
    column_in: Callable[[pa.Schema], Compared],
    win: int,
    id_column: str | None,
) -> SideTokens:
    columns, notices = [], []
    for side in sides:
        with errors_from(side.name):
            columns.append(column := column_in(side.schema))
            if column.layout:
                _refuse_by_footers(side, column.layout, win)
        notices += [f"{side.name}: {notice}" for notice in column.notices]
    layouts = [column.layout for column in columns if column.layout]
    if 0 < len(layouts) < len(columns):
        reason = "some of the tables to compare against hold text, and others tokens"
        raise DataError(reason, "name a column that they all have with `against_column=`")

    dtype = _common_type(layouts) if layouts else np.dtype(np.int32)
    id_type = _id_type(sides, id_column) if id_column else pa.null()
    lengths, ids, words, windows = [], [pa.nulls(0, id_type)], dict[str, int](), 0
    rows, row_count = [np.zeros(0, np.int64)], 0
    with temporary_file() as file:
        for side, column in zip(sides, columns, strict=True):
            own_lengths = [np.zeros(0, np.int64)]
            with errors_from(side.name):
                for tokens, own_rows, own_ids in _sequences(side, column, id_column, words):
                    file.write(tokens.values.astype(dtype, copy=False).data)
                    own_lengths.append(tokens.lengths)
                    rows.append(own_rows + row_count)
                    ids.append(own_ids.cast(id_type))
                    row_count += len(own_ids)
                    windows += int(np.maximum(tokens.lengths - (win - 1), 0).sum())
                    refuse_set_beyond_memory(windows, file.tell())
            lengths.append(np.concatenate(own_lengths))
            notices += _short_notice(side.name, lengths[-1], win, "step" if layouts else "word")
        offsets = offsets_of(np.concatenate(lengths))
        file.write(bytes(-file.tell() % 8))
        file.write(offsets.data)
        digest, content = mapped(file)
    all_ids = pa.concat_arrays(ids) if id_column else None
    all_rows = np.concatenate(rows)
    names = repr([list(words), all_ids and all_ids.to_pylist()]).encode() + all_rows.tobytes()
    digest = f"{dtype.name} {len(all_rows)} {digest} {hashlib.sha256(names).hexdigest()}"
    known = dtype.name, None if layouts else words, all_ids, all_rows
    return SideTokens(sides[0].name, digest, content, *known, notices=tuple(notices))
