"""Finds the column that a transform works on, and the companion columns that describe it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import pyarrow as pa

from seqtool.arrow.buffers import is_number, is_string
from seqtool.arrow.lists import leaf_type, list_depth
from seqtool.errors import DataError, UsageError, quoted_list
from seqtool.layouts.metadata import COMPANION_KINDS, get_metadata

# The suffixes that find a column's companions by name. A scale is found only through metadata.
_LENGTH_SUFFIXES = ("_len", "_length", "_lengths", "__lengths")
_SUFFIXES = {
    "offsets": ("_offsets", "__offsets"),
    "lengths": _LENGTH_SUFFIXES,
    "sequence_lengths": _LENGTH_SUFFIXES,
    "shape": ("_shape",),
}
MASK = "attention_mask"
# A number with one of these names is a padded row's length. A list is its sequences' lengths.
_LENGTHS = (
    *("lengths", "input_lengths", "input_length", "seq_lengths", "row_lengths"),
    *("num_frames", "logit_lengths", "output_lengths"),
)
_LABEL_LENGTHS = ("label_lengths", "target_lengths", "label_length", "target_length")
_MAIN_COMPANIONS = {
    "offsets": ("offsets", "lod", "offset", "cu_seqlens", "row_splits", "indptr"),
    "lengths": (*_LENGTHS, MASK),
    "sequence_lengths": _LENGTHS,
}


class ColumnRole(NamedTuple):
    """What a transform needs a column for, which decides how the column is found."""

    noun: str
    option: str
    usual_names: tuple[str, ...]
    prefers_integers: bool = False
    only_preferred: bool = False
    companions: Mapping[str, tuple[str, ...]] = _MAIN_COMPANIONS  # Names that need no prefix.
    option_prefix: str = ""  # Starts the options that name its companions, as in `label_offsets`.
    takes_text: bool = False

    @property
    def is_labels(self) -> bool:
        return self is LABELS


_LOGIT_NAMES = ("logits", "log_probs", "emissions", "values")
TOKENS = ColumnRole(
    "integers", "column", ("tokens", "input_ids", "values"), True, only_preferred=True
)
TOKENS_OR_TEXT = TOKENS._replace(noun="integers or text", takes_text=True)
NUMBERS = ColumnRole("numbers", "column", _LOGIT_NAMES)
LOGITS = ColumnRole("logits", "logits", _LOGIT_NAMES)
LABELS = ColumnRole(
    "labels",
    "labels",
    ("labels", "targets"),
    prefers_integers=True,
    companions={
        "offsets": ("label_offsets", "target_offsets"),
        "lengths": _LABEL_LENGTHS,
        "sequence_lengths": _LABEL_LENGTHS,
    },
    option_prefix="label_",
)
_OTHER = ColumnRole("numbers", "column", (), companions={})
TEXT_NAMES = ("text", "sentence", "transcript")  # The usual names of a transcript column.
KEY_NAMES = ("id", "utt_id", "key", "audio_filepath", "path", "file_name")
USUAL_NAMES = ("input_ids", "tokens", *_LOGIT_NAMES)


def usual_key(schema: pa.Schema) -> str | None:
    """The column with a usual key name. Failing an exact match, a spreadsheet's `ID` will do."""
    folded = {name.strip().lower(): name for name in schema.names}
    found = [name for name in KEY_NAMES if name in schema.names]
    found += [folded[name] for name in KEY_NAMES if name in folded]
    return found[0] if found else None


def usual_texts(schema: pa.Schema) -> list[str]:
    """The columns that may hold transcripts, likeliest first. Case is ignored as a fallback."""
    exact = [name for name in TEXT_NAMES if name in schema.names]
    return exact or [name for each in TEXT_NAMES for name in schema.names if name.lower() == each]


def has_model_output(schema: pa.Schema) -> bool:
    """Whether the table has logits or their alignment, as far as names show."""
    return any(x in (*_LOGIT_NAMES, "path_gap", "worst_gap") for x in schema.names if x != "values")


def only_column_notice(name: str, option: str) -> str:
    return f"taking column {name!r} (the only one that fits; see `{option}=`)"


def side_role(column: str) -> ColumnRole:
    """The role of a column other than the main one."""
    return LABELS if column in LABELS.usual_names else _OTHER


class LongTableError(DataError):
    """The table has one step per row."""

    pack_with: Mapping[str, str] = {}  # The `Pack` options that would turn its rows into sequences.


