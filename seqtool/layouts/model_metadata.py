"""The metadata that says which model made a column of logits (docs/stored-formats.md)."""

import json
import math
from typing import NamedTuple

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.layouts.metadata import MODEL_KEY, get_metadata

FORMAT_VERSION = 1


class ModelMetadata(NamedTuple):
    tokens: tuple[str, ...]  # One for each class. A class that stands for nothing has "".
    blank: int
    delimiter: int | None
    frame_ms: float | None
    tokenizer: str | None = None  # The text of a tokenizer.json, where the tokens are subwords.
    offset_ms: float | None = None  # When the first frame starts, if not with the recording.

    def own_metadata(self) -> dict[str, str]:
        entry = {"version": FORMAT_VERSION, **self._asdict()}
        if not self.offset_ms:  # So that the column can be read together with older ones.
            del entry["offset_ms"]
        return {MODEL_KEY: json.dumps(entry, ensure_ascii=False)}


def _is_valid(model: ModelMetadata) -> bool:
    classes = [model.blank] if model.delimiter is None else [model.blank, model.delimiter]
    return (
        all(isinstance(token, str) for token in model.tokens)
        and all(type(each) is int and 0 <= each < len(model.tokens) for each in classes)
        and (model.frame_ms is None or 0 < model.frame_ms < math.inf)
        and 0 <= (model.offset_ms or 0) < math.inf
        and isinstance(model.tokenizer, str | None)
    )


def stored_model(field: pa.Field) -> ModelMetadata | None:
    if not (text := get_metadata(field, MODEL_KEY)):
        return None
    subject = f"the model's metadata on column {field.name!r}"
    try:
        entry = json.loads(text)
        version = entry["version"]
        if version == FORMAT_VERSION:
            model = ModelMetadata(
                tuple(entry["tokens"]), *map(entry.get, ModelMetadata._fields[1:])
            )
            if _is_valid(model):
                return model
    except (ValueError, KeyError, TypeError, RecursionError):
        version = FORMAT_VERSION
    if version != FORMAT_VERSION:
        raise DataError(f"{subject} is in format {version}", "install a newer seqtool")
    raise DataError(f"{subject} is damaged", "run `Infer()` again")
