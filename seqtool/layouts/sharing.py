"""Which other columns a companion describes, such as the `labels` under an `attention_mask`.

No name or type says so, and any one row may fit by chance. So all the rows are counted.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrow.buffers import to_numpy
from seqtool.arrow.lists import list_depth
from seqtool.layouts.columns import LABELS, companions_of, holds_sequences
from seqtool.layouts.layout import Companion, Layout
from seqtool.layouts.notes import COMPANION_KINDS, notes_of
from seqtool.layouts.regroup import entries_of


class Shared(NamedTuple):
    """The columns that have an entry for each of the main column's steps, or sequences."""

    steps: tuple[str, ...] = ()
    sequences: tuple[str, ...] = ()
    doubtful: tuple[
        str, ...
    ] = ()  # As long as the steps, but with values where those have padding.


def _may_share(schema: pa.Schema, name: str) -> bool:
    field = schema.field(name)
    if not list_depth(field.type) or companions_of(schema, name, is_main=False):
        return False
    notes = notes_of(field)
    return notes.get("per", "step") == "step" and notes.keys().isdisjoint(COMPANION_KINDS)


class Sharing(NamedTuple):
    main: Layout
    companions: tuple[Companion, ...]  # Those that other columns may share.
    candidates: list[str]

    @classmethod
    def among(cls, schema: pa.Schema, main: Layout, names: list[str]) -> "Sharing":
        # A companion that is named after the main column, such as `audio_length`, is its own.
        shareable = [each for each in main.companions if each.kind in ("lengths", "offsets")]
        companions = tuple(each for each in shareable if not each.name.startswith(f"{main.name}_"))
        if not companions and not main.companion("offsets"):
            return cls(main, (), [])
        return cls(
            main, companions, [n for n in names if n not in main.columns and _may_share(schema, n)]
        )

    @property
    def reads(self) -> list[str]:
        return [*self.main.columns, *self.candidates] if self.candidates else []

    def layouts_of(self, schema: pa.Schema, names: Sequence[str]) -> dict[str, Layout]:
        return {n: Layout(schema.field(n), self.companions) for n in names if n in self.candidates}

    def _classes_in_padding(self, field: pa.Field, batch: pa.RecordBatch) -> list[int]:
        """Two of them at most, and only of labels."""
        if field.name not in LABELS.usual_names or not holds_sequences(field.type):
            return []
        column = Layout(field, tuple(c for c in self.companions if c.kind == "lengths")).read(batch)
        if column.nest.origin is None:
            return []
        is_cut = ~column.nest.origin
        if column.stored.valid is not None:
            is_cut &= column.stored.valid
        cut = column.stored.values[is_cut]
        return list(np.unique(cut[cut >= 0])[:2].tolist())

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
                classes = self._classes_in_padding(batch.schema.field(name), batch.filter(fitting))
                counts.update((name, "cut", each) for each in classes)
        return counts


def shared_columns(counts: Counter[Any]) -> Shared:
    """A column that fits in most rows is described, and its other rows are then bad ones.

    An encoder's mask says nothing of a decoder's labels, even if they are padded to the same
    length. Padding is one class or a negative number, so more than that gives them away.
    """
    names = sorted({key[0] for key in counts if counts[key[0], "rows"]})
    fitting = [name for name in names if 2 * counts[name, "steps"] >= counts[name, "rows"]]
    classes_cut = Counter(key[0] for key in counts if key[1] == "cut")
    others = [name for name in names if name not in fitting]
    return Shared(
        steps=tuple(name for name in fitting if classes_cut[name] < 2),
        sequences=tuple(n for n in others if counts[n, "sequences"] == counts[n, "rows"]),
        doubtful=tuple(name for name in fitting if classes_cut[name] >= 2),
    )
