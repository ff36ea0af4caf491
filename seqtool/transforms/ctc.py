"""What the CTC transforms share: their options, and reading logits and transcripts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow.buffers import is_string
from seqtool.arrow.lists import is_list, leaf_type
from seqtool.arrow.nest import Level, Nest
from seqtool.errors import DataError, Fault, UsageError, check_choice, plural, refuse_rows
from seqtool.formats.side_inputs import SideInput
from seqtool.formats.vocabulary import parse_vocabulary, vocabulary_file
from seqtool.layouts import companions
from seqtool.layouts.columns import LABELS, LOGITS, find_column, pick_column
from seqtool.layouts.detection import LayoutOptions, find_layout
from seqtool.layouts.layout import Column
from seqtool.layouts.regroup import entries_of
from seqtool.ops.ctc_input import FRAME_KINDS, frames_needed
from seqtool.ragged import Ragged
from seqtool.text.vocabulary import Vocabulary
from seqtool.transforms.base import Computation, Context
from seqtool.transforms.column_plan import ColumnPlan, Remark


@dataclass(frozen=True, kw_only=True)
class FrameOptions(Computation, LayoutOptions):
    """Where the model's output is, and what its classes mean."""

    logits: str | None = None
    from_: str | None = None
    blank: int | None = None
    vocab: str | os.PathLike[str] | Vocabulary | None = None
    delimiter: str | None = None
    unknown: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("from_", self.from_ or "logits", FRAME_KINDS)
        check_choice("unknown", self.unknown or "error", ["error", "skip"])
        if self.delimiter is not None or self.unknown:
            self.require_vocabulary("`delimiter=` or `unknown=`")
        if not isinstance(self.vocab, str | os.PathLike | Vocabulary | None):
            raise UsageError("vocab must be a path", "tokens go in seqtool.Vocabulary(tokens)")
        if isinstance(self.vocab, Vocabulary) and (self.blank, self.delimiter) != (None, None):
            raise UsageError("a Vocabulary has its own blank and delimiter", "give them to it")

    def require_vocabulary(self, option: str) -> None:
        if self.vocab is None:
            raise UsageError("there is no vocabulary", f"{option} needs the model's `vocab=`")

    def side_inputs(self) -> Mapping[str, SideInput]:
        if self.vocab is None or isinstance(self.vocab, Vocabulary):
            return {}
        return {"vocab": vocabulary_file(self.vocab)}


@dataclass(frozen=True, kw_only=True)
class TranscriptOptions(FrameOptions):
    text: str | None = None
    labels: str | None = None
    label_offsets: str | None = None
    label_lengths: str | None = None
    label_pad: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.text is not None:
            if {self.labels, self.label_offsets, self.label_lengths, self.label_pad} != {None}:
                remedy = "give `text=` or the options for `labels=`, not both"
                raise UsageError("there are two kinds of transcript", remedy)
            self.require_vocabulary("`text=`")


def check_text_column(schema: pa.Schema, name: str, option: str) -> None:
    type_ = find_column(schema, name, option).type
    if not (is_string(leaf_type(type_)) or pa.types.is_null(leaf_type(type_))):
        remedy = "class ids go with `labels=`" if option == "text" else ""
        raise DataError(f"column {name!r} holds {type_}, not text", remedy)


def _refuse_unpaired(logits: Nest, labels: Nest, name: str) -> None:
    ours, theirs = (np.diff(nest.bounds(0, len(nest.levels) - 1)) for nest in (logits, labels))
    refuse_rows(
        np.flatnonzero(ours != theirs),
        lambda row: Fault(
            f"it has {plural(theirs[row], 'label sequence')} for {ours[row]} of logits",
            "`offsets=` and `label_offsets=` say where sequences end",
        ),
        name,
    )
    for depth in range(min(len(logits.levels), len(labels.levels)) - 1):
        odd = np.flatnonzero(logits.levels[depth].lengths != labels.levels[depth].lengths)
        rows = np.unique(logits.rows_of(depth, odd))
        refuse_rows(rows, lambda _: "its sequences are nested otherwise than the logits", name)


def read_texts(batch: pa.RecordBatch, name: str, logits: Column) -> list[str | None]:
    """A text for each sequence of the logits. Where a row has several, so must the column, as a
    list. A null row gives nulls."""
    levels, column = [], batch.column(name)
    while is_list(column.type):
        lengths, column = entries_of(column)
        levels.append(Level(offsets_of(lengths)))
    _refuse_unpaired(logits.nest, Nest((*levels, Level.fixed(len(column), 0)), np.zeros(0)), name)
    return list(column.to_pylist())


