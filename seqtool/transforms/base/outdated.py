"""Finds the results that describe a table's old transcripts or times, once those are replaced."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa

from seqtool.arrow.buffers import is_number, is_string
from seqtool.arrow.lists import is_list, leaf_type
from seqtool.errors import UsageError, quoted_list
from seqtool.formats.audio.columns import audio_column, part_columns
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.layouts.columns import LABELS, companions_of, has_model_output, usual_texts
from seqtool.layouts.metadata import MODEL_KEY, TEXT_KEY, get_metadata
from seqtool.transforms.base.input import Input, InputView, SourceBatch

# These are known by name, since JSON Lines keeps no metadata.
_NUMBERS = (
    *("path_score", "path_gap", "worst_gap", "loss", "loss_per_frame", "loss_per_label", "gap"),
    *("grad", "wer", "cer", "hits", "substitutions", "deletions", "insertions"),
)
_TEXTS = ("cues", "diff")
# The member by which each list of `ctc-align` differs from others of its name.
_MEMBERS = {"spans": "label", "words": "gap", "sentences": "gap", "unscripted": "heard"}


def unusual_transcripts(schema: pa.Schema) -> str | None:
    """The column that was aligned, if it is not the one with the most usual name."""
    names = (get_metadata(field, TEXT_KEY) for field in schema)
    return next((name for name in names if name in schema.names), None)


def transcript_column(schema: pa.Schema) -> str | None:
    return unusual_transcripts(schema) or next(iter(usual_texts(schema)), None)


def class_id_columns(schema: pa.Schema) -> list[str]:
    """The columns of transcripts as class ids, which the CTC commands prefer to any text, with
    their lengths and offsets. Without logits, `labels` may be a user's own annotation."""
    usual = [x for x in schema if x.name in LABELS.usual_names and has_model_output(schema)]
    return [
        name
        for field in usual
        if is_list(field.type)
        for name in (field.name, *companions_of(schema, field.name))
        if name.startswith(field.name.removesuffix("s"))  # The logits may share the others.
    ]


def is_computed_duration(field: pa.Field) -> bool:
    return field.name == "duration" and get_metadata(field, TEXT_KEY) is not None


def depends_on_transcript(field: pa.Field) -> bool:
    leaf = leaf_type(field.type)
    if get_metadata(field, TEXT_KEY) is not None:
        return not is_computed_duration(field)
    if field.name in _MEMBERS:
        return pa.types.is_null(leaf) or _MEMBERS[field.name] in getattr(leaf, "names", ())
    if field.name in _TEXTS:
        return is_string(leaf)
    return field.name in _NUMBERS and is_number(leaf)


def outdated_by(schema: pa.Schema, replaced: Collection[str]) -> list[str]:
    """The other columns that are wrong once the columns `replaced` have new values."""
    is_new_text = not {transcript_column(schema), *usual_texts(schema)}.isdisjoint(replaced)
    audio, class_ids = audio_column(schema), class_id_columns(schema)
    class_ids = class_ids if is_new_text and set(class_ids).isdisjoint(replaced) else []
    is_other_audio = audio and not set(part_columns(schema, audio)).isdisjoint(replaced)

    def is_outdated(field: pa.Field) -> bool:
        if is_computed_duration(field):
            return bool(is_other_audio)
        if is_other_audio and (depends_on_transcript(field) or get_metadata(field, MODEL_KEY)):
            return bool(field.name != "cues")
        if (source := get_metadata(field, TEXT_KEY)) in schema.names:
            return source in replaced
        is_usual_new = not set(usual_texts(schema)).isdisjoint(replaced)
        return field.name in class_ids or (is_usual_new and depends_on_transcript(field))

    return [field.name for field in schema if field.name not in replaced and is_outdated(field)]


def outdated_notice(names: Collection[str]) -> str:
    return (
        f"leaving out {quoted_list(list(names), len(names))}, which described the old text or audio"
    )


def refuse_loss_in_place(lost: Sequence[str]) -> None:
    if lost:
        raise UsageError(
            f"in place, {quoted_list(lost)} would be lost, as results for the old text",
            f"write another file, or give `drop={','.join(lost)!r}`",
        )


class WithoutColumns(InputView):
    def __init__(self, table: Input, names: Collection[str]) -> None:
        super().__init__(table)
        self.schema = carry_metadata(table.schema, [x for x in table.schema if x.name not in names])

    def read_batches(self, columns: list[str], growth: float = 1) -> Iterator[SourceBatch]:
        return self.table.read_batches(columns, growth)
