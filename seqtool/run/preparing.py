"""Reads a transform's side inputs once, in the process that starts the run."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from seqtool.run.flat_values import read_flat_values
from seqtool.run.side_tables import read_side_tables
from seqtool.sources.source import Source
from seqtool.storage import locate
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.transform import Transform

if TYPE_CHECKING:
    from seqtool.run.join.start import Join


class Prepared(NamedTuple):
    sources: list[Source]  # These replace the given sources, since a join may have read a pipe.
    side_inputs: Mapping[str, SideInput]
    join: "Join | None"


def prepare(
    transform: Transform,
    sources: Sequence[Source],
    files: Mapping[str, SideInput],
    threads: int,
    is_sharded: bool = False,
) -> Prepared:
    """Adds side tables, `values` and `join` to `files`, the side inputs the transform has read."""
    side_inputs = {**files, **read_side_tables(transform, sources)}
    if transform.values is not None:
        side_inputs["values"] = read_flat_values(locate(transform.values))
    if transform.join is None:
        return Prepared(list(sources), side_inputs, None)
    from seqtool.run.join.start import Join  # Its imports are slow.

    join = Join(transform, sources, threads, is_sharded)
    return Prepared(join.sources, {**side_inputs, "join": join.side}, join)
