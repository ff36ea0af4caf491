"""Reads a column of logits, and finds out what its classes mean."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.errors import DataError, UsageError, check_choice
from seqtool.formats.model_files.vocabulary import read_replacements
from seqtool.formats.model_files.vocabulary_files import MAX_BYTES, vocabulary_files
from seqtool.layouts.columns import LABELS, LOGITS
from seqtool.layouts.detection import LayoutOptions, pick_layout
from seqtool.layouts.layout import Column
from seqtool.layouts.model_metadata import stored_model
from seqtool.layouts.padding_frames import without_filler
from seqtool.ops.ctc.input import FRAME_KINDS
from seqtool.storage import locate
from seqtool.storage.side_inputs import SideInput
from seqtool.text.vocabulary.vocabulary import UNITS, Vocabulary
from seqtool.transforms.base.column_plan import ColumnPlan
from seqtool.transforms.base.plan import Context
from seqtool.transforms.base.transform import KernelTransform
from seqtool.transforms.ctc.classes import ClassMeanings


@dataclass(frozen=True, kw_only=True)
class FrameOptions(KernelTransform, LayoutOptions):
    """The options that say where the model's output is, and what its classes mean.

    logits: The column of frames. Without it, the column is found by its name or its type.
    from_: What the frames hold: "logits", which includes log-probabilities, or "probs". It is
        needed only if they look like probabilities.
    blank: The class of the blank, where -1 is the last class. Without it, the vocabulary's blank is
        used, or class 0 if there is no vocabulary.
    vocab: The model's tokens: a `Vocabulary`, or the path of the model's folder, tokenizer or list
        of tokens. Without it, the tokens that `Infer` recorded are used, if there are any.
    delimiter: The token between words, or "none". Without it, it is found in the vocabulary.
    units: How text is encoded: "characters", or "tokens" for tokens between spaces, such as the
        phones "K AH T". Without it, this is inferred from the vocabulary.
    language: The code of the language. It picks one of several vocabularies in a file, as MMS has,
        and the rules for reading numbers out and for where sentences end. Without it, English.
    replace: The path of a file in which each line has a written word or phrase, a tab, and the
        words that are spoken for it.
    unknown: What to do with text that the vocabulary cannot encode: "error" makes it a bad row, and
        "skip" leaves it out. Without it, "error" applies. `CtcAlign` uses this only with `strict`.
    """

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
        overrides = {self.blank, self.delimiter, self.units}
        if isinstance(self.vocab, Vocabulary) and overrides != {None}:
            raise UsageError(
                "a Vocabulary has its own blank, delimiter and units", "give them to it"
            )

    def side_inputs(self) -> Mapping[str, SideInput]:
        files = {}
        if not isinstance(self.vocab, Vocabulary | None):
            main, *others = vocabulary_files(self.vocab)
            files = {"vocab": main} | {f"vocab {i}": file for i, file in enumerate(others)}
        if self.replace is not None:
            files["replace"] = SideInput.read(locate(self.replace), MAX_BYTES)
        return files


class Frames(NamedTuple):
    """A batch of logits, and what their classes mean."""

    column: Column
    vocabulary: Vocabulary | None
    settings: dict[str, Any]  # The arguments that all CTC operations take.


class FramesPlan(ColumnPlan):
    """The base of the CTC plans. It finds the logits and their vocabulary, and reads batches."""

    needs_width = True

    def __init__(self, options: FrameOptions, context: Context, labels: str | None = None) -> None:
        self._frame_options = options
        taken = [labels] if labels else LABELS.usual_names
        self.logits = pick_layout(context.schema, options.logits, LOGITS, options, taken)
        if self.logits.step_depth < 2 and not self.logits.has_unknown_type:
            raise DataError(
                f"column {self.logits.name!r} holds flat lists",
                "give the classes with `width=` or `shape=`, or, if a row is one frame, gather the "
                "frames with `Pack(by=)`, naming the id and the transcript",
            )
        self.model = stored_model(self.logits.field)
        self.classes = ClassMeanings(options, context.side_inputs, self.model)
        replace = context.side_inputs.get("replace")
        self.replacements = replace.load(read_replacements) if replace else None
        for option in ("delimiter", "units", "replace", "unknown"):
            if getattr(options, option) is not None:
                self.require_vocabulary(f"`{option}=`")

    def require_vocabulary(self, needed_by: str) -> None:
        if not self.classes.are_known:
            raise UsageError("there is no vocabulary", f"{needed_by} needs the model's `vocab=`")

    def _read(self, batch: pa.RecordBatch) -> Column:
        column = self.logits.read_without_nulls(batch, least_depth=2)
        column = without_filler(column)
        # A real frame of probabilities is never all zeros, so closing frames of zeros are padding.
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

    def spoken_text(self, text: str | list[str]) -> str:
        """Joins a list of sentences into one text, and applies the `replace` file to it."""
        whole = text if isinstance(text, str) else " ".join(text)
        return self.replacements.applied(whole)[0] if self.replacements else whole