def find_column(schema: pa.Schema, name: str, option: str = "") -> pa.Field:
    if schema.get_field_index(name) >= 0:
        return schema.field(name)
    folded = {other.casefold(): other for other in schema.names}
    from difflib import get_close_matches  # Slow to import.

    near = [folded[match] for match in get_close_matches(name.casefold(), folded)]
    hint = (
        f"did you mean {quoted_list(near)}?"
        if near
        else f"the columns are {quoted_list(schema.names)}"
    )
    raise UsageError(f"there is no column {name!r}", f"for `{option}=`, {hint}" if option else hint)


def _own_masks(column: str) -> list[str]:
    """The names that this column's mask may have. Tokenizers name a second text's columns alike:
    `neg_input_ids` has `neg_attention_mask`, and `labels_chosen` has `attention_mask_chosen`."""
    words = column.split("_")
    before = ["_".join([*words[:end], MASK]) for end in range(len(words), 0, -1)]
    return before + ["_".join([MASK, *words[start:]]) for start in range(1, len(words))]


def _suffixed_names(column: str, kind: str) -> list[str]:
    """The column's name with each suffix of that kind. Merlin's `x__values` has `x__offsets`."""
    stems = [column, column.removesuffix("_values").rstrip("_")]
    return list(dict.fromkeys(stem + end for stem in stems for end in _SUFFIXES.get(kind, ())))


def companion_names(column: str, kind: str, role: ColumnRole = _OTHER) -> list[str]:
    """Every name by which that kind of companion is found, except those from `_own_masks`."""
    return [*_suffixed_names(column, kind), *role.companions.get(kind, ())]


def own_companions(schema: pa.Schema, column: str, kind: str) -> list[str]:
    """The companions of that kind that are named after the column, such as `tokens_offsets`."""
    masks = _existing_columns(schema, _own_masks(column), column) if kind == "lengths" else []
    masks = [name for name in masks if list_depth(schema.field(name).type) == 1]
    return masks[:1] or _names_of_kind(
        schema, _existing_columns(schema, _suffixed_names(column, kind), column), kind
    )


def _existing_columns(schema: pa.Schema, names: Iterable[str], excluded: str) -> list[str]:
    # `schema.names` would build the whole list for every lookup.
    return [name for name in names if name != excluded and schema.get_field_index(name) >= 0]


def _names_of_kind(schema: pa.Schema, names: list[str], kind: str) -> list[str]:
    """The names whose column type suits `kind`. Some names have two meanings, depending on type."""

    def fits(name: str) -> bool:
        is_list = list_depth(schema.field(name).type) > 0
        if kind in ("lengths", "sequence_lengths"):
            return (is_list and name != MASK) == (kind == "sequence_lengths")
        return is_list or name != "offset"  # A single number is a position in a file.

    return list(filter(fits, names))


def named_companions(schema: pa.Schema, column: str, kind: str, role: ColumnRole) -> list[str]:
    """The companions of that kind that `column`'s metadata names, or else those found by name."""
    field = schema.field(column)
    if (recorded := get_metadata(field, kind)) is not None:
        return [recorded] if recorded else []
    general = _names_of_kind(
        schema, _existing_columns(schema, role.companions.get(kind, ()), column), kind
    )
    own = own_companions(schema, column, kind)
    if kind == "sequence_lengths" and (
        get_metadata(field, "offsets") or get_metadata(field, "lengths") in ("", *own, *general)
    ):
        return []  # The metadata has already decided the layout.
    # Unlike a length, the mask shows on which side the padding is.
    return [MASK] if MASK in general and (column == "input_ids" or not own) else own or general


def holds_text(type_: pa.DataType) -> bool:
    return list_depth(type_) > 0 and is_string(leaf_type(type_))


def holds_sequences(type_: pa.DataType) -> bool:
    leaf = leaf_type(type_)
    return list_depth(type_) > 0 and (is_number(leaf) or pa.types.is_null(leaf))


def describing_columns(schema: pa.Schema) -> set[str]:
    """The names of all columns that may be a companion of some other column."""
    lists = [field.name for field in schema if list_depth(field.type)]
    places = product(lists, COMPANION_KINDS, (NUMBERS, LABELS))
    return {name for place in places for name in named_companions(schema, *place)}


def sequence_columns(schema: pa.Schema) -> list[str]:
    """The columns that hold sequences of numbers and are not companions of another column."""
    describing = describing_columns(schema)
    return [f.name for f in schema if holds_sequences(f.type) and f.name not in describing]


def companions_of(
    schema: pa.Schema, column: str, is_main: bool = True, kinds: Sequence[str] = COMPANION_KINDS
) -> list[str]:
    """The possible companions of a column that is only copied to the output."""
    role = NUMBERS if is_main and side_role(column) is _OTHER else side_role(column)
    found = [name for kind in kinds for name in named_companions(schema, column, kind, role)]
    return [name for name in found if schema.get_field_index(name) >= 0]


