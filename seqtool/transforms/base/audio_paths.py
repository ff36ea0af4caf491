"""Makes the audio paths of a table absolute, so that they name the same files from any folder."""

import os
from collections.abc import Callable, Iterator
from functools import cache, partial

import pyarrow as pa

from seqtool.storage import locate
from seqtool.storage.remote import parse_uri
from seqtool.transforms.base.input import Input, InputView, SourceBatch
from seqtool.transforms.base.plan import Batches, Context, Plan

_CLIPS = "clips"  # Common Voice keeps its recordings there, beside its tables.


def find_audio(path: str, table: str) -> str:
    """A relative path is looked for beside the file `table`, in the clips/ folder there, and in the
    working folder. A path that leads to no local file is returned as it is."""
    if uri := parse_uri(path):
        return locate(path).name if uri.scheme == "file://" else path
    if os.path.isabs(path):
        return path
    beside = os.path.dirname(table)
    for folder in [beside, os.path.join(beside, _CLIPS), ""] if os.path.isfile(table) else [""]:
        if os.path.isfile(found := os.path.join(folder, path)):
            # Only the file system knows where `..` leads from a folder that is a link.
            return os.path.realpath(found) if "../" in found else os.path.abspath(found)
    return path


def with_paths(
    source_batch: SourceBatch, name: str, change: Callable[[str], str | None]
) -> SourceBatch:
    """Changes the paths in the audio column `name`. A record that holds its file stays as it is."""
    batch = source_batch.batch
    if (index := batch.schema.get_field_index(name)) < 0:
        return source_batch
    field, values = batch.schema.field(index), batch[name].to_pylist()
    for row, value in enumerate(values):
        if isinstance(value, str):
            values[row] = change(value)
        elif value and value["path"] and not value["bytes"]:
            value["path"] = change(value["path"])
    return source_batch._replace(batch=batch.set_column(index, field, pa.array(values, field.type)))


def with_found_audio(source_batch: SourceBatch, name: str, context: Context) -> SourceBatch:
    """Looks for each file of the column `name` beside the table that the column came from."""
    table = context.joined_from.get(name) or source_batch.source
    return with_paths(source_batch, name, cache(partial(find_audio, table=table)))


class WithAudioPaths(InputView):
    def __init__(self, table: Input, name: str, context: Context) -> None:
        super().__init__(table)
        self._name, self._context = name, context

    def read_batches(self, columns: list[str], growth: float = 1) -> Iterator[SourceBatch]:
        for source_batch in self.table.read_batches(columns, growth):
            yield with_found_audio(source_batch, self._name, self._context)


class FindingAudio(Plan):
    """Gives a plan absolute paths. A condition on the input still sees them as they were stored."""

    def __init__(self, plan: Plan, name: str, context: Context) -> None:
        self._plan, self._name, self._context = plan, name, context
        self.schema, self.notices = plan.schema, plan.notices
        self.results, self.layouts = plan.results, plan.layouts

    def run(self, table: Input) -> Batches:
        return self._plan.run(WithAudioPaths(table, self._name, self._context))
