"""Reads a text table in two passes, so that every row counts towards a column's type."""

import shutil
import tempfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, Protocol

import pyarrow as pa

from seqtool.errors import SeqtoolError
from seqtool.formats.base import BatchLoader, OpenTable, Remark, SharedEvidence
from seqtool.formats.options import ReadOptions
from seqtool.formats.text.stream import Block
from seqtool.parallel import Workers, usable_cores
from seqtool.storage.temporary import Spool

_MOST_THREADS = 16


class Parser(Protocol):
    """The format's part of the work. `parse` and `typed` may run on many threads at once."""

    def blocks(self) -> Iterator[Block]: ...

    def parse(self, block: Block) -> tuple[list[pa.RecordBatch], Any]:
        """Returns the block's rows in provisional types, and its evidence about the types."""

    def learn(self, evidence: Any) -> None:
        """Takes in each block's evidence, in order."""

    def share(self, shared_evidence: SharedEvidence) -> Hashable:
        """Pools the evidence with that of other files of this kind. Returns a key for the kind."""

    def schema(self) -> pa.Schema: ...

    def counted(self) -> list[Remark]:
        """Remarks on what the parser has skipped or changed."""

    def typed(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        """Converts the columns of a parsed batch that `schema` names to their final types."""


def _parse_blocks(parser: Parser, threads: int) -> Iterator[tuple[list[pa.RecordBatch], Any]]:
    blocks = parser.blocks()
    # The first block is parsed alone, since its evidence speeds up the others.
    yield from map(parser.parse, islice(blocks, 1))
    with closing(Workers(threads, ahead=threads + 1)) as workers:
        yield from workers.map(parser.parse, blocks)


class _BatchCache:
    """Stores the first pass's batches, if TMPDIR has room, so that they are parsed only once."""

    def __init__(self) -> None:
        self._spool = Spool()
        self.blocks: list[Callable[[], list[pa.RecordBatch]]] = []

    def add(self, batches: list[pa.RecordBatch]) -> bool:
        """Returns False once the batches take a third of the free space, or cannot be written."""
        spool = self._spool
        try:
            reads = [spool.add_batch(batch) for batch in batches]
        except SeqtoolError:
            return False
        self.blocks.append(lambda: [read() for read in reads])
        return spool.is_in_memory or shutil.disk_usage(tempfile.gettempdir()).free > 2 * spool.size


def open_parsed(format_: str, parser: Parser, options: ReadOptions) -> OpenTable:
    """Runs the first pass. The loaders of the table that it returns make the second."""
    kept: _BatchCache | None = _BatchCache()
    rows = 0
    threads = min(options.threads or usable_cores(), _MOST_THREADS)
    for batches, evidence in _parse_blocks(parser, threads):
        parser.learn(evidence)
        rows += sum(map(len, batches))
        if kept and not kept.add(batches):
            kept = None

    def parse_again(block: Block) -> list[pa.RecordBatch]:
        return parser.parse(block)[0]

    def loaders(schema: pa.Schema, columns: list[str], threads: int) -> Iterator[BatchLoader]:
        wanted = pa.schema([schema.field(name) for name in columns])

        def decode(read: BatchLoader) -> list[pa.RecordBatch]:
            return [parser.typed(batch, wanted) for batch in read()]

        reads = kept.blocks if kept else (partial(parse_again, each) for each in parser.blocks())
        return (partial(decode, read) for read in reads)

    return _table(format_, parser, rows, loaders)


def _table(
    format_: str, parser: Parser, rows: int, loaders: Callable[..., Iterator[BatchLoader]]
) -> OpenTable:
    def merge_evidence(shared_evidence: SharedEvidence) -> tuple[Hashable, OpenTable]:
        return parser.share(shared_evidence), _table(format_, parser, rows, loaders)

    schema = parser.schema()
    return OpenTable(
        format_,
        schema,
        rows,
        partial(loaders, schema),
        merge_evidence=merge_evidence,
        counted=parser.counted(),
    )
