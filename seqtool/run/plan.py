"""What a command hands to the batch loop."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from seqtool.run.inputs import Inputs
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers


class Carry(NamedTuple):
    """The options that every command shares about its output's columns."""

    keep: tuple[str, ...] | None = None
    drop: tuple[str, ...] = ()
    null_bad_rows: bool = False
    in_place: bool = False
    in_path: tuple[str, ...] = ()  # Partition columns, where the output's path holds them.


class Plan:
    """A command that is fitted to one schema."""

    schema: pa.Schema  # Of the output.
    notes: Sequence[str] = ()  # What was guessed, for standard error.

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        raise NotImplementedError

    def figures(self, tally: Tally) -> list[str]:
        """The command's own part of the summary."""
        return []


# A command with its options. It can be pickled, so that another process can run the same one.
Planner: TypeAlias = Callable[[pa.Schema, Carry], Plan]
