"""Opens an input by what it holds, whatever its name says."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby
from typing import Any, BinaryIO

import pyarrow as pa

from seqtool.errors import DamagedError, DataError, SeqtoolError, first_line, plural
from seqtool.formats import FORMATS, SIGNATURE_BYTES, format_of
from seqtool.formats.base import InputFile, OpenTable, Options
from seqtool.formats.files import STANDARD_STREAM, Source, identified, open_file
from seqtool.formats.remote import parse_uri
from seqtool.formats.temporary import temporary_file

_MAGICS = [magic for each in FORMATS.values() for magic in each.magics]


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Names the file in whatever goes wrong while it is read."""
    try:
        yield
    except SeqtoolError as error:
        error.source = error.source or source.name
        raise
    except MemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise SeqtoolError(os.strerror(error.errno), source=source.name) from None
        cause = first_line(str(error))
        unsupported = isinstance(error, pa.ArrowNotImplementedError)
        if unsupported or (isinstance(error, OSError) and parse_uri(source.path)):
            raise SeqtoolError(f"it cannot be read: {cause}", source=source.name) from None
        raise DamagedError(f"damaged or cut short: {cause}", source=source.name) from None


def _spooled(start: bytes, rest: BinaryIO) -> BinaryIO:
    """A pipe's bytes in a file without a name, for a format that is not read from start to end."""
    spool = temporary_file()
    spool.write(start)
    shutil.copyfileobj(rest, spool)
    spool.seek(0)
    return spool


def _seekable(source: Source, start: bytes, rest: BinaryIO) -> pa.NativeFile:
    if source.is_file:
        return open_file(source.path)
    return pa.PythonFile(source.spool or _spooled(start, rest), "r")


def _open_gathered(sources: Sequence[Source], options: Options) -> Any:
    format_ = FORMATS[sources[0].format]
    return format_.load(format_.reader)(sources, options)


def _stream(source: Source) -> BinaryIO:
    if source.path == STANDARD_STREAM:
        return open(0, "rb", closefd=False)
    return open_file(source.path) if parse_uri(source.path) else open(source.path, "rb")


def _is_redirected_file(stream: BinaryIO) -> bool:
    return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)


def _open_file(source: Source, options: Options) -> OpenTable:
    with ExitStack() as cleanup:
        stream = cleanup.enter_context(_stream(source))
        start = stream.read(max(map(len, _MAGICS)))
        if not start:
            raise DataError(
                "it is empty", "" if source.is_file else "did the command before this one fail?"
            )
        if any(magic.startswith(start) and magic != start for magic in _MAGICS):
            raise DamagedError(f"cut short: it has only {plural(len(start), 'byte')}")
        if format_of(start).is_text:
            # Only what has come, since a pipe may have no more for a long time.
            start += stream.read1(SIGNATURE_BYTES)  # type: ignore[attr-defined]
        format_ = format_of(start)
        if format_.lister or format_.name == "npz":
            spool = None if source.is_file else _spooled(start, stream)
            source = identified(source._replace(spool=spool))
            if source.format:
                return open_table(source, options)
        seekable = partial(_seekable, source, start, stream)
        parts = {part.name: part.open for part in source.parts}
        is_pipe = source.is_copy_of_pipe or not (source.is_file or _is_redirected_file(stream))
        file = InputFile(
            start, stream, seekable, options, source.relative, source.is_file, parts, is_pipe
        )
        table: OpenTable = format_.load(format_.reader)(file)
        if format_.is_stream:
            cleanup.pop_all()
        return table


def open_table(source: Source, options: Options) -> OpenTable:
    with reading(source):
        table: OpenTable = source.opened or (
            _open_gathered([source], options) if source.format else _open_file(source, options)
        )
        if twice := [name for name, count in Counter(table.schema.names).items() if count > 1]:
            raise DataError(f"two columns are named {twice[0]!r}", "rename one")
        return table


def open_tables(sources: Sequence[Source], options: Options) -> Iterator[tuple[Source, OpenTable]]:
    """Each with its first file. Files of arrays that follow each other are one table, and so are
    files of audio."""
    for (is_gathered, _), group in groupby(
        sources, lambda s: (bool(s.format), s.format == "audio")
    ):
        files = list(group)
        if is_gathered and (table := _open_gathered(files, options)):
            yield files[0], table
        else:
            yield from ((source, open_table(source, options)) for source in files)
