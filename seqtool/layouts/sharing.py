"""Which other columns a companion describes, such as the `labels` under an `attention_mask`.

No name or type says so, and any one row may fit by chance. So all the rows are counted.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrow.lists import anatomy
from seqtool.layouts.columns import LABELS, OTHER, holds_sequences, named_companions, recorded
from seqtool.layouts.layout import Companion, Layout
from seqtool.layouts.regroup import entries_of


class Shared(NamedTuple):
    """The columns that have an entry for each of the main column's steps, or sequences."""

    steps: tuple[str, ...] = ()
    sequences: tuple[str, ...] = ()
    # As long as the steps, but with values where those have padding.
    doubtful: tuple[str, ...] = ()


def _has_layout_of_its_own(schema: pa.Schema, field: pa.Field) -> bool:
    role = LABELS if field.name in LABELS.usual_names else OTHER
    return recorded(field, "per") in ("row", "sequence") or any(
        named_companions(schema, field.name, kind, role) or recorded(field, kind) is not None
        for kind in ("offsets", "lengths", "shape")
    )


@dataclass(frozen=True)
class Sharing:
    main: Layout
    candidates: tuple[str, ...]

    @classmethod
    def among(cls, schema: pa.Schema, main: Layout, names: list[str]) -> "Sharing":
        lists = [schema.field(n) for n in names if anatomy(schema.field(n).type)[0]]
        free = [field.name for field in lists if not _has_layout_of_its_own(schema, field)]
        sharing = cls(main, tuple(name for name in free if name not in main.columns))
        return sharing if sharing.companions or main.companion("offsets") else cls(main, ())

    @property
    def companions(self) -> tuple[Companion, ...]:
        """A companion that is named after the main column, such as `audio_length`, is its own."""
        return tuple(
            companion
            for companion in self.main.companions
            if companion.kind in ("lengths", "offsets")
            and not companion.name.startswith(f"{self.main.name}_")
        )

    def layout_of(self, field: pa.Field) -> Layout:
        return Layout(field, self.companions)

    def _cut_labels(self, name: str, batch: pa.RecordBatch) -> list[int]:
        """Two of the classes that stand in the padding's place, if there are as many."""
        if name not in LABELS.usual_names or not holds_sequences(batch.schema.field(name).type):
            return []
        lengths = tuple(each for each in self.companions if each.kind == "lengths")
        column = Layout(batch.schema.field(name), lengths).read(batch)
        if column.nest.origin is None:
            return []
        is_cut = ~column.nest.origin
        if column.stored.valid is not None:
            is_cut &= column.stored.valid
        cut = column.stored.values[is_cut]
        return list(np.unique(cut[cut >= 0])[:2].tolist())

    def count(self, batch: pa.RecordBatch) -> Counter[Any]:
        """Of rows whose main column is not null."""
        column = replace(self.main, scheme=None, companions=self._unscaled).read(batch)
        entries = column.nest.levels[0].lengths
        # A row without padding says nothing of a mask: an unpadded column fits it too.
        telling = (entries != column.stored_steps) | bool(self.main.companion("offsets"))
        counts: Counter[Any] = Counter()
        for name in self.candidates:
            lengths, present = entries_of(batch[name])[0], batch[name].is_valid().to_numpy(False)
            rows = telling & present
            fitting = rows & (lengths == column.stored_steps)
            counts[name, "rows"] = int(rows.sum())
            counts[name, "steps"] = int(fitting.sum())
            counts[name, "sequences"] = int((rows & (lengths == entries)).sum())
            counts.update((name, "cut", c) for c in self._cut_labels(name, batch.filter(fitting)))
        return counts

    @property
    def _unscaled(self) -> tuple[Companion, ...]:
        return tuple(each for each in self.main.companions if each.kind != "scale")

    def verdict(self, counts: Counter[Any]) -> Shared:
        """A column that fits in most rows is described, and its other rows are then bad ones.

        An encoder's mask says nothing of a decoder's labels, even if they are padded to the same
        length. Padding is one class or a negative number, so more than that gives them away.
        """
        steps: list[str] = []
        sequences: list[str] = []
        doubtful: list[str] = []
        for name in self.candidates:
            rows = counts[name, "rows"]
            if rows and self.companions and 2 * counts[name, "steps"] >= rows:
                classes_cut = sum(key[:2] == (name, "cut") for key in counts)
                (steps if classes_cut < 2 else doubtful).append(name)
            elif rows and self.main.companion("offsets") and counts[name, "sequences"] == rows:
                sequences.append(name)
        return Shared(tuple(steps), tuple(sequences), tuple(doubtful))
