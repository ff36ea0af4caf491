"""Prepares a join before any row is computed."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.errors import DataError, UsageError, errors_from
from seqtool.formats import FORMATS
from seqtool.formats.arrow import spooled
from seqtool.parallel import Workers
from seqtool.run.inputs import Inputs
from seqtool.run.join.joined import Joined
from seqtool.run.join.keys import input_key, key_texts
from seqtool.run.join.matching import Matcher, SideRowOwners
from seqtool.run.join.reading import SideReader
from seqtool.run.side_tables import refuse_second_reader
from seqtool.sources.opening import open_table
from seqtool.sources.read_errors import reading
from seqtool.sources.source import Source, name_of_all
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import Transform

# A batch's ids, and each id's file if the rows come from arrays or recordings.
_Ids = tuple[pa.Array, Sequence[str]]


class Join:
    """Reads the side table. Use its `sources` afterwards, since a given pipe may be used up."""

    def __init__(
        self,
        transform: Transform,
        sources: Sequence[Source],
        threads: int,
        is_sharded: bool = False,
    ) -> None:
        self._transform, self._threads, self._is_sharded = transform, threads, is_sharded
        self.sources = list(sources)
        refuse_second_reader(transform.join, sources)
        reader = SideReader(transform, lambda: (ids for ids, _ in self._ids()))
        self.side, self.locations = reader.read(transform.join), reader.locations

    def _readable_twice(self, source: Source) -> Source:
        if source.is_file:
            return source
        table = open_table(source, self._transform.read_options())
        with reading(source):
            return source._replace(
                opened=spooled(table) if FORMATS[table.format].is_stream else table
            )

    def _ids_of(self, sources: Sequence[Source], threads: int) -> Iterator[_Ids]:
        with closing(Workers(threads)) as workers, errors_from(name_of_all(sources)):
            table = Inputs(sources, workers, self._transform.read_options())
            key = input_key(table.schema, self._transform.on)
            for source_batch in table.read_batches([key]):
                ids, files = key_texts(source_batch.batch, key), source_batch.row_sources
                yield ids if files else pc.unique(ids), files

    def _ids_of_shard(self, source: Source) -> list[_Ids]:
        # A bad shard fails when its turn comes, and does not stop the others.
        with suppress(DataError, UsageError):
            return list(self._ids_of([source], 1))
        return []

    def _ids(self) -> Iterator[_Ids]:
        if not self._is_sharded:
            self.sources = list(map(self._readable_twice, self.sources))
            yield from self._ids_of(self.sources, self._threads)
            return
        with closing(Workers(self._threads)) as workers:
            for ids in workers.map(self._ids_of_shard, self.sources):
                yield from ids

    def check_shards(self) -> Tally:
        """Refuses two ids that take one side row, and counts the unused rows. No single shard can
        determine either."""
        matcher = self.side.load(Matcher)
        claims = SideRowOwners(matcher.side, self.side.name)
        for ids, files in self._ids():
            if conflict := claims.add(matcher.match(ids, self._transform.match), files):
                row, error = conflict
                error.source = files[row] if files else ""
                raise error
        for source in self.sources:  # Any readable shard shows which columns the input has.
            with suppress(DataError, UsageError), closing(Workers(1)) as workers:
                table = Inputs([source], workers, self._transform.read_options())
                joined = Joined(table, self.side, self._transform, is_shard=True)
                break
        else:
            return Tally()
        return joined.unused(claims)