class FramesPlan(ColumnPlan):
    needs_width = True

    def __init__(self, options: FrameOptions, context: Context, labels: str | None = None) -> None:
        self.vocabulary = options.vocab if isinstance(options.vocab, Vocabulary) else None
        if file := context.side_inputs.get("vocab"):
            self.vocabulary = file.load(parse_vocabulary, options.blank, options.delimiter)
        blank = self.vocabulary.blank if self.vocabulary else options.blank or 0
        # The arguments that all CTC operations take.
        self.settings: dict[str, Any] = {
            "blank": blank,
            "scores": options.from_,
            **options.placement,
        }
        taken = [labels] if labels else LABELS.usual_names
        name = pick_column(context.schema, options.logits, LOGITS, taken)
        self.logits = find_layout(context.schema, name, LOGITS, options)
        if self.logits.step_depth < 2 and not self.logits.is_blank:
            raise DataError(
                f"column {name!r} holds flat lists",
                "give the classes with `width=` or `shape=`, or, if a row is one frame, gather the "
                "frames with `Pack(by=)`, naming the id and the transcript",
            )

    def first_width(self, batch: pa.RecordBatch) -> int | None:
        return self.logits.read_without_nulls(batch, least_depth=2).nest.first_width()

    def read_logits(self, batch: pa.RecordBatch, classes: int | None) -> Column:
        column = self.logits.read_without_nulls(batch, least_depth=2).folded(classes)
        if self.vocabulary is not None:
            self.vocabulary.check_classes(column.nest.values.shape[1])
        return column


class Utterances(NamedTuple):
    """A batch of logits with their transcripts."""

    logits: Column
    labels: Ragged
    closing: int | None = None  # The delimiter that ends each transcript, and may be left out.

    @property
    def optional_last(self) -> bool:
        return self.closing is not None

    @property
    def label_counts(self) -> Array:
        """Without a closing delimiter that the text does not have."""
        return self.labels.lengths - self.optional_last

    def unalignable(self, impossible: Array) -> list[Remark]:
        sequences = np.flatnonzero(impossible)
        if not len(sequences):
            return []
        first = int(sequences[0])
        needs = frames_needed(self.labels[first][: self.label_counts[first]])
        has = len(self.logits.sequences()[first])
        cause = f"needs {plural(needs, 'frame')}, has {has}"
        if needs <= has:
            cause = "every path crosses a logit of -inf"
        rows, which = np.unique(self.logits.rows_of(sequences)), self.logits.which_sequence(first)
        return [Remark("cannot be aligned", len(rows), int(rows[0]), which + cause)]


class TranscriptsPlan(FramesPlan):
    def __init__(self, options: TranscriptOptions, context: Context) -> None:
        super().__init__(options, context, options.labels)
        self._given, schema = options, context.schema
        layouts = [self.logits]
        if options.text is None:
            name = pick_column(schema, options.labels, LABELS, self.logits.columns)
            companions = LayoutOptions(offsets=options.label_offsets, lengths=options.label_lengths)
            self._labels = find_layout(schema, name, LABELS, companions)
            layouts.append(self._labels)
        else:
            name = options.text
            check_text_column(schema, name, "text")
        # The columns that the operations' arguments come from.
        self.operands = {"logits": self.logits.name, "labels": name, "text": name}
        self.arrange(options, context, layouts, required=[self.logits.name, name])

    def _read_labels(self, batch: pa.RecordBatch, logits: Column) -> Ragged:
        column = self._labels.read_ids(batch)
        column.nest.refuse_nulls(0, column.name)
        nest = companions.whole_numbers(column.nest, column.name)
        if self._given.label_pad is not None:
            nest = companions.by_pad_value(nest, self._given.label_pad, column.name)
        _refuse_unpaired(logits.nest, nest, column.name)
        return column._replace(nest=nest).sequences()

    def read_utterances(self, batch: pa.RecordBatch, classes: int | None) -> Utterances:
        logits = self.read_logits(batch, classes)
        if self._given.text is None or self.vocabulary is None:
            return Utterances(logits, self._read_labels(batch, logits))
        texts = read_texts(batch, self._given.text, logits)
        with logits.naming_rows(self.operands):
            nulls = [index for index, text in enumerate(texts) if text is None]
            refuse_rows(nulls, lambda _: "it is null", "text")
            skip = self._given.unknown == "skip"
            labels = self.vocabulary.encode([text or "" for text in texts], skip, close=True)
        # Some models end every utterance with the delimiter and some do not.
        return Utterances(logits, labels, self.vocabulary.delimiter)
