"""Prepares a join before any row is computed."""

from contextlib import suppress

import pyarrow.compute as pc

from seqtool.errors import DataError, UsageError
from seqtool.run.join.input_ids import InputIds
from seqtool.run.join.joined import Joined
from seqtool.run.join.matching import Matcher, SideRowOwners
from seqtool.run.join.reading import SideReader
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import Transform


class Join:
    """Reads the side table."""

    def __init__(self, transform: Transform, ids: InputIds) -> None:
        self._transform, self._ids = transform, ids
        reader = SideReader(transform, transform.on, ids)
        self.side, self.locations = reader.read(transform.join), reader.locations

    def check_shards(self) -> Tally:
        """Refuses two ids that take one side row, and counts the unused rows. No single shard can
        determine either."""
        matcher = self.side.load(Matcher)
        claims = SideRowOwners(matcher.side, self.side.name)
        for ids, files in self._ids.batches(self._transform.on):
            matches = matcher.match(ids if files else pc.unique(ids), self._transform.match)
            if conflict := claims.add(matches, files):
                row, error = conflict
                error.source = files[row] if files else ""
                raise error
        for table in self._ids.samples():  # Any readable shard shows which columns the input has.
            with suppress(DataError, UsageError):
                joined = Joined(table, self.side, self._transform, is_shard=True)
                break
        else:
            return Tally()
        return joined.unused(claims)
