"""Reads a join's side table, once, at the start of the run."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from seqtool.errors import DataError, UsageError, quoted_list
from seqtool.formats.csv.header import NoHeaderError
from seqtool.formats.options import ReadOptions
from seqtool.layouts.columns import KEY_NAMES, TEXT_NAMES, find_column, usual_key
from seqtool.run.join import detection, subtitles
from seqtool.run.join.input_ids import InputIds
from seqtool.run.join.keys import key_texts, stem
from seqtool.run.join.matching import Matcher
from seqtool.run.join.side_table import Part, SideTable, store_parts
from seqtool.run.join.transcripts import (
    TEXT_FIELD,
    Transcripts,
    is_transcript_name,
    kaldi_kind,
    may_be_named_as_id,
    read_keyed_lines,
)
from seqtool.run.side_tables import open_side, refuse_second_reader
from seqtool.sources.discovery import find_sources
from seqtool.sources.folders import is_hidden
from seqtool.sources.source import Source
from seqtool.storage import locate
from seqtool.storage.local import TemporaryCopy
from seqtool.storage.location import Folder, Location
from seqtool.transforms.base.transform import Transform

_ADD_HEADER = "add a first line that names its columns, such as id and text"
_KALDI_COLUMNS = {
    "wav.scp": pa.field("audio", pa.string()),
    "utt2spk": pa.field("speaker", pa.string()),
    "utt2lang": pa.field("language", pa.string()),
    "spk2gender": pa.field("gender", pa.string()),
    "utt2dur": pa.field("duration", pa.float64()),
    "reco2dur": pa.field("duration", pa.float64()),
}


def _side_table(
    name: str,
    fields: Sequence[pa.Field],
    parts: Iterable[Part],
    is_by_file_name: bool = False,
    notices: Sequence[str] = (),
) -> SideTable:
    starts, places = [0], []

    def tracked_parts() -> Iterator[Part]:
        for part in parts:
            starts.append(starts[-1] + len(part.keys))
            places.append(part.place)
            yield part

    def place(row: int) -> str:
        index = bisect_right(starts, row) - 1
        return places[index](row - starts[index])

    side = SideTable(
        name, *store_parts(fields, tracked_parts()), is_by_file_name, notices=tuple(notices)
    )
    if repeat := side.load(Matcher).first_repeat():
        key, first, second = repeat
        reason = f"the key {key!r} has two rows: {place(first)} and {place(second)}"
        raise DataError(reason, "keep one of them", name)
    return side


def _kaldi_table(file: Source, kind: str) -> SideTable:
    """Reads a Kaldi file such as utt2spk. Only its name shows that it holds no transcripts."""
    if kind in ("segments", ".stm"):
        raise DataError(
            "its lines have recordings and times, and not just an id and a transcript",
            "save it as CSV, under a header such as id,recording,start,end",
            file.name,
        )
    field = _KALDI_COLUMNS.get(kind, pa.field(kind, pa.string()))

    def typed(part: Part) -> Part:
        try:
            return part._replace(columns=[part.columns[0].cast(field.type)])
        except pa.ArrowInvalid as error:
            raise DataError(f"a {field.name} is no number: {error}", source=file.name) from None

    return _side_table(file.name, [field], map(typed, read_keyed_lines(file)))


def _key_column(schema: pa.Schema, on: str | None) -> str:
    if on is not None:
        return str(find_column(schema, on, "on").name)
    if key := usual_key(schema):
        return key
    raise UsageError(
        f"none of its columns ({quoted_list(schema.names)}) is named {', '.join(KEY_NAMES)}",
        f"name the key with `on=`, or, if it has no header, {_ADD_HEADER}",
    )


def _copy_to_file(pipe: Source) -> Source:
    """Copies a pipe to a file, since its start has to be seen before a reader is chosen."""
    with pipe.location.open_stream() as stream:
        [copy] = find_sources([TemporaryCopy.of(pipe.name, stream)])
    if not copy.size:
        raise DataError("it is empty", "did its command fail?", pipe.name)
    return copy._replace(relative=pipe.relative)


class SideReader:
    """Reads what `join=` or `update=` names. It makes a pass over the input's `ids` only when they
    decide how to read a text file. For an update, `updated_texts` are the input's text columns."""

    def __init__(
        self,
        transform: Transform,
        on: str | None,
        ids: InputIds,
        updated_texts: Sequence[str] | None = None,
    ) -> None:
        self._on, self._ids, self._csv = on, ids, transform.csv_options()
        self._is_update = updated_texts is not None
        scored = transform.scored_column_names
        self._reads_unused = bool(scored) or self._is_update
        keys, texts = (
            {each for name in names for each in (name, name.upper(), name.title())}
            for names in ([on, *KEY_NAMES * self._is_update] if on else KEY_NAMES, TEXT_NAMES)
        )
        # A silent clip has an empty transcript, which is not a missing one.
        self._options = ReadOptions(
            csv=self._csv,
            text_columns={*keys, *texts, *scored, *(updated_texts or ())},
            never_null_columns=texts,
        )
        self.locations: list[Location] = []  # What an output must not replace, or be put into.

    def read(self, join: Any) -> SideTable:
        refuse_second_reader(join, self._ids.sources)
        if not isinstance(join, str | os.PathLike):
            name = "the update" if self._is_update else "the joined table"
            return self._table(name, [Source.in_memory(name, join)])
        location = locate(join)
        if isinstance(folder := location.look(), Folder):
            return self._folder(location, list(folder.names(is_hidden)))
        self.locations = [location]
        if kind := kaldi_kind(location.name):
            return _kaldi_table(Source(location, location.name, 0), kind)
        [file] = find_sources([location])
        return self._file(file.name, file if file.is_file else _copy_to_file(file))

    def _stems(self) -> set[str]:
        batches = self._ids.batches(self._on)
        return {stem(id_) for ids, _ in batches for id_ in ids.unique().to_pylist() if id_}

    def _folder(self, location: Location, names: list[str]) -> SideTable:
        if files := detection.transcripts_among(location, names):
            texts = Transcripts(
                files, self._stems(), is_folder=True, reads_unused=self._reads_unused
            )
            if texts.named or texts.listings or not detection.has_parquet(names):
                self.locations = [file.location for file in files]
                return _side_table(location.name, [TEXT_FIELD], texts.parts(), True)
        if not detection.has_parquet(names):
            files = subtitles.files_among(location, names)
            self.locations = [file.location for file in files]
            if found := subtitles.read_subtitles(files):
                return _side_table(location.name, found[0], found[1:], True)
        self.locations = [location]
        return self._table(location.name, find_sources([location]))

    def _file(self, name: str, file: Source) -> SideTable:
        if self._csv.describes_a_table and not is_transcript_name(file.relative):
            return self._table(name, [file])
        if found := subtitles.read_subtitles([file]):
            return _side_table(name, found[0], found[1:], True)
        stems = self._stems() if may_be_named_as_id(file.relative) else set()
        if stem(file.relative) not in stems and detection.is_table(file, self._on):
            return self._table(name, [file])
        if not may_be_named_as_id(file.relative):
            return _side_table(name, [TEXT_FIELD], read_keyed_lines(file))
        texts = Transcripts([file], stems, is_folder=False, reads_unused=self._reads_unused)
        return _side_table(name, [TEXT_FIELD], texts.parts(), True)

    def _table(self, name: str, sources: Sequence[Source]) -> SideTable:
        self.locations += [part.location for source in sources for part in source.parts]
        with ExitStack() as stack:
            try:
                table = stack.enter_context(open_side(name, sources, self._options))
            except NoHeaderError as error:
                error.remedy = f"{_ADD_HEADER}, or give `csv_header=none` and `on=column_1`"
                raise
            # A report's review.tsv calls its key `id`, whichever column the input has it in.
            has_own_key = self._is_update and self._on not in table.schema.names
            key = _key_column(table.schema, None if has_own_key else self._on)
            fields = [field for field in table.schema if field.name != key]
            parts = (
                Part(
                    key_texts(source_batch.batch, key),
                    source_batch.batch.drop_columns(key).columns,
                    source_batch._replace(batch=None).place,
                )
                for source_batch in table.read_batches(table.schema.names)
            )
            return _side_table(name, fields, parts, notices=table.tally.summary_lines())
