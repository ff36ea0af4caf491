"""What a command hands to the batch loop."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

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
    format: str | None = None
    compact: bool = False
    input_format: str | None = None
    is_one_of_several: bool = False  # Shards.
    finding: Any = None  # What a first pass has learnt, once a plan has asked for one.


class Plan:
    """A command that is fitted to one schema."""

    schema: pa.Schema  # Of the output.
    notes: Sequence[str] = ()  # What was guessed, for standard error.
    own_format: str | None = None  # One that only this command can write.
    needs_survey = False  # Whether a first pass over the whole input must come before `run`.

    def survey(self, inputs: Inputs, workers: Workers) -> Iterator[Any]:
        """What the first pass finds, in parts that `merged` combines."""
        raise NotImplementedError

    def merged(self, survey: Any, later: Any) -> Any:
        raise NotImplementedError

    def findings(self, surveys: list[Any]) -> list[Any]:
        """From the surveys of all shards, what each is to be planned again with."""
        return [reduce(self.merged, surveys)] * len(surveys)

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        raise NotImplementedError

    def figures(self, tally: Tally) -> list[str]:
        """The command's own part of the summary."""
        return []


# A command with its options. It can be pickled, so that another process can run the same one.
Planner: TypeAlias = Callable[[pa.Schema, Carry], Plan]
