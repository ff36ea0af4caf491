"""A transform on a table in memory."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from seqtool.errors import UsageError, check_count, naming
from seqtool.formats.files import Source, find_sources, name_of_all, refuse_changed
from seqtool.formats.in_memory import open_in_memory
from seqtool.kernels.pool import usable_cores
from seqtool.run.fitting import Fitting
from seqtool.run.flat_values import read_flat_values
from seqtool.run.inputs import Inputs, passed_over
from seqtool.run.side_tables import files_used, read_side_tables
from seqtool.run.workers import Workers
from seqtool.transforms.aggregate import Tally, merged
from seqtool.transforms.base import Context, Transform

_log = logging.getLogger("seqtool")


def _sources_of(table: Any, transform: Transform) -> list[Source]:
    if hasattr(table, "__arrow_c_stream__"):
        with naming("the table"):
            return [Source("the table", opened=open_in_memory(table))]
    paths = table if isinstance(table, list | tuple) else [table]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError(
            f"a {type(table).__name__} is no table",
            "give a path, a list of paths, or anything with an Arrow stream: of a Polars LazyFrame "
            'its collect(), and of a Hugging Face Dataset its with_format("arrow")[:]',
        )
    return find_sources([os.fspath(path) for path in paths], transform.format_options)


def collect(
    transform: Transform, sources: Sequence[Source], threads: int | None, only_looks: bool = False
) -> tuple[pa.Table, Tally]:
    """With `only_looks`, as for `inspect`, a folder's other files do not stop it."""
    side_inputs = {**transform.side_inputs(), **read_side_tables(transform, sources)}
    if transform.values is not None:
        side_inputs["values"] = read_flat_values(transform.values)
    threads = threads or usable_cores()
    unread = passed_over(
        sources, files_used(transform), transform.scope.is_whole and not only_looks
    )
    if transform.join is not None:
        from seqtool.run.join.start import Join  # Its imports are slow.

        join = Join(transform, sources, threads)
        sources, side_inputs = join.sources, {**side_inputs, "join": join.side}
    with closing(Workers(threads)) as workers, naming(name_of_all(sources)):
        table = Inputs(sources, workers, transform.format_options)
        context = Context(table.schema, table.format, side_inputs, threads=threads)
        fitting = Fitting(transform, table, context)
        fitting.survey_alone()
        plan = fitting.plan
        parts = list(plan.run(fitting.table))
    refuse_changed(sources)
    tally = merged(unread, (tally for _, tally in parts))
    tally.merge(fitting.closing_tally())
    for line in (*fitting.notices, *transform.figures(tally), *tally.sentences()):
        _log.info("%s", line)
    return pa.Table.from_batches([batch for batch, _ in parts if len(batch)], plan.schema), tally


def apply(transform: Transform, table: Any, *, threads: int | None = None) -> pa.Table:
    """What the transform's command would write, as a pyarrow Table.

    `table` is a path or a list of paths, or anything that gives an Arrow stream: a table of
    pyarrow, Polars or pandas, or a DuckDB relation. What the command would say on standard error
    goes to the logger "seqtool", as INFO.

    >>> import seqtool
    >>> seqtool.apply(seqtool.Enumerate(2), pa.table({"tokens": [[1, 2]]})).to_pylist()
    [{'tokens': [1, 2], 'windows': [[1, 2], [2, 0]]}]
    """
    if not isinstance(transform, Transform):
        raise UsageError(f"{transform!r} is no transform", "give one such as seqtool.Cat()")
    check_count("threads", threads)
    return collect(transform, _sources_of(table, transform), threads)[0]
