"""How the CTC commands read their logits and transcripts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow.lists import anatomy, is_list
from seqtool.arrow.nest import Level, Nest
from seqtool.commands.ctc_options import Frames, Transcripts
from seqtool.commands.options import Placement
from seqtool.errors import DataError, plural, refuse_rows
from seqtool.layouts import companions
from seqtool.layouts.columns import LABELS, LOGITS, find_column, pick_column
from seqtool.layouts.companions import sequences_of
from seqtool.layouts.layout import Column, Layout, LayoutOptions, find_layout
from seqtool.layouts.regroup import entries_of
from seqtool.ops.ctc_input import frames_needed
from seqtool.ragged import Ragged
from seqtool.run.transform import Remark, Result, Transform, as_rows, sequence_prefix


def find_logits(schema: pa.Schema, frames: Frames, labels: str | None = None) -> Layout:
    name = pick_column(schema, frames.logits, LOGITS, [labels] if labels else LABELS.usual_names)
    logits = find_layout(schema, name, LOGITS, frames.layout)
    if logits.step_depth < 2 and not logits.is_blank:
        raise DataError(
            f"column {logits.name!r} holds flat lists; give the classes with --width or --shape, "
            "or, if a row is one frame, gather the frames with seqtool pack --by, "
            "naming the id and the transcript"
        )
    return logits


def check_text_column(schema: pa.Schema, name: str, option: str) -> None:
    type_ = find_column(schema, name, option).type
    leaf = anatomy(type_)[1]
    if "string" not in str(leaf) and not pa.types.is_null(leaf):
        raise DataError(f"column {name!r} holds {type_}, not text; class ids go with --labels")


def find_ctc_layouts(schema: pa.Schema, frames: Frames, given: Transcripts) -> tuple[Layout, ...]:
    """Of the logits and, unless the transcripts are text, of the labels."""
    logits = find_logits(schema, frames, given.labels)
    if given.text is not None:
        check_text_column(schema, given.text, "--text")
        return (logits,)
    labels = pick_column(schema, given.labels, LABELS, logits.columns)
    return logits, find_layout(
        schema, labels, LABELS, LayoutOptions(given.label_offsets, given.label_lengths)
    )


def _refuse_unpaired(logits: Nest, labels: Nest, name: str) -> None:
    ours, theirs = (np.diff(nest.bounds(0, len(nest.levels) - 1)) for nest in (logits, labels))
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


def read_texts(column: pa.Array, logits: Nest, name: str) -> list[str | None]:
    """A text for each sequence of the logits. Where a row has several, so must the column, as a
    list. A null row gives nulls."""
    levels = []
    while is_list(column.type):
        lengths, column = entries_of(column)
        levels.append(Level(offsets_of(lengths)))
    _refuse_unpaired(logits, Nest((*levels, Level.fixed(len(column), 0)), np.zeros(0)), name)
    texts: list[str | None] = column.to_pylist()
    return texts


@dataclass(frozen=True)
class FramesTransform(Transform):
    layouts: tuple[Layout, ...]  # The logits come first.
    results: tuple[Result, ...]
    frames: Frames
    on: Placement
    # Where the type leaves it open, the input's first frames fix the number of classes.
    classes: int | None

    @property
    def is_settled(self) -> bool:
        return self.classes is not None

    def settled_by(self, batch: pa.RecordBatch) -> Self:
        return replace(self, classes=self._unfolded(batch).nest.first_width())

    def _unfolded(self, batch: pa.RecordBatch) -> Column:
        column = self.layouts[0].read(batch, least_depth=2)
        column.nest.refuse_nulls(0, self.layouts[0].name)
        return column

    def read_logits(self, batch: pa.RecordBatch) -> Column:
        column = self._unfolded(batch)
        nest = column.nest.as_steps(self.classes, self.layouts[0].name)
        if self.frames.vocabulary is not None:
            self.frames.vocabulary.check_classes(nest.values.shape[1])
        return column._replace(nest=nest)

    @property
    def settings(self) -> dict[str, Any]:
        return {"blank": self.frames.blank, "scores": self.frames.scores, **self.on}


class Problem(NamedTuple):
    """A batch of logits with their transcripts."""

    logits: Column
    labels: Ragged
    optional_last: bool

    @property
    def label_counts(self) -> Array:
        """Without a closing delimiter that the text does not have."""
        return self.labels.lengths - self.optional_last

    def unalignable(self, impossible: Array) -> list[Remark]:
        nest, sequences = self.logits.nest, np.flatnonzero(impossible)
        if not len(sequences):
            return []
        first = int(sequences[0])
        needs = frames_needed(self.labels[first][: self.label_counts[first]])
        has = len(sequences_of(nest)[first])
        cause = f"needs {plural(needs, 'frame')}, has {has}"
        if needs <= has:
            cause = "every path crosses a logit of -inf"
        rows = np.unique(nest.rows_of(len(nest.levels) - 1, sequences))
        return [
            Remark(
                "cannot be aligned", len(rows), int(rows[0]), sequence_prefix(nest, first) + cause
            )
        ]


@dataclass(frozen=True)
class TranscriptsTransform(FramesTransform):
    given: Transcripts

    @property
    def required(self) -> list[str]:
        return [self.layouts[0].name, self.given.text or self.layouts[1].name]

    @property
    def operands(self) -> dict[str, str]:
        logits, transcripts = self.required
        return {"logits": logits, "labels": transcripts, "text": transcripts}

    def _labels(self, batch: pa.RecordBatch, logits: Nest) -> Ragged:
        name = self.layouts[1].name
        nest = self.layouts[1].read_ids(batch)
        nest.refuse_nulls(0, name)
        nest = companions.whole_numbers(nest, name)
        if self.given.label_pad is not None:
            nest = companions.by_pad_value(nest, self.given.label_pad, name)
        _refuse_unpaired(logits, nest, name)
        return sequences_of(nest)

    def read_problem(self, batch: pa.RecordBatch) -> Problem:
        logits, vocabulary = self.read_logits(batch), self.frames.vocabulary
        if self.given.text is None or vocabulary is None:
            return Problem(logits, self._labels(batch, logits.nest), optional_last=False)
        texts = read_texts(batch.column(self.given.text), logits.nest, self.given.text)
        with as_rows(logits.nest, self.operands):
            refuse_rows(
                [i for i, text in enumerate(texts) if text is None], lambda _: "it is null", "text"
            )
            labels = vocabulary.encode(
                [text or "" for text in texts], self.frames.skip_unknown, close=True
            )
        # Some models end every utterance with the delimiter and some do not.
        return Problem(logits, labels, optional_last=vocabulary.delimiter is not None)
