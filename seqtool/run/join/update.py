"""`update=`: a side table that replaces values in some rows, and leaves the others as they are."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.arrow.unwrapping import unwrapped, unwrapped_type
from seqtool.errors import DataError, first_line, plural, quoted_list
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.layouts.columns import holds_text, usual_texts
from seqtool.run.join.input_ids import InputIds
from seqtool.run.join.keys import input_key, key_texts
from seqtool.run.join.matching import Matcher
from seqtool.run.join.reading import SideReader
from seqtool.run.join.side_table import Part, SideRows, SideTable, store_parts
from seqtool.run.join.verdicts import with_checked_verdicts
from seqtool.storage.location import Location
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.bad_rows import holds_causes, without_causes_in
from seqtool.transforms.base.input import Input, InputView, SourceBatch
from seqtool.transforms.base.outdated import class_id_columns, transcript_column
from seqtool.transforms.base.transform import Transform


class _ExactKeys:
    """The update's `keys` and other `columns`, for ids that equal a key."""

    def __init__(self, side: SideInput) -> None:
        self.rows = SideRows(side)
        self.keys, *self.columns = self.rows.take(
            range(len(self.rows.schema)), np.arange(self.rows.count)
        )
        self._filled_keys = _without_empty_text(self.keys)

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self.keys.to_pylist()) if key}

    def find(self, ids: pa.Array) -> Array:
        """Each id's row in the update, or -1."""
        if len(self.keys) > 8 * len(ids):  # pyarrow would index all the keys for each batch.
            return np.array([self._row_of.get(id_, -1) for id_ in ids.to_pylist()], np.int64)
        rows = pc.index_in(ids, self._filled_keys, skip_nulls=True)
        return buffers.to_numpy(rows.fill_null(-1))


def _on(transform: Transform) -> str | None:
    """The update's key column, if the user named it. Beside a join, `on` is the join's."""
    return transform.on if transform.join is None else None


def _without_empty_text(column: pa.Array) -> pa.Array:
    if not buffers.is_string((column := unwrapped(column)).type):
        return column
    return pc.if_else(pc.equal(pc.utf8_trim_whitespace(column), ""), None, column)


def _matching_ids(side: SideTable, ids: InputIds, transform: Transform) -> list[Counter[str]]:
    """For each row of the update, the input's ids that match it, and how many rows have them."""
    matcher, exact, on = side.load(Matcher), side.load(_ExactKeys), _on(transform)
    keys = exact.keys.to_pylist()
    found = [Counter[str]() for _ in keys]
    for batch, _ in ids.batches(on):
        rows = exact.find(batch)
        for row in rows[rows >= 0].tolist():
            found[row][keys[row]] += 1
    # Comparing paths is slow, and a key that is one row's whole id must not change another row.
    if left := {row for row, key in enumerate(keys) if key and not found[row]}:
        for batch, _ in ids.batches(on):
            matches = matcher.match(batch, transform.match)
            for id_, row in zip(matches.ids, matches.rows.tolist(), strict=True):
                if row in left:
                    found[row][id_] += 1
    return found


def _check_matches(side: SideTable, found: list[Counter[str]], on: str | None) -> None:
    rows = side.load(Matcher).side
    # A verdict is on one row, so even `on=` must not spread it.
    is_review = "verdict" in (name.strip().lower() for name in rows.schema.names)
    needs_own_ids = is_review or (bool(usual_texts(rows.schema)) and not on)
    if lost := [row for row, ids in enumerate(found) if not ids]:
        [key] = rows.keys(lost[:1])
        reason = f"the id {key!r} matches no row of the input" if key else "a row has no id"
        others = f" (nor do {len(lost) - 1:,} more)" * (len(lost) > 1)
        remedy = "correct it or remove its row, or name the input's column of ids with `on=`"
        raise DataError(reason + others, remedy, side.name)
    for ids in found:
        first, *rivals = ids
        if rivals:
            reason = f"one of its ids matches both {first!r} and {rivals[0]!r}"
            raise DataError(reason, "write the whole id", side.name)
        if needs_own_ids and ids[first] > 1:
            to_all = "" if is_review else "; or to change all of them, name the key with `on=`"
            raise DataError(
                f"the input has {plural(ids[first], 'row')} with the id {first!r}",
                f"give each row its own id{to_all}",
                side.name,
            )


def _inexact_notice(keys: list[str], ids: list[str]) -> list[str]:
    """A key whose own row has been dropped may match another row, such as `a` for `a.wav`."""
    pairs = [f"{key!r} to {id_!r}" for key, id_ in zip(keys, ids, strict=True) if key != id_]
    return [f"matching {plural(len(pairs), 'id')} by path (first: {pairs[0]})"] if pairs else []


