"""Two passes over a text, so that every row has a say in a column's type."""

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
    """`parse` and `typed` may run on many threads at once."""

    def blocks(self) -> Iterator[Block]: ...

    def parse(self, block: Block) -> tuple[list[pa.RecordBatch], Any]:
        """Its rows, in whatever types suit them, and what that tells of the columns."""

    def learn(self, evidence: Any) -> None:
        """Takes each block's finding, in order."""

    def share(self, shared_evidence: SharedEvidence) -> Hashable:
        """Pools its findings with those of the files of its kind, and names that kind."""

    def schema(self) -> pa.Schema: ...

    def counted(self) -> list[Remark]:
        """What it has skipped or changed."""

    def typed(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        """Those columns of a parsed batch, in their final types."""


def _parsed(parser: Parser, threads: int) -> Iterator[tuple[list[pa.RecordBatch], Any]]:
    blocks = parser.blocks()
    # The first is parsed alone: the others are quicker with what it tells.
    yield from map(parser.parse, islice(blocks, 1))
    with closing(Workers(threads, ahead=threads + 1)) as workers:
        yield from workers.map(parser.parse, blocks)


class _Kept:
    """Parsed batches, which spare the second pass its parsing if TMPDIR has room for them."""

    def __init__(self) -> None:
        self._spool = Spool()
        self.blocks: list[Callable[[], list[pa.RecordBatch]]] = []

    def add(self, batches: list[pa.RecordBatch]) -> bool:
        """False once they take a third of the room that there was, or cannot be written."""
        spool = self._spool
        try:
            reads = [spool.add_batch(batch) for batch in batches]
        except SeqtoolError:
            return False
        self.blocks.append(lambda: [read() for read in reads])
        return spool.is_in_memory or shutil.disk_usage(tempfile.gettempdir()).free > 2 * spool.size


def open_parsed(format_: str, parser: Parser, options: ReadOptions) -> OpenTable:
    kept: _Kept | None = _Kept()
    rows = 0
    threads = min(options.threads or usable_cores(), _MOST_THREADS)
    for batches, evidence in _parsed(parser, threads):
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
    def among(shared_evidence: SharedEvidence) -> tuple[Hashable, OpenTable]:
        return parser.share(shared_evidence), _table(format_, parser, rows, loaders)

    schema = parser.schema()
    return OpenTable(
        format_, schema, rows, partial(loaders, schema), among=among, counted=parser.counted()
    )
