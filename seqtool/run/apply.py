"""Applies a transform and returns the result as a table in memory."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from seqtool.errors import UsageError, check_count, errors_from
from seqtool.parallel import Workers, usable_cores
from seqtool.run.inputs import Inputs, count_unread_files
from seqtool.run.planning import Planner
from seqtool.run.preparing import prepare
from seqtool.run.side_tables import files_used
from seqtool.sources.discovery import find_sources
from seqtool.sources.source import Source, name_of_all, refuse_changed
from seqtool.storage import locate
from seqtool.transforms.base.tally import Tally, merged
from seqtool.transforms.base.transform import Transform

_log = logging.getLogger("seqtool")


def _sources_of(table: Any, transform: Transform) -> list[Source]:
    if hasattr(table, "__arrow_c_stream__"):
        return [Source.in_memory("the table", table)]
    paths = table if isinstance(table, list | tuple) else [table]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError(
            f"a {type(table).__name__} is no table",
            "give a path, a list of paths, or anything with an Arrow stream: of a Polars LazyFrame "
            'its collect(), and of a Hugging Face Dataset its with_format("arrow")[:]',
        )
    return find_sources(list(map(locate, paths)), transform.read_options().wants_audio)


def collect(
    transform: Transform,
    sources: Sequence[Source],
    threads: int | None,
    allows_unread_files: bool = False,
) -> tuple[pa.Table, Tally]:
    """Runs the transform, and returns its table and its tally.

    With `allows_unread_files`, as for `inspect`, a file that is skipped in a folder is no error.
    """
    threads = threads or usable_cores()
    unread = count_unread_files(
        sources, files_used(transform), transform.scope.needs_all_rows and not allows_unread_files
    )
    sources, side_inputs, *_ = prepare(transform, sources, transform.side_inputs(), threads)
    with closing(Workers(threads, may_wait=True)) as workers, errors_from(name_of_all(sources)):
        table = Inputs(sources, workers, transform.read_options())
        planner = Planner(transform, table, side_inputs)
        planner.run_only_first_pass()
        plan = planner.plan
        parts = list(plan.run(planner.table))
    refuse_changed(sources)
    tally = merged(unread, (tally for _, tally in parts))
    tally.merge(planner.closing_tally())
    for line in (*planner.notices, *transform.summary_figures(tally), *tally.summary_lines()):
        _log.info("%s", line)
    return pa.Table.from_batches([batch for batch, _ in parts if len(batch)], plan.schema), tally


def apply(transform: Transform, table: Any, *, threads: int | None = None) -> pa.Table:
    """Returns what the transform's command would write, as a pyarrow Table.

    `table` is a path or a list of paths, or anything that gives an Arrow stream: a table of
    pyarrow, Polars or pandas, or a DuckDB relation. What the command would print on standard error
    goes to the logger "seqtool", as INFO.

    >>> import seqtool
    >>> seqtool.apply(seqtool.Enumerate(2), pa.table({"tokens": [[1, 2]]})).to_pylist()
    [{'tokens': [1, 2], 'windows': [[1, 2], [2, 0]]}]
    """
    if not isinstance(transform, Transform):
        raise UsageError(f"{transform!r} is no transform", "give one such as seqtool.Cat()")
    check_count("threads", threads)
    return collect(transform, _sources_of(table, transform), threads)[0]
