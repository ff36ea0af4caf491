"""The options and the columns that the CTC commands share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, NamedTuple

import click
import numpy as np
import pyarrow as pa

from seqtool.commands.options import Placement, column_option, layout_options, options
from seqtool.errors import DataError, plural, refuse_rows
from seqtool.ops.ctc_input import SCORE_KINDS, frames_needed
from seqtool.ragged import Array, Ragged
from seqtool.run.transform import Remark, Result, Transform, sequence_prefix
from seqtool.tables import companions
from seqtool.tables.columns import LABELS, LOGITS, pick_column
from seqtool.tables.layout import Column, Layout, LayoutOptions, find_layout
from seqtool.tables.nest import Nest


class CtcOptions(NamedTuple):
    logits: str | None
    layout: LayoutOptions
    blank: int
    scores: str | None
    labels: str | None
    label_offsets: str | None
    label_lengths: str | None
    label_pad: int | None


def ctc_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command a `ctc`."""

    @options(
        column_option("--logits", "-c", "--column", help="Frames of logits or log-probabilities."),
        layout_options,
        click.option(
            "--from",
            "scores",
            type=click.Choice(SCORE_KINDS),
            help="What the frames hold. Needed only if they look like probabilities.",
        ),
        click.option("--blank", default=0, metavar="N", help="The blank's class; -1 is the last."),
        column_option("--labels", help="The transcripts, as class ids."),
        column_option("--label-offsets", help="As --offsets, for the labels."),
        column_option("--label-lengths", help="As --lengths, for the labels."),
        click.option(
            "--label-pad", type=int, metavar="V", help="What pads the labels, such as -100."
        ),
    )
    @wraps(function)
    def with_ctc(*arguments: Any, **given: Any) -> Any:
        ctc = CtcOptions(*(given.pop(name) for name in CtcOptions._fields))
        return function(*arguments, ctc=ctc, **given)

    return with_ctc


def find_ctc_layouts(schema: pa.Schema, ctc: CtcOptions) -> tuple[Layout, ...]:
    taken = [ctc.labels] if ctc.labels else LABELS.usual_names
    logits = find_layout(schema, pick_column(schema, ctc.logits, LOGITS, taken), LOGITS, ctc.layout)
    if logits.step_depth < 2 and not logits.is_blank:
        raise DataError(
            f"column {logits.name!r} holds flat lists; give the classes with --width or --shape, "
            "or, if a row is one frame, gather the frames with seqtool pack"
        )
    labels = pick_column(schema, ctc.labels, LABELS, logits.columns)
    label_options = LayoutOptions(ctc.label_offsets, ctc.label_lengths)
    return logits, find_layout(schema, labels, LABELS, label_options)


def _sequence_counts(nest: Nest, depth: int) -> Array:
    """How many sequences each list of that depth holds."""
    bounds = np.arange(len(nest.levels[depth].offsets))
    for level in nest.levels[depth:-1]:
        bounds = level.offsets[bounds]
    return np.diff(bounds)


@dataclass(frozen=True)
class CtcTransform(Transform):
    layouts: tuple[Layout, ...]  # The logits, then the labels.
    results: tuple[Result, ...]
    ctc: CtcOptions
    on: Placement
    # Where the type leaves it open, the input's first frames fix the number of classes.
    classes: int | None

    @property
    def is_settled(self) -> bool:
        return self.classes is not None

    def settled_by(self, batch: pa.RecordBatch) -> CtcTransform:
        return replace(self, classes=self._frames(batch).nest.first_width())

    def _frames(self, batch: pa.RecordBatch) -> Column:
        column = self.layouts[0].read(batch, least_depth=2)
        column.nest.refuse_nulls(0, self.layouts[0].name)
        return column

    def read_logits(self, batch: pa.RecordBatch) -> Column:
        column = self._frames(batch)
        return column._replace(nest=column.nest.as_steps(self.classes, self.layouts[0].name))

    def read_labels(self, batch: pa.RecordBatch, logits: Nest) -> Ragged:
        name = self.layouts[1].name
        nest = self.layouts[1].read_ids(batch)
        nest.refuse_nulls(0, name)
        nest = companions.whole_numbers(nest, name)
        if self.ctc.label_pad is not None:
            nest = companions.by_pad_value(nest, self.ctc.label_pad, name)
        self.refuse_unpaired(logits, nest, name)
        return nest.sequences()

    def refuse_unpaired(self, logits: Nest, labels: Nest, name: str) -> None:
        ours, theirs = _sequence_counts(logits, 0), _sequence_counts(labels, 0)
        refuse_rows(
            np.flatnonzero(ours != theirs),
            lambda row: (
                f"it has {plural(theirs[row], 'label sequence')} for {ours[row]} of logits; "
                "--offsets and --label-offsets say where sequences end"
            ),
            name,
        )
        for depth in range(min(len(logits.levels), len(labels.levels)) - 1):
            odd = np.flatnonzero(logits.levels[depth].lengths != labels.levels[depth].lengths)
            rows = np.unique(logits.rows_of(depth, odd))
            refuse_rows(rows, lambda _: "its sequences are nested otherwise than the logits", name)

    @property
    def operands(self) -> dict[str, str]:
        return {"logits": self.layouts[0].name, "labels": self.layouts[-1].name}


def unalignable(logits: Nest, labels: Ragged, impossible: Array) -> list[Remark]:
    sequences = np.flatnonzero(impossible)
    if not len(sequences):
        return []
    first = int(sequences[0])
    needs, has = frames_needed(labels[first]), len(logits.sequences()[first])
    cause = f"needs {plural(needs, 'frame')}, has {has}"
    if needs <= has:
        cause = "every path crosses a logit of -inf"
    rows = np.unique(logits.rows_of(len(logits.levels) - 1, sequences))
    cause = sequence_prefix(logits, first) + cause
    return [Remark("cannot be aligned", len(rows), int(rows[0]), cause)]
