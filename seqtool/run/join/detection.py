"""Determines whether a path given to `join` holds transcripts as text files, or a table."""

import re

from seqtool.errors import DataError
from seqtool.formats import FORMATS
from seqtool.layouts.columns import KEY_NAMES
from seqtool.run.join.transcripts import ABOUT_THE_FOLDER, is_transcript_name, opened_text
from seqtool.sources.source import Source
from seqtool.storage.compression import split_name
from seqtool.storage.location import Location

# Text that holds a zero byte, and does not start with the two stray bytes that mark UTF-16.
_BINARY = re.compile(r"(?!\ufffd{2}[^\ufffd])[^\0]*\0")
_JSON = re.compile(r"\s*(\[\s*)?\{")
_BAR_SEPARATED = re.compile(r"\s*[^\s|]+\|")
_ID_AND_TEXT = re.compile(r'(?=\S*\d)\S+\t(?!".*"$)[^\t]*')  # No header, and no quoted cell.
_START_CHARACTERS = 1 << 16


def transcripts_among(folder: Location, names: list[str]) -> list[Source]:
    """The folder's transcript files, or none if its only text files are a README or the like."""
    texts = list(filter(is_transcript_name, names))
    if all(map(ABOUT_THE_FOLDER.search, texts)):
        return []
    return [Source(folder.child(name), name, 0) for name in texts]


def has_parquet(names: list[str]) -> bool:
    return any(name.lower().endswith(FORMATS["parquet"].extensions) for name in names)


def _is_header(line: str, on: str | None) -> bool:
    """Whether a line names a key column. An id such as utt1 with the text `key` does not count."""
    names = [name.strip("\"'").lower() for name in re.split(r"[\t,;|]", line)]
    keys = {*KEY_NAMES, (on or "id").lower()}
    is_id = names[0] not in keys and any(map(str.isdigit, names[0]))
    return len(names) > 1 and not is_id and not keys.isdisjoint(names)


def is_table(file: Source, on: str | None) -> bool:
    """Whether the file is a table. If it is not, each of its lines is a key and its text."""
    with opened_text(file, "replace") as text:
        start = text.read(_START_CHARACTERS).strip()
    # A title may stand above the header.
    lines = list(filter(None, start.split("\n")))
    if _BINARY.match(start) or _JSON.match(start) or any(_is_header(x, on) for x in lines[:3]):
        return True
    if _BAR_SEPARATED.match(start):
        # As in LJSpeech's metadata.csv. Which field is the text differs among such files.
        raise DataError(
            "its fields are separated by |, and it has no header",
            "add a first line that names the columns, such as id|text|normalized, or give "
            "`csv_header=none` and `on=column_1`",
            file.name,
        )
    extension = split_name(file.relative)[1]
    if extension == ".tsv" and all(map(_ID_AND_TEXT.fullmatch, lines[:-1] or lines)):
        return False
    return any(extension in each.extensions for each in FORMATS.values())
