"""Turns whatever goes wrong while a file is read into an error that names the file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from seqtool.errors import DamagedError, DataError, SeqtoolError, first_line
from seqtool.sources.source import Source
from seqtool.storage.compression import DECOMPRESSION_ERRORS


@contextmanager
def reading(source: Source) -> Iterator[None]:
    try:
        yield
    except SeqtoolError as error:
        error.source = error.source or source.name
        raise
    except MemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeError, *DECOMPRESSION_ERRORS) as error:
        if isinstance(error, OSError) and error.errno:
            raise SeqtoolError(os.strerror(error.errno), source=source.name) from None
        cause = first_line(str(error))
        if isinstance(error, pa.ArrowNotImplementedError):
            remedy = (
                "convert such columns, for example 128-bit integers, in the program that wrote it"
            )
            raise DataError(
                f"it uses something that Arrow cannot read: {cause}", remedy, source.name
            ) from None
        if isinstance(error, OSError) and source.location.is_remote:
            raise SeqtoolError(f"it cannot be read: {cause}", source=source.name) from None
        raise DamagedError(f"damaged or cut short: {cause}", source=source.name) from None
