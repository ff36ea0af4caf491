"""What the CTC transforms share: their options, and reading logits and transcripts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow.buffers import is_string
from seqtool.arrow.lists import is_list, leaf_type, list_depth
from seqtool.arrow.nest import Level, Nest
from seqtool.arrow.plain import entries_of, plain
from seqtool.errors import DataError, Fault, UsageError, check_choice, listing, plural, refuse_rows
from seqtool.formats.side_inputs import SideInput
from seqtool.formats.vocabulary import replacements_in
from seqtool.formats.vocabulary.files import MAX_BYTES, vocabulary_files
from seqtool.layouts import companions
from seqtool.layouts.columns import LABELS, LOGITS, find_column, pick_column, usual_texts
from seqtool.layouts.detection import LayoutOptions, pick_layout
from seqtool.layouts.filler import without_filler
from seqtool.layouts.layout import Column, Layout
from seqtool.layouts.model import noted_model
from seqtool.ops.ctc_input import FRAME_KINDS, frames_needed
from seqtool.ragged import Ragged
from seqtool.text.vocabulary import UNITS, Vocabulary
from seqtool.transforms.aggregate import Tally
from seqtool.transforms.base import Computation, Context
from seqtool.transforms.column_plan import ColumnPlan, Remark
from seqtool.transforms.ctc_classes import Classes

Text: TypeAlias = str | list[str]  # A list holds its sentences.


@dataclass(frozen=True, kw_only=True)
class FrameOptions(Computation, LayoutOptions):
    """Where the model's output is, and what its classes mean."""

    logits: str | None = None
    from_: str | None = None
    blank: int | None = None
    vocab: str | os.PathLike[str] | Vocabulary | None = None
    delimiter: str | None = None
    units: str | None = None
    language: str | None = None
    replace: str | os.PathLike[str] | None = None
    unknown: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("from_", self.from_ or "logits", FRAME_KINDS)
        check_choice("unknown", self.unknown or "error", ["error", "skip"])
        check_choice("units", self.units or "characters", UNITS)
        if not isinstance(self.vocab, str | os.PathLike | Vocabulary | None):
            raise UsageError("vocab must be a path", "tokens go in seqtool.Vocabulary(tokens)")
        if not isinstance(self.replace, str | os.PathLike | None):
            raise UsageError("replace must be a path")
        own = {self.blank, self.delimiter, self.units}
        if isinstance(self.vocab, Vocabulary) and own != {None}:
            raise UsageError(
                "a Vocabulary has its own blank, delimiter and units", "give them to it"
            )

    def side_inputs(self) -> Mapping[str, SideInput]:
        files = {}
        if not isinstance(self.vocab, Vocabulary | None):
            main, *others = vocabulary_files(self.vocab)
            files = {"vocab": main} | {f"vocab {i}": file for i, file in enumerate(others)}
        if self.replace is not None:
            files["replace"] = SideInput.read(os.fspath(self.replace), MAX_BYTES)
        return files


@dataclass(frozen=True, kw_only=True)
class TranscriptOptions(FrameOptions):
    text: str | None = None
    labels: str | None = None
    label_offsets: str | None = None
    label_lengths: str | None = None
    label_pad: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.text is not None and self.is_about_labels:
            remedy = "give `text=` or the options for `labels=`, not both"
            raise UsageError("there are two kinds of transcript", remedy)

    @property
    def is_about_labels(self) -> bool:
        return {self.labels, self.label_offsets, self.label_lengths, self.label_pad} != {None}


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


def read_texts(batch: pa.RecordBatch, name: str, logits: Column) -> list[Text | None]:
    """A text for each sequence of the logits. Where a row has several, so must the column, as a
    list. One more level of lists holds each text's sentences. A null row gives nulls."""
    levels: list[Level] = []
    column = plain(batch.column(name))
    while is_list(column.type) and len(levels) < len(logits.nest.levels) - 1:
        lengths, column = entries_of(column)
        levels.append(Level(offsets_of(lengths)))
    _refuse_unpaired(logits.nest, Nest((*levels, Level.fixed(len(column), 0)), np.zeros(0)), name)
    if list_depth(column.type) > 1:
        raise DataError(f"column {name!r} is nested more deeply than a list of sentences")
    texts = column.to_pylist()
    if is_list(column.type):
        return [None if each is None or None in each else each for each in texts]
    return list(texts)


class Frames(NamedTuple):
    """A batch of logits, and what their classes mean."""

    column: Column
    vocabulary: Vocabulary | None
    settings: dict[str, Any]  # The arguments that all CTC operations take.


