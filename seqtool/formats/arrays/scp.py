"""Reads Kaldi's script files, in which each line has a key and the place of its array."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from seqtool.arrays import Array
from seqtool.errors import DataError, SeqtoolError
from seqtool.formats.arrays.ark import array_at
from seqtool.formats.arrays.npy import list_npy
from seqtool.formats.arrays.stored import Read, StoredArray
from seqtool.storage.location import Location

_LINE = re.compile(r"(\S+)\s+(.+?)(?::([0-9]{1,18}))?(?:\[([^\[\]]*)\])?")
_RANGE = re.compile(r"\s*(?:([0-9]{1,10}):([0-9]{1,10})|:)\s*")
_MOST_LINE_CHARACTERS = 1 << 14
# Times are rounded to frames, so Kaldi lets a range end up to this many rows too late.
_ROWS_OF_GRACE = 3


class Line(NamedTuple):
    number: int
    key: str
    path: str  # As written in the script file.
    offset: int
    ranges: str | None


def lines_of(file: pa.NativeFile) -> Iterator[Line]:
    stream = io.TextIOWrapper(file.get_stream(0, file.size()), "utf-8-sig", "surrogateescape")
    for number, text in enumerate(iter(partial(stream.readline, _MOST_LINE_CHARACTERS), ""), 1):
        if not text.strip():
            continue
        match = _LINE.fullmatch(text.strip())
        if not match or "\0" in text or len(text) == _MOST_LINE_CHARACTERS:
            raise DataError(f"line {number} is not a key and a place, such as `utt1 feats.ark:12`")
        key, path, offset, ranges = match.groups()
        if path.startswith("|") or path.endswith("|"):
            raise DataError(
                f"line {number} is a command, which is never run",
                "write its arrays to an .ark, as Kaldi's copy-feats does, and give that",
            )
        yield Line(number, key, path, int(offset or 0), ranges)


def find_archive(line: Line, script: str) -> str:
    """Find the file that a line points to. Kaldi resolves a relative path from the current folder.
    Since that is usually the script's folder or one above it, those are tried too."""
    folder = os.path.dirname(os.path.abspath(script))
    places = [os.path.abspath(line.path), os.path.join(folder, line.path)]
    found = {os.path.realpath(place) for place in places if os.path.isfile(place)}
    if len(found) > 1:
        raise DataError(
            f"line {line.number} could mean {places[0]} or {places[1]}",
            "write the whole path, or give the .ark itself",
        )
    while not found and folder != (folder := os.path.dirname(folder)):
        if os.path.isfile(place := os.path.join(folder, line.path)):
            found = {place}
    if not found:
        raise DataError(
            f"line {line.number} points to {line.path}, and there is no such file",
            "fix the path, or give the .ark itself",
        )
    return found.pop()


def _read_part(read: Read, slices: tuple[slice, ...], file: pa.NativeFile) -> Array:
    return read(file)[slices].copy()


def _apply_ranges(array: StoredArray, ranges: str) -> StoredArray:
    """Slice an array by ranges such as `0:9` or `:,0:12`: the first and last row, then column."""
    matches = list(map(_RANGE.fullmatch, ranges.split(",")))
    bad_range = DataError(f"the range [{ranges}] does not fit the shape {array.shape}")
    if len(matches) > len(array.shape):
        raise bad_range
    slices, shape = [], list(array.shape)
    for axis, match in enumerate(matches):
        if not match:
            raise bad_range
        size = shape[axis]
        first, last = (int(match[1]), int(match[2])) if match[1] else (0, size - 1)
        if match[1] and not (first < size and first <= last < size + _ROWS_OF_GRACE * (axis == 0)):
            raise bad_range
        slices.append(slice(first, last + 1))
        shape[axis] = min(last + 1, size) - first
    return array._replace(shape=tuple(shape), read=partial(_read_part, array.read, tuple(slices)))


@contextmanager
def _naming_line(line: Line) -> Iterator[None]:
    try:
        yield
    except SeqtoolError as error:
        error.reason = f"line {line.number}, {line.path}: {error.reason}"
        raise


def list_scp(file: pa.NativeFile, archives: Mapping[str, Location]) -> Iterator[StoredArray]:
    """Yield each line's array. `archives` maps each path, as written, to where it was found."""
    for written, lines in groupby(lines_of(file), lambda line: line.path):
        if written not in archives:
            raise DataError("it changed during the run", "run again")
        with archives[written].open() as target:
            for line in lines:
                with _naming_line(line):
                    if written.lower().endswith(".npy") and not line.offset:
                        array = list_npy(target)[0]
                    else:
                        array = array_at(line.key, target, line.offset)[0]
                    array = array if line.ranges is None else _apply_ranges(array, line.ranges)
                yield array._replace(key=line.key, location=archives[written])
