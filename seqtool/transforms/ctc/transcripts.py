"""Reads the transcripts beside the logits, as text or as class ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow.buffers import is_string
from seqtool.arrow.lists import is_list, leaf_type, list_depth
from seqtool.arrow.nest import Level, NestedLists
from seqtool.arrow.unwrapping import entries_of, unwrapped
from seqtool.errors import DataError, Fault, UsageError, plural, quoted_list, refuse_rows
from seqtool.layouts import companions
from seqtool.layouts.columns import LABELS, find_column, pick_column, usual_texts
from seqtool.layouts.detection import LayoutOptions, pick_layout
from seqtool.layouts.layout import Column, Layout
from seqtool.layouts.metadata import ERROR_FIELD, TEXT_KEY, set_metadata
from seqtool.ops.ctc.input import frames_needed
from seqtool.ragged import Ragged
from seqtool.text.vocabulary.vocabulary import Vocabulary
from seqtool.transforms.base.column_plan import RowRemark
from seqtool.transforms.base.outdated import depends_on_transcript, is_computed_duration
from seqtool.transforms.base.plan import Context
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.ctc.frames import FrameOptions, FramesPlan

if TYPE_CHECKING:
    from seqtool.text.alignment.transcripts import Transcriber

TranscriptText: TypeAlias = str | list[str]  # A list holds its sentences.


@dataclass(frozen=True, kw_only=True)
class TranscriptOptions(FrameOptions):
    """The options that say where the transcripts are, as text or as class ids.

    text: The column of transcripts as text, or as lists of sentences. It needs a vocabulary.
        Without `text` or `labels`, a column `labels` or `targets` is used, or else `text`,
        `sentence` or `transcript`.
    labels: The column of transcripts as class ids.
    label_offsets: The column of offsets that cuts each row's labels into sequences, or "none".
    label_lengths: The column that holds the length or mask of padded labels, or the lengths of each
        row's label sequences, or "none".
    label_pad: The value that pads the labels, such as -100.
    """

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


def _refuse_unpaired(logits: NestedLists, labels: NestedLists, name: str) -> None:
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


def read_texts(batch: pa.RecordBatch, name: str, logits: Column) -> list[TranscriptText | None]:
    """Returns a text for each sequence of the logits, or None for a null. If a row has several
    sequences, the column must hold a list of as many texts. One more level holds the sentences."""
    levels: list[Level] = []
    column = unwrapped(batch.column(name))
    while is_list(column.type) and len(levels) < len(logits.nest.levels) - 1:
        lengths, column = entries_of(column)
        levels.append(Level(offsets_of(lengths)))
    _refuse_unpaired(
        logits.nest, NestedLists((*levels, Level.fixed(len(column), 0)), np.zeros(0)), name
    )
    if list_depth(column.type) > 1:
        raise DataError(f"column {name!r} is nested more deeply than a list of sentences")
    texts = column.to_pylist()
    if is_list(column.type):
        return [None if each is None or None in each else each for each in texts]
    return list(texts)


def unalignable_remarks(
    column: Column, labels: Ragged, counts: Array, impossible: Array
) -> list[RowRemark]:
    """A remark on the `impossible` sequences. `counts` has their numbers of non-optional labels."""
    sequences = np.flatnonzero(impossible)
    if not len(sequences):
        return []
    first = int(sequences[0])
    needs, has = frames_needed(labels[first][: counts[first]]), len(column.sequences()[first])
    cause = f"needs {plural(needs, 'frame')}, has {has}"
    if needs <= has:
        cause = "every path crosses a logit of -inf"
    return remark_on(column, "cannot be aligned", sequences, cause)


def remark_on(column: Column, text: str, sequences: Array, cause: str) -> list[RowRemark]:
    """A remark on the rows that hold `sequences`. `cause` describes the first of the sequences."""
    rows, which = np.unique(column.rows_of(sequences)), column.which_sequence(int(sequences[0]))
    return [RowRemark(text, len(rows), int(rows[0]), which + cause)]


def skipped_text_remarks(column: Column, skipped: Mapping[int, Sequence[str]]) -> list[RowRemark]:
    if not skipped:
        return []
    cause = quoted_list(list(dict.fromkeys(skipped[min(skipped)])), 6)
    return remark_on(column, "with text that was skipped", np.array(sorted(skipped)), cause)


def skipped_figure(tally: Tally) -> list[str]:
    count = tally.sums["skipped"]
    return [f"{plural(count, 'unknown character')} skipped"] if count else []


def numbers_figure(tally: Tally, language: str | None) -> list[str]:
    count, where = tally.sums["numbers"], "" if language else " in English (see `language=`)"
    return [f"{plural(count, 'number')} read out{where}"] if count else []


def _find_transcripts(
    options: TranscriptOptions, schema: pa.Schema, taken: Sequence[str], can_encode: bool
) -> str | Layout:
    """Finds the transcripts. Returns the name of a text column, or the layout of a label column."""
    if options.text is not None:
        return options.text
    usual = usual_texts(schema)
    companions = LayoutOptions(offsets=options.label_offsets, lengths=options.label_lengths)
    taken = [*taken, *["decoded"] * bool(usual)]  # ctc-decode's output is no transcript.
    try:
        name = pick_column(schema, options.labels, LABELS, [*taken, *companions.named_companions])
    except DataError as error:
        if options.is_about_labels:
            raise
        if usual:
            return usual[0]
        remedy = "name them with `text=` or `labels=`, or bring them in with `join=`"
        raise DataError(
            f"no column holds the transcripts (the columns are {quoted_list(schema.names)})", remedy
        ) from error
    if usual and can_encode and name not in LABELS.usual_names and not options.is_about_labels:
        raise UsageError(
            "several columns may hold the transcripts",
            f"give `text={usual[0]!r}` or `labels={name!r}`",
        )
    labels = pick_layout(schema, options.labels, LABELS, companions, taken)
    if options.label_pad is not None:  # The pad value shows where the padding starts.
        still_open = tuple(each for each in labels.open_options if each != "label_lengths")
        return replace(labels, open_options=still_open)
    return labels


class TranscriptsPlan(FramesPlan):
    """The base of the CTC plans that read a transcript for each sequence of logits."""

    def __init__(self, options: TranscriptOptions, context: Context) -> None:
        super().__init__(options, context, options.labels)
        self._given, schema = options, context.schema
        self.transcriber = cache(self._new_transcriber)
        if options.text is None and context.aligned_text and not options.is_about_labels:
            options = replace(options, text=context.aligned_text)
        found = _find_transcripts(options, schema, self.logits.columns, self.classes.are_known)
        layouts, self.text = [self.logits], found if isinstance(found, str) else None
        if isinstance(found, str):
            check_text_column(schema, name := found, "text")
            self.require_vocabulary(f"the text in column {name!r}")
        else:
            self._labels, name = found, found.name
            layouts.append(found)
        # The columns that the operations' arguments come from.
        self.operands = {"logits": self.logits.name, "labels": name, "text": name}
        # So that one command applies an update, whether or not that changes any text.
        earlier = [
            x.name for x in schema if options.update is not None and depends_on_transcript(x)
        ]
        earlier += [x.name for x in schema if is_computed_duration(x)]
        self.set_up_output(options, context, layouts, earlier, [self.logits.name, name])
        is_unusual = self.text and [self.text] != usual_texts(schema)[:1]
        results, mark = set(self.results or ()) - {ERROR_FIELD.name}, name if is_unusual else ""
        if not is_unusual:  # The others are known by their names.
            results &= {options.as_, "duration"}
        marked = [set_metadata(x, TEXT_KEY, mark) if x.name in results else x for x in self.schema]
        self.schema = pa.schema(marked, self.schema.metadata)

    def _new_transcriber(self, vocabulary: Vocabulary, allows_wildcards: bool) -> "Transcriber":
        from seqtool.text.alignment.transcripts import Transcriber  # A loss seldom needs it.

        unknown = "wildcard" if allows_wildcards else self._given.unknown or "error"
        return Transcriber(vocabulary, self.replacements, unknown, self._given.language)

    def read_labels(self, batch: pa.RecordBatch, logits: Column) -> Ragged:
        column = self._labels.read_ids(batch)
        column.nest.refuse_nulls(0, column.name)
        nest = companions.whole_numbers(column.nest, column.name)
        if self._given.label_pad is not None:
            nest = companions.by_pad_value(nest, self._given.label_pad, column.name)
        _refuse_unpaired(logits.nest, nest, column.name)
        return column._replace(nest=nest).sequences()

    def read_transcripts(self, batch: pa.RecordBatch, logits: Column) -> list[TranscriptText]:
        texts = read_texts(batch, self.operands["text"], logits)
        with logits.naming_rows(self.operands):
            nulls = [index for index, text in enumerate(texts) if text is None]
            refuse_rows(nulls, lambda _: "it is null", "text")
        return [text or "" for text in texts]
