"""What seqtool records in Arrow metadata (docs/formats.md). No other module spells these keys."""

from collections.abc import Mapping
from typing import TypeAlias

import pyarrow as pa

# A field's notes, by their keys without the prefix. For a companion, an empty note means "none".
Metadata: TypeAlias = Mapping[str, str]

_PREFIX = "seqtool."
# The notes that name a companion, in the order in which those apply.
COMPANION_KINDS = ("shape", "lengths", "offsets", "sequence_lengths", "scale")
# Either of these says where the sequences of a row end.
BOUNDARY_KINDS = ("offsets", "sequence_lengths")
MODEL_KEY = "model"
ERROR_FIELD = pa.field("error", pa.string(), metadata={f"{_PREFIX}errors": "1"})
# Of a field: a Parquet type that Arrow lacks. Unlike a note, it stays when the others go.
ANNOTATION_KEY = b"seqtool:annotation"
# Of a schema: what a shard's output was made from. It is never carried over.
ORIGIN_KEY = f"{_PREFIX}origin".encode()
# Of a Parquet footer: what a shard adds to the figures of a run's summary.
TOTALS_KEY = f"{_PREFIX}totals".encode()


def all_metadata(field: pa.Field) -> dict[str, str]:
    prefix = _PREFIX.encode()
    own = [(key, text) for key, text in (field.metadata or {}).items() if key.startswith(prefix)]
    return {key.removeprefix(prefix).decode(): text.decode() for key, text in own}


def get_metadata(field: pa.Field, key: str) -> str | None:
    return all_metadata(field).get(key)


def only_model_metadata(field: pa.Field) -> dict[str, str]:
    """The one note that holds however the frames are grouped, if the field has it."""
    return {key: text for key, text in all_metadata(field).items() if key == MODEL_KEY}


def replace_metadata(field: pa.Field, own_metadata: Metadata) -> pa.Field:
    """Other programs' metadata stays."""
    others = {k: v for k, v in (field.metadata or {}).items() if not k.startswith(_PREFIX.encode())}
    return field.with_metadata(others | {_PREFIX + key: text for key, text in own_metadata.items()})


def set_metadata(field: pa.Field, key: str, text: str | None) -> pa.Field:
    """None takes the note away."""
    own_metadata = {other: old for other, old in all_metadata(field).items() if other != key}
    return replace_metadata(field, own_metadata if text is None else own_metadata | {key: text})
