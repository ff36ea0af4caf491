"""Which input columns are carried through."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from seqtool.errors import UsageError
from seqtool.layouts.columns import companions_of, find_column, sequence_columns
from seqtool.run.plan import Carry


def carried_columns(
    schema: pa.Schema,
    carry: Carry,
    described: Mapping[str, Sequence[str]],
    results: Mapping[str, Sequence[str]],
    applied: bool = False,
) -> list[str]:
    """In output order. `described` gives the companions of the columns that the command reads, and
    `results` those of the columns that it writes. Companions that are `applied` may be dropped."""
    for option, names in (("--keep", carry.keep or ()), ("--drop", carry.drop)):
        for name in names:
            find_column(schema, name, option)
    asked = schema.names if carry.keep is None else carry.keep
    kept = [name for name in asked if name not in carry.drop and name not in carry.in_path]

    claimed = {name for names in described.values() for name in names}
    sequences = set(sequence_columns(schema))
    needs = {}
    for name in kept:
        if name in described:
            needs[name] = [c for c in described[name] if not (applied and c in carry.drop)]
        elif name in sequences:
            found = companions_of(schema, name)
            # A name without a prefix, such as `offsets`, belongs to the column that was read by it.
            needs[name] = [c for c in found if c not in claimed or c.startswith(name)]
    for owner, companions in (needs | dict(results)).items():
        for name in companions:
            if name in carry.drop:
                raise UsageError(
                    f"{name!r} describes {owner!r}, so it cannot be dropped without it"
                )
            kept.append(name)
    return list(dict.fromkeys(kept))
