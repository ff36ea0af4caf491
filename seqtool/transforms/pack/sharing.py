"""Finds the carried lists that have an entry for each step of the main column, for `Pack` and
`Unpack`. A list must fit in every row or in none, so a first pass counts the rows that fit."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrow.buffers import to_numpy
from seqtool.arrow.lists import list_depth
from seqtool.arrow.unwrapping import entries_of
from seqtool.layouts.columns import companions_of, describing_columns, own_companions
from seqtool.layouts.layout import Companion, Layout
from seqtool.layouts.masks import FitsByColumn, MaskCheck
from seqtool.layouts.metadata import COMPANION_KINDS, all_metadata


def _may_share(schema: pa.Schema, name: str) -> bool:
    field = schema.field(name)
    if not list_depth(field.type) or companions_of(schema, name, is_main=False):
        return False
    own_metadata = all_metadata(field)
    return own_metadata.get("per", "step") == "step" and own_metadata.keys().isdisjoint(
        COMPANION_KINDS
    )


class SharedCompanions(NamedTuple):
    """For `Pack` and `Unpack`: the lists to which the main column's companions may apply."""

    main: Layout
    companions: tuple[Companion, ...] = ()  # The main column's, if other columns may share them.
    candidates: Sequence[str] = ()
    masks: Sequence[MaskCheck] = ()  # For each candidate, unless the user has named the mask.

    @classmethod
    def find(
        cls,
        schema: pa.Schema,
        main: Layout,
        names: list[str],
        mask_is_named: bool,
        asked_for: Collection[str] = (),
    ) -> "SharedCompanions":
        # A companion that is named after the main column, such as `audio_length`, is not shared.
        shareable = [each for each in main.companions if each.kind not in ("shape", "scale")]
        exclusive = [name for c in shareable for name in own_companions(schema, main.name, c.kind)]
        companions = tuple(each for each in shareable if each.name not in exclusive)
        if not companions and not main.boundaries:
            return cls(main)
        taken = {*main.columns, *describing_columns(schema)}
        candidates = [n for n in names if n not in taken and _may_share(schema, n)]
        mask = (
            None
            if mask_is_named or main.companion("lengths") in exclusive
            else main.companion("lengths")
        )
        masks = [MaskCheck.of(schema, n, mask, n in asked_for) for n in candidates if mask]
        return cls(main, companions, candidates, masks)

    @property
    def reads(self) -> list[str]:
        for_masks = [name for mask in self.masks for name in mask.reads]
        return [*self.main.reads, *self.candidates, *for_masks] if self.candidates else []

    def layouts_of(self, schema: pa.Schema, names: Sequence[str]) -> dict[str, Layout]:
        return {n: Layout(schema.field(n), self.companions) for n in names if n in self.candidates}

    def count_fits(self, batch: pa.RecordBatch) -> FitsByColumn:
        """Counts the rows in which each candidate fits. The main column must have no null rows."""
        unscaled = tuple(each for each in self.main.companions if each.kind != "scale")
        column = replace(self.main, companions=unscaled).read(batch)
        entries, stored = column.nest.levels[0].lengths, column.stored_steps
        masks, counts = {mask.column: mask for mask in self.masks}, FitsByColumn()
        mask = self.main.companion("lengths")
        may_shift = any(c.name == mask and list_depth(batch[mask].type) for c in self.companions)
        # A row without padding is no evidence about a mask: an unpadded column fits it too.
        informative = ((entries != stored) | bool(self.main.boundaries)) & (stored > 0)
        for name in self.candidates:
            lengths, is_present = entries_of(batch[name])[0], to_numpy(batch[name].is_valid())
            fits = (lengths == stored) & bool(self.companions)
            # Scores of each token but the first are one shorter than the mask.
            is_shifted = lengths == stored - 1
            if may_shift and pa.types.is_floating(Layout(batch.schema.field(name)).leaf):
                counts[name].one_shorter = int((is_present & informative & is_shifted).sum())
                if name in masks and counts[name].one_shorter:
                    counts[name].doubts.add("it is one shorter than the mask")
            rows = is_present & informative
            counts[name].rows = int(rows.sum())
            counts[name].steps = int((rows & fits).sum())
            if self.main.boundaries:
                counts[name].sequences = int((rows & (lengths == entries)).sum())
            if name in masks:
                counts[name].add_doubts(masks[name], batch, np.flatnonzero(rows & fits))
        return counts