def read_update(transform: Transform, ids: InputIds) -> tuple[SideTable, list[Location]]:
    """Returns the update, keyed by the input's own ids and with nulls for its empty cells, and the
    files that it came from. Any id without a match is refused now, before there is output."""
    sample = next(ids.samples(), None)
    schema = sample.schema if sample else pa.schema([])
    texts = [field.name for field in schema if buffers.is_string(unwrapped_type(field.type))]
    reader = SideReader(transform, _on(transform), ids, updated_texts=texts)
    side = reader.read(transform.update)
    found = _matching_ids(side, ids, transform)
    _check_matches(side, found, _on(transform))

    exact = side.load(_ExactKeys)
    rows, taken = exact.rows, exact.columns
    keys = pa.array([next(iter(each)) for each in found], pa.large_string())
    columns = dict(zip(rows.schema.names[1:], map(_without_empty_text, taken), strict=True))
    columns = with_checked_verdicts(columns, keys, schema, side.name)
    fields = [
        field.with_name(name).with_type(column.type)
        for field, (name, column) in zip(list(rows.schema)[1:], columns.items(), strict=True)
    ]
    digest, content = store_parts(fields, [Part(keys, list(columns.values()), str)])
    notices = (*side.notices, *_inexact_notice(exact.keys.to_pylist(), keys.to_pylist()))
    return replace(side, digest=digest, content=content, notices=notices), reader.locations


def _updated_field(old: pa.Field, new: pa.Field) -> pa.Field:
    if pa.types.is_dictionary(type_ := old.type):  # There may be more categories.
        return old.with_type(pa.dictionary(pa.int32(), type_.value_type, type_.ordered))
    return old.with_type(new.type) if pa.types.is_null(type_) else old


class Updated(InputView):
    def __init__(self, table: Input, side: SideInput, transform: Transform) -> None:
        super().__init__(table)
        self._name, self._key = side.name, input_key(table.schema, _on(transform))
        self._keys = side.load(_ExactKeys)
        self._rows = self._keys.rows
        fields, given = {field.name: field for field in table.schema}, self._rows.schema.names
        transcript = transcript_column(table.schema)
        self._columns: dict[str, int] = {}  # Each one's place in the update.
        self.changed, self.added = [], []  # The columns that get values, and the new ones.
        by_plain_name = {name.lower(): name for name in fields}
        for index, field in enumerate(list(self._rows.schema)[1:], 1):
            name, plain = field.name, field.name.strip().lower()
            # A second column of transcripts, with nulls in most rows, would hide the first.
            meant = transcript if plain == "text" else by_plain_name.get(plain)
            if meant and meant not in given and (name == "text" or name not in fields):
                name = meant
            has_values = self._keys.columns[index - 1].null_count < self._rows.count
            self.changed += [name] * has_values
            if name not in fields:
                is_untyped = pa.types.is_null(field.type)
                fields[name] = field.with_type(pa.string()) if is_untyped else field
                self.added.append(name)
            elif has_values:
                fields[name] = _updated_field(fields[name], field)
            else:
                continue
            self._columns[name] = index
        self.schema = carry_metadata(table.schema, list(fields.values()))
        ids = [] if transcript else class_id_columns(table.schema)
        if ids and "text" in self.changed and ids[0] not in self.changed:
            raise DataError(
                f"it has text, but the input's transcripts are only the class ids in {ids[0]!r}",
                "also give all rows their text with `join=`",
                side.name,
            )
        replaced = [name for name in self.changed if name not in self.added]
        changes = {"replacing": replaced, "adding": self.added}
        done = " and ".join(f"{verb} {quoted_list(x)}" for verb, x in changes.items() if x)
        rows = plural(self._rows.count, "row")
        self.notices = [f"{done or 'changing nothing'} from the {rows} of {side.name}"]

    def _converted(self, values: pa.Array, field: pa.Field) -> pa.Array:
        if buffers.is_string(values.type) and holds_text(field.type):
            values = pc.split_pattern(values, "\n")
        try:
            return values.cast(field.type)
        except pa.ArrowException as error:
            reason = f"its {field.name!r} does not fit the input's, which is {field.type}"
            raise DataError(f"{reason}: {first_line(str(error))}", source=self._name) from None

    def _causes_left(self, errors: pa.Array, rows: Array) -> pa.Array:
        """Clears the cause of a bad row, if the value that it blames is replaced."""
        for name, index in self._columns.items():
            is_new = buffers.to_numpy(self._rows.take([index], rows)[0].is_valid())
            errors = without_causes_in(errors, [name], np.flatnonzero(is_new))
        return errors

    def _column(self, batch: pa.RecordBatch, field: pa.Field, rows: Array) -> pa.Array:
        if field.name not in self._columns:
            column = batch[field.name]
            return self._causes_left(column, rows) if holds_causes(field) else column
        [new] = self._rows.take([self._columns[field.name]], rows)
        new = self._converted(new, field)
        if field.name in self.added:
            return new
        both = pa.concat_arrays([batch[field.name].cast(field.type), new])
        return buffers.take(both, np.arange(len(new)) + len(new) * buffers.to_numpy(new.is_valid()))

    def read_batches(self, columns: list[str], growth: float = 1) -> Iterator[SourceBatch]:
        schema = pa.schema(map(self.schema.field, columns))
        if self._columns.keys().isdisjoint(columns) and not any(map(holds_causes, schema)):
            yield from self.table.read_batches(columns, growth)
            return
        reads = list(dict.fromkeys([*(x for x in columns if x not in self.added), self._key]))
        for source_batch in self.table.read_batches(reads, growth):
            batch = source_batch.batch
            rows = self._keys.find(key_texts(batch, self._key))
            arrays = [self._column(batch, field, rows) for field in schema]
            yield source_batch._replace(batch=pa.record_batch(arrays, schema=schema))
