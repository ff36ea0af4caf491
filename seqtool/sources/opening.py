"""Opens an input in the format that its content shows, whatever its name is."""

import os
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import BinaryIO

from seqtool.errors import DamagedError, DataError, plural
from seqtool.formats import FORMATS, SIGNATURE_BYTES, format_of, is_audio
from seqtool.formats.base import InputFile, OpenTable
from seqtool.formats.kaldi_folder import open_kaldi_folder
from seqtool.formats.options import ReadOptions
from seqtool.sources.discovery import is_kaldi_folder, with_array_format
from seqtool.sources.read_errors import reading
from seqtool.sources.source import Source
from seqtool.storage.local import TemporaryCopy

_MAGICS = [magic for each in FORMATS.values() for magic in each.magics]


def _is_redirected_file(stream: BinaryIO) -> bool:
    return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)


def _open_file(source: Source, options: ReadOptions) -> OpenTable:
    with ExitStack() as cleanup:
        stream = cleanup.enter_context(source.location.open_stream())
        start = stream.read(max(map(len, _MAGICS)))
        if not start:
            raise DataError(
                "it is empty", "" if source.is_file else "did the command before this one fail?"
            )
        if any(magic.startswith(start) and magic != start for magic in _MAGICS):
            raise DamagedError(f"cut short: it has only {plural(len(start), 'byte')}")
        if format_of(start).is_text:
            # Take only the bytes that have arrived, since a pipe may send no more for a long time.
            start += stream.read1(SIGNATURE_BYTES)  # type: ignore[attr-defined]
        format_ = format_of(start)
        is_recording = options.wants_audio and is_audio(start)
        # A pipe is copied if its format cannot be read from start to end.
        if not source.is_file and (is_recording or not (format_.is_text or format_.is_stream)):
            source = source._replace(location=TemporaryCopy.of(source.name, stream, start))
        if is_recording:
            return open_table(source._replace(format="audio"), options)
        if (format_.lister or format_.name == "npz") and (
            source := with_array_format(source)
        ).format:
            return open_table(source, options)
        parts = {part.name: part.open for part in source.parts}
        is_pipe = isinstance(source.location, TemporaryCopy) or not (
            source.is_file or _is_redirected_file(stream)
        )
        file = InputFile(
            start, stream, source.open, options, source.relative, source.is_file, parts, is_pipe
        )
        if options.wants_audio and is_kaldi_folder(source):
            return open_kaldi_folder(file)
        table: OpenTable = format_.load(format_.reader)(file)
        if format_.is_stream:
            cleanup.pop_all()
        return table


def _open_together(sources: Sequence[Source], options: ReadOptions) -> OpenTable | None:
    """Opens files of arrays or audio as one table. Returns None for files that are tables."""
    if not sources[0].format:
        return None
    from seqtool.sources import array_files  # Its imports are slow.

    if sources[0].is_audio:
        return array_files.open_audio(sources)
    return array_files.open_arrays(sources, options.companions)


def open_table(source: Source, options: ReadOptions) -> OpenTable:
    with reading(source):
        table = (
            source.opened
            or _open_together([source], options)
            or _open_file(source._replace(format=""), options)
        )
        if twice := [name for name, count in Counter(table.schema.names).items() if count > 1]:
            raise DataError(f"two columns are named {twice[0]!r}", "rename one")
        return table


def open_tables(
    sources: Sequence[Source], options: ReadOptions
) -> Iterator[tuple[Source, OpenTable]]:
    """Yields each table with its first file. Consecutive files of arrays make one table, and so do
    consecutive audio files."""
    for _, group in groupby(sources, lambda source: (bool(source.format), source.is_audio)):
        files = list(group)
        if table := _open_together(files, options):
            yield files[0], table
        else:
            yield from ((source, open_table(source, options)) for source in files)
