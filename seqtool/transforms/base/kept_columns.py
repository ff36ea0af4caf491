"""Decides which input columns are carried through to the output."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from seqtool.errors import UsageError
from seqtool.formats.audio.columns import part_columns
from seqtool.layouts.columns import (
    NUMBERS,
    companions_of,
    find_column,
    named_companions,
    sequence_columns,
)
from seqtool.layouts.metadata import BOUNDARY_KINDS
from seqtool.transforms.base.plan import Context
from seqtool.transforms.base.transform import Transform


def kept_columns(
    transform: Transform,
    context: Context,
    companions: Mapping[str, Sequence[str]] = {},
    also_keep: Iterable[str] = (),
) -> list[str]:
    """The input columns to carry through, in output order, with their companions. `companions` has
    those of the columns that the transform reads. Those of other columns are looked up."""
    schema = context.schema
    for option, names in (("keep", transform.keep or ()), ("drop", transform.drop)):
        for name in names:
            find_column(schema, name, option)
    asked = schema.names if transform.keep is None else [*transform.keep, *also_keep]
    left_out = {*transform.drop, *context.output.columns_in_path}
    kept = [name for name in asked if name not in left_out]

    claimed = {name for names in companions.values() for name in names}
    sequences = set(sequence_columns(schema))
    for name in list(kept):
        if name in companions:
            kept += undroppable(transform, name, companions[name])
        elif name in sequences:
            # A name without a prefix, such as `offsets`, belongs to the column that was read by it.
            own = [c for c in companions_of(schema, name) if c not in claimed or c.startswith(name)]
            kept += undroppable(transform, name, own)
            kept += [c for c in _possible_companions(schema, name, own) if c not in transform.drop]
        elif transform.keep is not None:
            kept += [each for each in part_columns(schema, name) if each not in left_out]
    return list(dict.fromkeys([*kept, *context.also_keep]))


def _possible_companions(schema: pa.Schema, name: str, own: list[str]) -> list[str]:
    """The companions that a later command might read `name` with, though they may describe only
    another column. There are none if `name` has `own` companions."""
    kinds = () if own else ("lengths", *BOUNDARY_KINDS)
    found = [each for kind in kinds for each in named_companions(schema, name, kind, NUMBERS)]
    return [each for each in found if schema.get_field_index(each) >= 0]


def undroppable(transform: Transform, owner: str, companions: Sequence[str]) -> Sequence[str]:
    """Returns `companions`, after checking that the user has dropped none of them."""
    for name in companions:
        if name in transform.drop:
            raise UsageError(f"{name!r} describes {owner!r}, so it cannot be dropped without it")
    return companions
