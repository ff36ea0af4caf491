"""The batch loop: decoding, computing, encoding and writing overlap."""

from collections.abc import Iterator

import pyarrow as pa

from seqtool.errors import SeqtoolError
from seqtool.run.progress import Progress
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers
from seqtool.tables.readers.base import batch_bytes
from seqtool.tables.sinks import Output
from seqtool.tables.writers.base import Writer

# A small slice can keep a large buffer alive, so a group is also bounded in batches.
_GROUP_BATCHES = 4096


def _narrow_dictionaries(batch: pa.RecordBatch) -> list[pa.Array]:
    encoded = (column for column in batch.columns if pa.types.is_dictionary(column.type))
    return [column.dictionary for column in encoded if column.type.index_type.bit_width < 32]


def _grouped(batches: Iterator[pa.RecordBatch], least_bytes: int) -> Iterator[pa.Table]:
    group: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if batch.num_rows:
            # A group has one dictionary, and two together might outgrow their indices.
            if group and _narrow_dictionaries(batch) != _narrow_dictionaries(group[-1]):
                yield pa.Table.from_batches(group)
                group, size = [], 0
            group.append(batch)
            size += batch_bytes(batch)
        if group and (size >= least_bytes or len(group) >= _GROUP_BATCHES):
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
    total = Tally()
    # Text on the terminal would tear the bar.
    if output.is_terminal and not writer.draws_at_the_end:
        progress.hide_bar()

    def batches() -> Iterator[pa.RecordBatch]:
        for batch, tally in results:
            tally.rows_written = batch.num_rows
            total.add(tally)
            progress.advance(tally.rows_read)
            yield batch

    def encode(table: pa.Table) -> object:
        try:
            return writer.encode(table)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError) as error:
            raise SeqtoolError(f"cannot write {output.name}: {error}") from None

    for encoded in workers.map(encode, _grouped(batches(), writer.group_bytes)):
        writer.write(encoded)
    if output.is_terminal:
        progress.hide_bar()
    writer.finish()
    return total
