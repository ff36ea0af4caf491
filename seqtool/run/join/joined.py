"""The input, with the side table's columns added."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from seqtool.arrow import sizing
from seqtool.arrow.buffers import from_texts
from seqtool.errors import Fault, UsageError, quoted_list
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.layouts.columns import KEY_NAMES
from seqtool.layouts.metadata import set_metadata
from seqtool.run.inputs import Inputs
from seqtool.run.join.keys import input_key, key_texts, stem
from seqtool.run.join.matching import KeyMatches, Matcher, SideRowOwners
from seqtool.run.join.side_table import SideTable
from seqtool.run.join.unused import UnusedRows
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.input import BadRow, InputView, SourceBatch
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import TolerantTransform, Transform


class Joined(InputView):
    """The joined input. A shard does not track which id takes which side row, since
    `Join.check_shards` has checked that for all shards together."""

    def __init__(
        self, table: Inputs, side: SideInput, transform: Transform, is_shard: bool
    ) -> None:
        super().__init__(table)
        self._side, self._matcher = side, side.load(Matcher)
        self._key, rows = input_key(table.schema, transform.on), self._matcher.side
        self._claims = None if is_shard else SideRowOwners(rows, side.name)
        self._mode, self._is_read_through = transform.match, False
        self._may_go_on = isinstance(transform, TolerantTransform)

        added = list(rows.schema)[1:]
        self.notices = []
        if self._key in (names := rows.schema.names[1:]):  # It must not replace the input's key.
            name, place = f"side_{self._key}", names.index(self._key)
            added[place] = added[place].with_name(name)
            self.notices.append(f"column {self._key!r} of {side.name} is added as {name!r}")
        self._other_keys = [n for n in names if n.lower() in KEY_NAMES and not transform.on]
        self.added = {field.name: column for column, field in enumerate(added, 1)}
        self.replaced = [name for name in table.schema.names if name in self.added]
        if clashes := [name for name in self.replaced if name not in transform.drop]:
            raise UsageError(
                f"both the input and {side.name} have {quoted_list(clashes)}",
                "`drop=` leaves out the input's; to change only some rows, give the file to "
                "`update=` instead",
            )
        if self._key in transform.scope.ids:  # When packed by the key, they stay one value per row.
            added = [set_metadata(field, "per", "row") for field in added]
        own = [field for field in table.schema if field.name not in self.added]
        self.schema = carry_metadata(table.schema, [*own, *added])

        # Where one table has the references and the other the hypotheses, each reference counts.
        scoring = transform.scoring(self.schema)
        has_references = scoring is not None and scoring.reference in self.added
        has_hypotheses = scoring is not None and scoring.hypothesis in self.added
        self._may_lack_match = has_hypotheses and not has_references
        adds_rows = bool(scoring and scoring.hypothesis) and not is_shard
        # `where` can test only rows, so with it an unmatched reference counts only if it gets one.
        if has_hypotheses or not has_references or (transform.where is not None and not adds_rows):
            scoring = None
        self._unused = UnusedRows(rows, side.name, self.added, scoring, adds_rows)
        if scoring and adds_rows:
            fields = [field.with_nullable(True) for field in self.schema]
            self.schema = pa.schema(fields, self.schema.metadata)

    def unused(self, claims: SideRowOwners | None = None) -> Tally:
        """Counts the side rows that no id has taken. `claims` covers all shards, if it is given.
        Otherwise nothing is counted unless the input was read to its end."""
        claims = claims or (self._claims if self._is_read_through else None)
        return self._unused.tally(claims.unused()) if claims else Tally()

    def _fault(self, matches: KeyMatches, row: int) -> Fault:
        id_, name = matches.ids[row], self._side.name
        if not id_:
            return Fault(f"it is null or empty, so it has no match in {name}", "fill it in")
        if key := matches.ambiguous.get(row):
            return Fault(
                f"{id_!r} is ambiguous in {name}: {key!r} has that name, and so has another key",
                "give it a key that is its whole id",
            )
        if key := matches.namesakes.get(row):
            return Fault(
                f"{id_!r} has no match in {name}: {key!r} has that name, but is another file",
                "if the file's name alone is to decide, give `match='name'`",
            )
        if (name_only := stem(id_)).isdigit() and name_only.startswith("0"):
            number = name_only.lstrip("0") or "0"
            if self._matcher.match(from_texts([number]), self._mode).rows[0] >= 0:
                return Fault(
                    f"{id_!r} has no match in {name}, which has {number!r}: a spreadsheet may have "
                    "dropped the zeros",
                    "save its keys as text, with their zeros",
                )
        example = self._matcher.example
        keys = f"whose keys are like {example!r}" if example else "which has no keys"
        remedy = "add it there"
        if self._other_keys:
            remedy = f"match by another of its columns with `on={self._other_keys[0]!r}`, {remedy}"
        if isinstance(self._side, SideTable) and self._side.is_by_file_name:
            remedy = (
                f"put its text in a file {stem(id_)}.txt; or in a file with one line for each "
                "recording, start its line with that id"
            )
        return Fault(f"{id_!r} has no match in {name}, {keys}", remedy)

    def _bad_row(self, matches: KeyMatches, row: int) -> BadRow:
        reason, remedy, _ = self._fault(matches, row)
        go_on = ", or give `on_error='null'` to go on" if self._may_go_on else ""
        if self.replaced:  # Going on would empty those columns.
            go_on = ", or give the file to `update=` instead, to change only the rows that it has"
        return BadRow(self._key, Fault(reason, remedy + go_on))

    def read_batches(self, columns: list[str], growth: float = 1) -> Iterator[SourceBatch]:
        schema, side = pa.schema(map(self.schema.field, columns)), self._matcher.side
        added = {name: self.added[name] for name in columns if name in self.added}
        reads = list(dict.fromkeys([*(name for name in columns if name not in added), self._key]))
        # A side row may be far larger than the input's.
        row_bytes = growth * sum(map(side.mean_bytes, added.values()))
        step = max(1, int(sizing.BATCH_BYTES / max(1, row_bytes)))

        for source_batch in self.table.read_batches(reads, growth):
            matches = self._matcher.match(key_texts(source_batch.batch, self._key), self._mode)
            missing = np.flatnonzero(matches.rows < 0).tolist()
            if self._may_lack_match:
                missing = [
                    row for row in missing if row in matches.ambiguous or row in matches.namesakes
                ]
            source_batch = source_batch._replace(
                bad_rows={row: partial(self._bad_row, matches, row) for row in missing}
            )
            conflict = self._claims.add(matches, source_batch.row_sources) if self._claims else None
            # The rows before a failure go first, since one of them may fail in another way.
            end = conflict[0] if conflict else source_batch.batch.num_rows
            for start in range(0, end, step):
                part = source_batch.part(start, min(start + step, end))
                rows = matches.rows[start : start + part.batch.num_rows]
                taken = dict(zip(added, side.take(list(added.values()), rows), strict=True))
                arrays = [taken[name] if name in taken else part.batch[name] for name in columns]
                batch = pa.record_batch(arrays, schema=schema) if arrays else part.batch.select([])
                yield part._replace(batch=batch)
            if conflict:
                bad = BadRow(self._key, Fault(conflict[1].reason, conflict[1].remedy))
                raise source_batch._replace(bad_rows={end: partial(BadRow, *bad)}).first_failure()
        if self._claims:
            yield from self._unused.read_batches(self._claims.unused(), schema, self._key)
        self._is_read_through = True