def _is_preferred(field: pa.Field, role: ColumnRole) -> bool:
    leaf = pa.float32() if get_metadata(field, "quantized") else leaf_type(field.type)
    is_that_kind = pa.types.is_integer if role.prefers_integers else pa.types.is_floating
    return bool(is_that_kind(leaf) or pa.types.is_null(leaf))


def _long_table_error(schema: pa.Schema, steps: Sequence[str]) -> LongTableError:
    """The error for a table with one step per row. `steps` are columns known not to be ids."""
    subject = f"column {steps[0]!r}" if steps else "the table"
    error = LongTableError(
        f"{subject} has one step per row, so it must be packed into sequences first"
    )
    others = [field for field in schema if field.name not in steps]
    offsets = [
        f.name for f in others if f.name in _MAIN_COMPANIONS["offsets"] and is_number(f.type)
    ]
    if offsets:
        error.remedy, error.pack_with = (
            f"use `Pack(offsets={offsets[0]!r})`",
            {"offsets": offsets[0]},
        )
    elif others:
        # No id is guessed by name: `item_id` may be the steps, and `ts` may differ in every row.
        error.pack_with = {"by": "COL"}
        error.remedy = (
            "use `Pack(by=COL)`, where COL says which sequence a row belongs to (the candidates "
            f"are {quoted_list([field.name for field in others], 40)})"
        )
    else:
        error.remedy = "add a column that says which sequence a row belongs to"
    return error


def _checked_column(schema: pa.Schema, name: str, role: ColumnRole) -> str:
    field = find_column(schema, name, role.option)
    if is_number(field.type):
        if not (lists := sequence_columns(schema)):
            raise _long_table_error(schema, [name])
        raise DataError(
            f"column {name!r} holds one number per row",
            f"the columns of sequences are {quoted_list(lists)}. If a row is one step, gather the "
            "steps with `Pack(by=)`",
        )
    if role.takes_text and holds_text(field.type):
        return name
    fits = holds_sequences(field.type) or pa.types.is_null(field.type)
    if not fits or (role.only_preferred and not _is_preferred(field, role)):
        held = "quantized floats" if get_metadata(field, "quantized") else field.type
        raise DataError(f"column {name!r} holds {held}, not sequences of {role.noun}")
    return name


def _candidates(schema: pa.Schema, role: ColumnRole, taken: Collection[str | None]) -> list[str]:
    fitting = [column for column in sequence_columns(schema) if column not in taken]
    fitting += [f.name for f in schema if pa.types.is_null(f.type) and f.name in role.usual_names]
    preferred = [column for column in fitting if _is_preferred(schema.field(column), role)]
    if not role.only_preferred:
        usual = [column for column in fitting if column in role.usual_names]
        tokens = [column for column in fitting if column in TOKENS.usual_names]
        return usual or preferred or ([] if role.is_labels else tokens or fitting)
    # The user may mean a list of words instead of ids, even if the command cannot take words.
    texts = [field.name for field in schema if holds_text(field.type) and field.name not in taken]
    usual = [column for column in preferred if column in role.usual_names]
    return usual or [column for column in texts if column in role.usual_names] or preferred + texts


def pick_column(
    schema: pa.Schema, name: str | None, role: ColumnRole, taken: Collection[str | None] = ()
) -> str:
    """Checks and returns `name`, or else the column with a usual name, or the only one to fit."""
    candidates = _candidates(schema, role, taken) if name is None else [name]
    if len(candidates) == 1:
        return _checked_column(schema, candidates[0], role)
    if candidates:
        raise UsageError(
            "several columns fit", f"say which with `{role.option}=`: {quoted_list(candidates)}"
        )
    usual_fields = [field for field in schema if field.name in role.usual_names]
    if usual_fields and all(field.type == pa.string() for field in usual_fields):
        raise DataError(
            f"column {usual_fields[0].name!r} holds text, not sequences of {role.noun}",
            "save each as a plain list, such as [1, 2, 3], which tolist() gives",
        )
    numbers = [f.name for f in schema if is_number(f.type) and f.name not in taken]
    if numbers and not sequence_columns(schema):
        usual = [name for name in numbers if name in role.usual_names]
        raise _long_table_error(schema, numbers if len(numbers) == 1 else usual)
    found = ", ".join(f"{field.name!r} ({field.type})" for field in list(schema)[:8]) or "none"
    raise DataError(f"no column holds sequences of {role.noun}", f"the columns are {found}")
