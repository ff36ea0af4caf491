"""Opens an input by what it holds, whatever its name says."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

import pyarrow as pa

from seqtool.errors import DataError, SeqtoolError
from seqtool.formats.arrow import open_arrow_file, open_arrow_stream
from seqtool.formats.base import OpenTable
from seqtool.formats.files import STANDARD_STREAM, Source, open_file
from seqtool.formats.jsonl import open_jsonl
from seqtool.formats.parquet.footer import ENCRYPTED_MAGIC, MAGIC
from seqtool.formats.parquet.reader import open_parquet
from seqtool.formats.remote import parse_uri


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Names the file in whatever goes wrong while it is read."""
    try:
        yield
    except SeqtoolError as error:
        raise type(error)(f"{source.name}: {error}") from None
    except MemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise SeqtoolError(f"{source.name}: {os.strerror(error.errno)}") from None
        cause = str(error).strip().partition("\n")[0]
        unsupported = isinstance(error, pa.ArrowNotImplementedError)
        if unsupported or (isinstance(error, OSError) and parse_uri(source.path)):
            raise SeqtoolError(f"cannot read {source.name}: {cause}") from None
        raise DataError(f"{source.name} is damaged or cut short: {cause}") from None


def _seekable(source: Source, start: bytes, rest: BinaryIO) -> pa.NativeFile:
    if source.is_file:
        return open_file(source.path)
    # The footer comes last, so a pipe is first copied to a file that has no name.
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the table)
    spool.write(start)
    shutil.copyfileobj(rest, spool)
    spool.seek(0)
    return pa.PythonFile(spool, "r")


def _stream(source: Source) -> BinaryIO:
    if source.path == STANDARD_STREAM:
        return open(0, "rb", closefd=False)
    return open_file(source.path) if parse_uri(source.path) else open(source.path, "rb")


def open_table(source: Source) -> OpenTable:
    with reading(source), ExitStack() as cleanup:
        stream = cleanup.enter_context(_stream(source))
        start = stream.read(6)
        if not start:
            hint = "" if source.is_file else "; did the command before this one fail?"
            raise DataError(f"it is empty{hint}")
        if start.startswith(ENCRYPTED_MAGIC):
            raise DataError("it is encrypted Parquet; decrypt it with the program that wrote it")
        if start.startswith(MAGIC):
            table = open_parquet(_seekable(source, start, stream))
        elif start == b"ARROW1":
            table = open_arrow_file(_seekable(source, start, stream))
        elif start.startswith(b"\xff\xff\xff\xff"):
            table = open_arrow_stream(start, stream)
            cleanup.pop_all()
        elif start.startswith(b"PK\x03\x04"):
            from seqtool.formats.npz import open_npz

            table = open_npz(_seekable(source, start, stream), source.dense_layout)
        else:
            table = open_jsonl(start, stream)
        if twice := [name for name, count in Counter(table.schema.names).items() if count > 1]:
            raise DataError(f"two columns are named {twice[0]!r}; rename one")
        return table
