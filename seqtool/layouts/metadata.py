"""What seqtool records in Arrow metadata (docs/stored-formats.md). Its keys are built only here."""

from collections.abc import Mapping
from typing import TypeAlias

import pyarrow as pa

# A field's metadata, by key without the prefix. For a companion, an empty value means "none".
Metadata: TypeAlias = Mapping[str, str]

_PREFIX = "seqtool."
# The keys that name a companion, in the order in which the companions are applied.
COMPANION_KINDS = ("shape", "lengths", "offsets", "sequence_lengths", "scale")
# The kinds of companion that mark where the sequences of a row end.
BOUNDARY_KINDS = ("offsets", "sequence_lengths")
MODEL_KEY = "model"
AUDIO_KEY = "audio"  # Marks the column that `infer` read, and names those that placed its parts.
TEXT_KEY = "text"  # Marks a result, and names its transcripts if they are not the usual ones.
ERROR_FIELD = pa.field("error", pa.string(), metadata={f"{_PREFIX}errors": "1"})
# A field's key for a Parquet type that Arrow lacks. It lacks _PREFIX, so replace_metadata keeps it.
ANNOTATION_KEY = b"seqtool:annotation"
# A schema's key for what a shard's output was made from. It is never copied from an input.
ORIGIN_KEY = f"{_PREFIX}origin".encode()
# A Parquet footer's key for what a shard adds to the figures of a run's summary.
TOTALS_KEY = f"{_PREFIX}totals".encode()


def all_metadata(field: pa.Field) -> dict[str, str]:
    prefix = _PREFIX.encode()
    own = [(key, text) for key, text in (field.metadata or {}).items() if key.startswith(prefix)]
    return {key.removeprefix(prefix).decode(): text.decode() for key, text in own}


def get_metadata(field: pa.Field, key: str) -> str | None:
    return all_metadata(field).get(key)


def only_model_metadata(field: pa.Field) -> dict[str, str]:
    """The field's model metadata, if any. Only that stays valid when frames are regrouped."""
    return {key: text for key, text in all_metadata(field).items() if key == MODEL_KEY}


def replace_metadata(field: pa.Field, own_metadata: Metadata) -> pa.Field:
    """Replaces all of seqtool's metadata on the field, and keeps that of other programs."""
    others = {k: v for k, v in (field.metadata or {}).items() if not k.startswith(_PREFIX.encode())}
    return field.with_metadata(others | {_PREFIX + key: text for key, text in own_metadata.items()})


def set_metadata(field: pa.Field, key: str, text: str | None) -> pa.Field:
    """Sets one key of seqtool's metadata on the field. A `text` of None removes the key."""
    own_metadata = {other: old for other, old in all_metadata(field).items() if other != key}
    return replace_metadata(field, own_metadata if text is None else own_metadata | {key: text})
