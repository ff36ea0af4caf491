"""Tables that a transform needs besides its input. Each is read once, where the run starts."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

from seqtool.errors import UsageError, naming
from seqtool.formats.base import Options
from seqtool.formats.files import (
    STANDARD_STREAM,
    Source,
    as_given,
    find_sources,
    refuse_changed,
)
from seqtool.formats.in_memory import open_in_memory
from seqtool.formats.side_inputs import SideInput
from seqtool.run.inputs import Inputs, passed_over
from seqtool.run.workers import Workers
from seqtool.transforms.base import OpenSide, Transform


def refuse_second_reader(given: Any, sources: Sequence[Source]) -> None:
    is_standard = isinstance(given, str) and given == STANDARD_STREAM
    if is_standard and any(source.path == STANDARD_STREAM for source in sources):
        raise UsageError("standard input can be read only once")


@contextmanager
def open_side(name: str, sources: Sequence[Source], options: Options) -> Iterator[Inputs]:
    # On one thread, so that its batches, and with them its digest, are always the same.
    with closing(Workers(1)) as workers, naming(name):
        table = Inputs(sources, workers, options)
        table.tally.merge(passed_over(sources))
        yield table
    refuse_changed(sources)


def _find(given: Any, option: str) -> tuple[str, list[Source]]:
    if isinstance(given, str | os.PathLike):
        path = as_given(os.fspath(given))
        return Source(path).name, find_sources([path])
    with naming(name := f"the table given as {option}"):
        return name, [Source(name, opened=open_in_memory(given))]


def side_paths(transform: Transform) -> list[str]:
    """What an output must not replace, or be put into."""
    given = [each for tables, _ in transform.side_tables().values() for each in tables]
    given.append(transform.values)
    return [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]


def files_used(transform: Transform) -> list[str]:
    """Those that may lie in an input's folder without being passed over."""
    given = [*side_paths(transform), *vars(transform).values()]
    return [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]


def read_side_tables(transform: Transform, inputs: Sequence[Source]) -> dict[str, SideInput]:
    side_inputs, options = {}, {"csv": transform.csv_options()}
    for option, (tables, gather) in transform.side_tables().items():
        with ExitStack() as stack:
            sides, notices = [], []
            for given in tables:
                refuse_second_reader(given, inputs)
                name, sources = _find(given, option)
                table = stack.enter_context(open_side(name, sources, options))
                sides.append(OpenSide(name, table.schema, table, table.value_counts))
                notices += table.tally.sentences()
            side = gather(sides)
            side_inputs[option] = replace(side, notices=(*notices, *side.notices))
    return side_inputs
