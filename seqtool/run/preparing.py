"""Reads a transform's side inputs once, in the process that starts the run."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from seqtool.run.flat_values import read_flat_values
from seqtool.run.side_tables import read_side_tables
from seqtool.sources.source import Source
from seqtool.storage import locate
from seqtool.storage.location import Location
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.transform import Transform

if TYPE_CHECKING:
    from seqtool.run.join.start import Join


class Prepared(NamedTuple):
    sources: list[Source]  # These replace the given sources, since a join may have read a pipe.
    side_inputs: Mapping[str, SideInput]
    join: "Join | None" = None
    locations: Sequence[Location] = ()  # The files that `join` and `update` have read.


def prepare(
    transform: Transform,
    sources: Sequence[Source],
    files: Mapping[str, SideInput],
    threads: int,
    is_sharded: bool = False,
) -> Prepared:
    """Adds side tables, `values`, `join` and `update` to the transform's own `files`."""
    side_inputs = {**files, **read_side_tables(transform, sources)}
    if transform.values is not None:
        side_inputs["values"] = read_flat_values(locate(transform.values))
    if transform.join is None and transform.update is None:
        return Prepared(list(sources), side_inputs)
    from seqtool.run.join.input_ids import InputIds  # The imports of joins are slow.

    ids, join = InputIds(transform, sources, threads, is_sharded), None
    locations: list[Location] = []
    if transform.update is not None:
        from seqtool.run.join.update import read_update

        side_inputs["update"], locations = read_update(transform, ids)
    if transform.join is not None:
        from seqtool.run.join.start import Join

        join = Join(transform, ids)
        side_inputs["join"], locations = join.side, [*locations, *join.locations]
    return Prepared(ids.sources, side_inputs, join, locations)
