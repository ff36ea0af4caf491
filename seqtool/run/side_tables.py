"""Reads the tables that a transform needs besides its input, once, at the start of the run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

from seqtool.errors import UsageError, errors_from
from seqtool.formats.options import ReadOptions
from seqtool.parallel import Workers
from seqtool.run.inputs import Inputs, count_unread_files
from seqtool.sources.discovery import find_sources
from seqtool.sources.source import Source, refuse_changed
from seqtool.storage import locate
from seqtool.storage.location import STANDARD_STREAM, Location
from seqtool.storage.side_inputs import SideInput
from seqtool.transforms.base.transform import OpenSideTable, Transform


def refuse_second_reader(given: Any, sources: Sequence[Source]) -> None:
    is_standard = isinstance(given, str) and given == STANDARD_STREAM
    if is_standard and any(source.location.is_standard_stream for source in sources):
        raise UsageError("standard input can be read only once")


@contextmanager
def open_side(name: str, sources: Sequence[Source], options: ReadOptions) -> Iterator[Inputs]:
    # On one thread, so that its batches, and with them its digest, are always the same.
    with closing(Workers(1)) as workers, errors_from(name):
        table = Inputs(sources, workers, options)
        table.tally.merge(count_unread_files(sources))
        yield table
    refuse_changed(sources)


def _sources_of(given: Any, name_in_memory: str) -> tuple[str, list[Source]]:
    """The name and the sources of an option whose value is a path or a table in memory."""
    if isinstance(given, str | os.PathLike):
        return locate(given).name, find_sources([locate(given)])
    return name_in_memory, [Source.in_memory(name_in_memory, given)]


def side_locations(transform: Transform) -> list[Location]:
    """The tables and files that the run opens for the transform. An output must not replace one."""
    given = [each for tables, _ in transform.side_tables().values() for each in tables]
    return [
        locate(each) for each in (*given, transform.values) if isinstance(each, str | os.PathLike)
    ]


def files_used(transform: Transform) -> Iterator[Location]:
    """Every path that an option may name. In an input folder, these are not reported as unread."""
    options = [each for each in vars(transform).values() if isinstance(each, str | os.PathLike)]
    yield from (*side_locations(transform), *map(locate, options))


def read_side_tables(transform: Transform, inputs: Sequence[Source]) -> dict[str, SideInput]:
    side_inputs, options = {}, ReadOptions(csv=transform.csv_options())
    for option, (tables, gather) in transform.side_tables().items():
        with ExitStack() as stack:
            sides, notices = [], []
            for given in tables:
                refuse_second_reader(given, inputs)
                name, sources = _sources_of(given, f"the table given as {option}")
                table = stack.enter_context(open_side(name, sources, options))
                sides.append(OpenSideTable(name, table.schema, table, table.value_counts))
                notices += table.tally.summary_lines()
            side = gather(sides)
            side_inputs[option] = replace(side, notices=(*notices, *side.notices))
    return side_inputs
