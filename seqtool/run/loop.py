"""The batch loop: decoding, computing, encoding and writing overlap."""

from collections.abc import Iterator
from itertools import chain, islice

import pyarrow as pa

from seqtool.arrow.categories import categories_in, has_categories, sharing_categories
from seqtool.arrow.sizing import batch_bytes
from seqtool.errors import DataError
from seqtool.formats.base import Writer
from seqtool.parallel import Workers
from seqtool.run.progress import Progress
from seqtool.storage.outputs import Output
from seqtool.transforms.base.tally import Tally

# A small slice can keep a large buffer alive, so a group is also bounded in batches.
_GROUP_BATCHES = 4096


def _new_categories(
    batch: pa.RecordBatch, earlier: pa.RecordBatch, names: list[str]
) -> list[pa.DictionaryArray]:
    now, before = (categories_in(*each.select(names).columns) for each in (batch, earlier))
    return [a for a, b in zip(now, before, strict=True) if not a.dictionary.equals(b.dictionary)]


def _group_batches(batches: Iterator[pa.RecordBatch], writer: Writer) -> Iterator[pa.Table]:
    """Groups the batches into tables of about the size that the writer encodes at once."""
    group: list[pa.RecordBatch] = []
    size = 0
    categorical = [field.name for field in writer.schema if has_categories(field.type)]
    for batch in filter(len, batches):
        new = _new_categories(batch, group[-1], categorical) if group else []
        # A group has one dictionary: two together might outgrow their codes or lose their order.
        # Joining batches copies them, so a group ends at whichever is nearer to the wanted size.
        own_size = batch_bytes(batch)
        is_full = group and size + own_size / 2 > writer.group_bytes
        if is_full or any(part.type.bit_width < 32 or part.type.ordered for part in new):
            yield pa.Table.from_batches(group)
            group, size, new = [], 0, []
        size += sum(part.dictionary.nbytes for part in new)
        group.append(sharing_categories(batch, group[-1] if group else None, categorical))
        size += own_size
        if size >= writer.group_bytes or len(group) >= _GROUP_BATCHES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


def write_all(
    results: Iterator[tuple[pa.RecordBatch, Tally]],
    writer: Writer,
    output: Output,
    workers: Workers,
    progress: Progress,
) -> Tally:
    """Writes all the results and returns their merged tally. The caller finishes the writer."""
    total = Tally()
    # Text on the terminal would garble the progress bar.
    if output.is_terminal and not writer.draws_at_the_end:
        progress.hide_bar()

    def batches() -> Iterator[pa.RecordBatch]:
        for batch, tally in results:
            if not writer.takes_one_packed_row:
                tally.rows_written = batch.num_rows
            total.merge(tally)
            progress.advance(tally.rows_read)
            yield batch

    def encode(table: pa.Table) -> object:
        try:
            return writer.encode(table)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError) as error:
            raise DataError(f"cannot write {output.name}: {error}") from None

    groups = _group_batches(batches(), writer)
    # The first group is encoded alone, so what a writer learns from it does not depend on timing.
    for encoded in chain(map(encode, islice(groups, 1)), workers.map(encode, groups)):
        writer.write(encoded)
    if output.is_terminal:
        progress.hide_bar()
    return total
