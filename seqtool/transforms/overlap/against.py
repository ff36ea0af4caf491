"""The sequences of the tables that `Overlap` compares against, as a side input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seqtool.arrays import offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.lists import list_depth
from seqtool.errors import DataError, errors_from, plural
from seqtool.layouts.layout import Layout
from seqtool.layouts.unused import UnusedCompanionError
from seqtool.ops.overlap import KnownWindows, refuse_set_beyond_memory
from seqtool.ragged import Ragged
from seqtool.storage.side_inputs import SideInput, mapped
from seqtool.storage.temporary import temporary_file
from seqtool.transforms.base.bad_rows import on_good_rows
from seqtool.transforms.base.layout_checks import LayoutCheckingInput
from seqtool.transforms.base.transform import OpenSideTable


@dataclass(frozen=True)
class SideTokens(SideInput):
    """A side input whose content is all the tokens, followed by the sequences' int64 offsets."""

    dtype: str
    sequences: int


def known_windows(side: SideTokens, win: int) -> KnownWindows:
    content = pa.py_buffer(side.content)
    offsets = buffers.view(content[-8 * (side.sequences + 1) :], "i8", 0, side.sequences + 1)
    values = buffers.view(content, side.dtype, 0, int(offsets[-1]))
    return KnownWindows(Ragged.unchecked(values, offsets), win)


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


def _sequences(side: OpenSideTable, layout: Layout) -> Iterator[Ragged]:
    try:
        for source_batch in LayoutCheckingInput(side.table, [layout], ()).read_batches(
            layout.reads
        ):
            column = on_good_rows(layout.read_ids, source_batch, layout.reads, [layout.name]).value
            yield column.sequences()
    except UnusedCompanionError as error:  # The usual remedy's options are for the main input.
        error.remedy = (
            f"if it is, put that table through `Pack({error.option}={error.companion!r})` first; "
            f"if not, give `{error.option}='none'`"
        )
        raise


def gather_tokens(
    sides: Sequence[OpenSideTable], layout_in: Callable[[pa.Schema], Layout], win: int
) -> SideTokens:
    layouts, notices = [], []
    for side in sides:
        with errors_from(side.name):
            layouts.append(layout := layout_in(side.schema))
            _refuse_by_footers(side, layout, win)
        notices += [f"{side.name}: {notice}" for notice in layout.notices()]

    dtype, lengths = _common_type(layouts), [np.zeros(0, np.int64)]
    windows = 0
    with temporary_file() as file:
        for side, layout in zip(sides, layouts, strict=True):
            too_short = 0
            with errors_from(side.name):
                for tokens in _sequences(side, layout):
                    file.write(tokens.values.astype(dtype, copy=False).data)
                    lengths.append(tokens.lengths)
                    too_short += int((tokens.lengths < win).sum())
                    windows += int(np.maximum(tokens.lengths - (win - 1), 0).sum())
                    refuse_set_beyond_memory(windows, file.tell())
            if too_short:
                notices.append(
                    f"{side.name}: nothing can match {plural(too_short, 'sequence')} of fewer "
                    f"than {win:,} steps"
                )
        offsets = offsets_of(np.concatenate(lengths))
        file.write(bytes(-file.tell() % 8))
        file.write(offsets.data)
        digest, content = mapped(file)
    sequences = len(offsets) - 1
    digest = f"{dtype.name} {sequences} {digest}"
    return SideTokens(sides[0].name, digest, content, dtype.name, sequences, notices=tuple(notices))
