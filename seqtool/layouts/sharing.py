"""Which other columns a companion describes, such as the `labels` under an `attention_mask`.

No name or type says so, and any one row may fit by chance. So all the rows are counted.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import take, take_rows, to_numpy
from seqtool.arrow.lists import list_depth
from seqtool.arrow.plain import plain
from seqtool.layouts.belonging import Witness, is_decoders, is_score, is_vector
from seqtool.layouts.columns import companions_of, describing_columns, own_companions
from seqtool.layouts.layout import Companion, Layout
from seqtool.layouts.notes import COMPANION_KINDS, notes_of
from seqtool.layouts.regroup import entries_of, entry_positions


class Shared(NamedTuple):
    """The columns that have an entry for each of the main column's steps, or sequences."""

    steps: tuple[str, ...] = ()
    sequences: tuple[str, ...] = ()
    # As long as the steps, but with values where those have padding.
    doubtful: tuple[str, ...] = ()
    # One shorter than the padded steps, and as long as the real ones: shifted, or else unpadded.
    ambiguous: tuple[str, ...] = ()
    lengths: tuple[str, ...] = ()  # Numbers that count the steps.


def stands_apart(field: pa.Field) -> bool:
    return is_vector(field) or is_decoders(field.name)


def _may_share(schema: pa.Schema, name: str) -> bool:
    field = schema.field(name)
    if (
        not list_depth(field.type)
        or stands_apart(field)
        or companions_of(schema, name, is_main=False)
    ):
        return False
    notes = notes_of(field)
    return notes.get("per", "step") == "step" and notes.keys().isdisjoint(COMPANION_KINDS)


def witnessed(schema: pa.Schema, main: Layout, names: Sequence[str]) -> list[str]:
    """What tells whether the main column's mask belongs to those columns."""
    witnesses = [Witness.find(schema, name, main.companion("lengths")) for name in names]
    return [name for witness in witnesses if witness for name in witness.reads]


def _values_in_padding(layout: Layout, batch: pa.RecordBatch) -> list[str]:
    """Two of them at most."""
    positions, entries = entry_positions(layout, batch)
    is_padding = np.ones(len(entries), bool)
    is_padding[positions.values] = False
    cut = take(entries, np.flatnonzero(is_padding))
    while list_depth(cut.type):
        cut = entries_of(cut)[1]
    if pa.types.is_nested(cut.type) or pa.types.is_null(cut.type):
        return []
    return list(map(repr, plain(cut).drop_null().unique()[:2]))


def doubts(main: Layout, name: str, batch: pa.RecordBatch, rows: Array) -> Counter[Any]:
    """For `shared_columns`, of those rows, in which the column is as long as the padded steps."""
    masks = tuple(each for each in main.companions if each.kind == "lengths")
    counts: Counter[Any] = Counter()
    if not masks or not len(rows):
        return counts
    batch = take_rows(batch, rows)
    if witness := Witness.find(batch.schema, name, masks[0].name):
        counts[name, "objections"] = len(witness.objections(batch))
    if name != "position_ids" and not is_score(name):
        values = _values_in_padding(Layout(batch.schema.field(name), masks), batch)
        counts.update((name, "cut", value) for value in values)
    return counts


class Sharing(NamedTuple):
    main: Layout
    companions: tuple[Companion, ...]  # Those that other columns may share.
    candidates: list[str]
    trusted: Sequence[str] = ()  # To be cut whatever their padding holds.
    witnessed: Sequence[str] = ()  # What else is read to tell.

    @classmethod
    def among(cls, schema: pa.Schema, main: Layout, names: list[str]) -> "Sharing":
        # A companion that is named after the main column, such as `audio_length`, is its own.
        shareable = [each for each in main.companions if each.kind in ("lengths", "offsets")]
        own = [name for c in shareable for name in own_companions(schema, main.name, c.kind)]
        companions = tuple(each for each in shareable if each.name not in own)
        if not companions and not main.companion("offsets"):
            return cls(main, (), [])
        taken = {*main.columns, *describing_columns(schema)}
        candidates = [n for n in names if n not in taken and _may_share(schema, n)]
        return cls(main, companions, candidates, (), witnessed(schema, main, candidates))

    @property
    def reads(self) -> list[str]:
        return [*self.main.reads, *self.candidates, *self.witnessed] if self.candidates else []

    def layouts_of(self, schema: pa.Schema, names: Sequence[str]) -> dict[str, Layout]:
        return {n: Layout(schema.field(n), self.companions) for n in names if n in self.candidates}

    def evidence(self, batch: pa.RecordBatch) -> Counter[Any]:
        """For `shared_columns`, of rows whose main column is not null."""
        unscaled = tuple(each for each in self.main.companions if each.kind != "scale")
        column = replace(self.main, companions=unscaled).read(batch)
        entries, has_offsets = column.nest.levels[0].lengths, bool(self.main.companion("offsets"))
        # A row without padding says nothing of a mask: an unpadded column fits it too.
        telling = (entries != column.stored_steps) | has_offsets
        counts: Counter[Any] = Counter()
        for name in self.candidates:
            lengths, rows = entries_of(batch[name])[0], telling & to_numpy(batch[name].is_valid())
            counts[name, "rows"] = int(rows.sum())
            if has_offsets:
                counts[name, "sequences"] = int((rows & (lengths == entries)).sum())
            if self.companions:
                fitting = rows & (lengths == column.stored_steps)
                counts[name, "steps"] = int(fitting.sum())
            if self.companions and name not in self.trusted:
                counts.update(doubts(self.main, name, batch, np.flatnonzero(fitting)))
        return counts


def shared_columns(counts: Counter[Any]) -> Shared:
    """A column that fits in most rows is described, and its other rows are then bad ones.

    Padding is one value throughout. More than that gives away a column that only happens to be as
    long, such as a decoder's labels beside an encoder's mask.
    """
    steps, sequences, ambiguous, lengths = [], [], [], []
    for name in sorted({key[0] for key in counts if counts[key[0], "rows"]}):
        rows, fitting = counts[name, "rows"], counts[name, "steps"]
        if counts[name, "lengths"] == rows:
            lengths.append(name)
        elif counts[name, "sequences"] == rows > fitting:
            sequences.append(name)
        elif counts[name, "shifted"] == rows:
            ambiguous += [name] if fitting == rows else []
        elif 2 * fitting >= rows:
            steps.append(name)
    values_cut = Counter(key[0] for key in counts if key[1] == "cut")
    doubtful = tuple(name for name in steps if values_cut[name] > 1 or counts[name, "objections"])
    sure = tuple(name for name in steps if name not in doubtful)
    return Shared(sure, tuple(sequences), doubtful, tuple(ambiguous), tuple(lengths))