class FramesPlan(ColumnPlan):
    needs_width = True

    def __init__(self, options: FrameOptions, context: Context, labels: str | None = None) -> None:
        self._frame_options = options
        taken = [labels] if labels else LABELS.usual_names
        self.logits = pick_layout(context.schema, options.logits, LOGITS, options, taken)
        if self.logits.step_depth < 2 and not self.logits.is_blank:
            raise DataError(
                f"column {self.logits.name!r} holds flat lists",
                "give the classes with `width=` or `shape=`, or, if a row is one frame, gather the "
                "frames with `Pack(by=)`, naming the id and the transcript",
            )
        self.model = noted_model(self.logits.field)
        self.classes = Classes(options, context.side_inputs, self.model)
        replace = context.side_inputs.get("replace")
        self.replacements = replace.load(replacements_in) if replace else None
        for option in ("delimiter", "units", "replace", "unknown"):
            if getattr(options, option) is not None:
                self.require_vocabulary(f"`{option}=`")

    def require_vocabulary(self, needer: str) -> None:
        if not self.classes.are_known:
            raise UsageError("there is no vocabulary", f"{needer} needs the model's `vocab=`")

    def _read(self, batch: pa.RecordBatch) -> Column:
        column = self.logits.read_without_nulls(batch, least_depth=2)
        column = without_filler(column)
        # No frame of probabilities is all zeros.
        return without_filler(column, 0) if self._frame_options.from_ == "probs" else column

    def first_width(self, batch: pa.RecordBatch) -> int | None:
        column = self._read(batch)
        if (width := column.nest.first_width()) is not None:
            self.classes.check_blank(column.folded(width).sequences())
        return width

    def read_frames(self, batch: pa.RecordBatch, classes: int | None) -> Frames:
        column, options = self._read(batch).folded(classes), self._frame_options
        vocabulary = self.classes.vocabulary(column.sequences())
        blank = vocabulary.blank if vocabulary else options.blank or 0
        return Frames(
            column, vocabulary, {"blank": blank, "scores": options.from_, **self.placement(batch)}
        )

    def spoken(self, text: Text) -> str:
        whole = text if isinstance(text, str) else " ".join(text)
        return self.replacements.applied(whole)[0] if self.replacements else whole


def unalignable(column: Column, labels: Ragged, counts: Array, impossible: Array) -> list[Remark]:
    """`counts` leaves out the labels that are optional."""
    sequences = np.flatnonzero(impossible)
    if not len(sequences):
        return []
    first = int(sequences[0])
    needs, has = frames_needed(labels[first][: counts[first]]), len(column.sequences()[first])
    cause = f"needs {plural(needs, 'frame')}, has {has}"
    if needs <= has:
        cause = "every path crosses a logit of -inf"
    return remark_on(column, "cannot be aligned", sequences, cause)


def remark_on(column: Column, text: str, sequences: Array, cause: str) -> list[Remark]:
    """`cause` is that of the first sequence."""
    rows, which = np.unique(column.rows_of(sequences)), column.which_sequence(int(sequences[0]))
    return [Remark(text, len(rows), int(rows[0]), which + cause)]


def skipping(column: Column, skipped: Mapping[int, Sequence[str]]) -> list[Remark]:
    if not skipped:
        return []
    cause = listing(list(dict.fromkeys(skipped[min(skipped)])), 6)
    return remark_on(column, "with text that was skipped", np.array(sorted(skipped)), cause)


def skipped_figure(tally: Tally) -> list[str]:
    count = tally.sums["skipped"]
    return [f"{plural(count, 'unknown character')} skipped"] if count else []


def _transcripts(
    options: TranscriptOptions, schema: pa.Schema, taken: Sequence[str], can_spell: bool
) -> str | Layout:
    """The name of the text, or else the layout of the labels."""
    if options.text is not None:
        return options.text
    usual = usual_texts(schema)
    companions = LayoutOptions(offsets=options.label_offsets, lengths=options.label_lengths)
    taken = [*taken, *["decoded"] * bool(usual)]  # What ctc-decode has heard is no transcript.
    try:
        name = pick_column(schema, options.labels, LABELS, [*taken, *companions.named_companions])
    except DataError as error:
        if options.is_about_labels:
            raise
        if usual:
            return usual[0]
        remedy = "name them with `text=` or `labels=`, or bring them in with `join=`"
        raise DataError(
            f"no column holds the transcripts (the columns are {listing(schema.names)})", remedy
        ) from error
    if usual and can_spell and name not in LABELS.usual_names and not options.is_about_labels:
        raise UsageError(
            "several columns may hold the transcripts",
            f"give `text={usual[0]!r}` or `labels={name!r}`",
        )
    labels = pick_layout(schema, options.labels, LABELS, companions, taken)
    if options.label_pad is not None:  # That says where the padding starts.
        still_open = tuple(each for each in labels.open_options if each != "label_lengths")
        return replace(labels, open_options=still_open)
    return labels


class TranscriptsPlan(FramesPlan):
    def __init__(self, options: TranscriptOptions, context: Context) -> None:
        super().__init__(options, context, options.labels)
        self._given, schema = options, context.schema
        found = _transcripts(options, schema, self.logits.columns, self.classes.are_known)
        layouts, self.text = [self.logits], found if isinstance(found, str) else None
        if isinstance(found, str):
            check_text_column(schema, name := found, "text")
            self.require_vocabulary(f"the text in column {name!r}")
        else:
            self._labels, name = found, found.name
            layouts.append(found)
        # The columns that the operations' arguments come from.
        self.operands = {"logits": self.logits.name, "labels": name, "text": name}
        self.arrange(options, context, layouts, required=[self.logits.name, name])

    def read_labels(self, batch: pa.RecordBatch, logits: Column) -> Ragged:
        column = self._labels.read_ids(batch)
        column.nest.refuse_nulls(0, column.name)
        nest = companions.whole_numbers(column.nest, column.name)
        if self._given.label_pad is not None:
            nest = companions.by_pad_value(nest, self._given.label_pad, column.name)
        _refuse_unpaired(logits.nest, nest, column.name)
        return column._replace(nest=nest).sequences()

    def read_transcripts(self, batch: pa.RecordBatch, logits: Column) -> list[Text]:
        texts = read_texts(batch, self.operands["text"], logits)
        with logits.naming_rows(self.operands):
            nulls = [index for index, text in enumerate(texts) if text is None]
            refuse_rows(nulls, lambda _: "it is null", "text")
        return [text or "" for text in texts]
