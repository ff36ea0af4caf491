"""Reads the input's ids before the run, where they decide how a side table is read or matched."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property

import pyarrow as pa

from seqtool.errors import DataError, UsageError, errors_from
from seqtool.formats import FORMATS
from seqtool.formats.arrow import spooled
from seqtool.parallel import Workers
from seqtool.run.inputs import Inputs
from seqtool.run.join.keys import input_key, key_texts
from seqtool.sources.opening import open_table
from seqtool.sources.read_errors import reading
from seqtool.sources.source import Source, name_of_all
from seqtool.transforms.base.transform import Transform

# A batch's ids, and each id's file if the rows come from arrays or recordings.
Ids = tuple[pa.Array, Sequence[str]]


class InputIds:
    """Use its `sources` afterwards, since a given pipe may be used up."""

    def __init__(
        self, transform: Transform, sources: Sequence[Source], threads: int, is_sharded: bool
    ) -> None:
        self._options, self._threads = transform.read_options(), threads
        self._is_sharded, self.sources = is_sharded, list(sources)

    def _readable_twice(self, source: Source) -> Source:
        if source.is_file:
            return source
        table = open_table(source, self._options)
        with reading(source):
            return source._replace(
                opened=spooled(table) if FORMATS[table.format].is_stream else table
            )

    @cached_property
    def _whole_input(self) -> list[Source]:
        self.sources = list(map(self._readable_twice, self.sources))
        return self.sources

    @contextmanager
    def _opened(self, sources: Sequence[Source], threads: int) -> Iterator[Inputs]:
        with closing(Workers(threads)) as workers, errors_from(name_of_all(sources)):
            yield Inputs(sources, workers, self._options)

    def samples(self) -> Iterator[Inputs]:
        """The input, or else each shard that can be opened. They serve only for their schemas."""
        if not self._is_sharded:
            with self._opened(self._whole_input, 1) as table:
                yield table
            return
        for source in self.sources:
            with suppress(DataError, UsageError), self._opened([source], 1) as table:
                yield table

    def _of(self, sources: Sequence[Source], threads: int, on: str | None) -> Iterator[Ids]:
        with self._opened(sources, threads) as table:
            key = input_key(table.schema, on)
            for source_batch in table.read_batches([key]):
                yield key_texts(source_batch.batch, key), source_batch.row_sources

    def batches(self, on: str | None) -> Iterator[Ids]:
        if not self._is_sharded:
            yield from self._of(self._whole_input, self._threads, on)
            return

        def of_shard(source: Source) -> list[Ids]:
            # A bad shard fails when its turn comes, and does not stop the others.
            with suppress(DataError, UsageError):
                return list(self._of([source], 1, on))
            return []

        with closing(Workers(self._threads)) as workers:
            for ids in workers.map(of_shard, self.sources):
                yield from ids
