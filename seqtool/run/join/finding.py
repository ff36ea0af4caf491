"""What a path given to `join` holds: text files, or a table."""

import os
import re

from seqtool.errors import DataError
from seqtool.formats import FORMATS
from seqtool.formats.files import Source
from seqtool.formats.folders import is_hidden, names_under
from seqtool.formats.remote import files_at, parse_uri
from seqtool.run.join.keys import KEY_NAMES
from seqtool.run.join.transcripts import is_transcript_name, opened_text

_ABOUT_THE_FOLDER = re.compile(r"(^|/)(readme|licen[cs]e|notice)[^/]*$", re.IGNORECASE)
# It holds a zero, and does not start with the two stray bytes that mark UTF-16.
_BINARY = re.compile(r"(?!\ufffd{2}[^\ufffd])[^\0]*\0")
_JSON = re.compile(r"\s*(\[\s*)?\{")
_PARTED_BY_BARS = re.compile(r"\s*[^\s|]+\|")
_START_CHARACTERS = 4096


def files_in(path: str) -> list[str] | None:
    """Their names under that folder, or None if it is no folder."""
    if not (uri := parse_uri(path)):
        return list(names_under(path, is_hidden)) if os.path.isdir(path) else None
    names = sorted(name for name, _ in files_at(uri) or () if name)
    return [name for name in names if not any(map(is_hidden, name.split("/")))] or None


def transcripts_among(folder: str, names: list[str]) -> list[Source]:
    """A README or the like does not make it a folder of transcripts."""
    texts = list(filter(is_transcript_name, names))
    if all(map(_ABOUT_THE_FOLDER.search, texts)):
        return []
    uri = parse_uri(folder)
    return [Source(uri.child(n).whole if uri else os.path.join(folder, n), n, 0) for n in texts]


def has_parquet(names: list[str]) -> bool:
    return any(name.lower().endswith(FORMATS["parquet"].extensions) for name in names)


def start_of(file: Source) -> str:
    with opened_text(file, "replace") as text:
        return text.read(_START_CHARACTERS)


def _has_header(start: str, on: str | None) -> bool:
    names = {
        name.strip("\"'").lower()
        for name in re.split(r"[\t,;|]", start.lstrip().partition("\n")[0])
    }
    return len(names) > 1 and not names.isdisjoint([on.lower()] if on else KEY_NAMES)


def refuse_bars(file: Source, on: str | None) -> None:
    """As LJSpeech's metadata.csv has them. Which field is the text differs among such files."""
    if (
        _PARTED_BY_BARS.match(start := start_of(file))
        and "\0" not in start
        and not _has_header(start, on)
    ):
        raise DataError(
            "its fields are parted by |, and it has no header",
            "add a first line that names them, such as id|text|normalized",
            file.name,
        )


def is_table(file: Source, on: str | None) -> bool:
    name = re.sub(r"\.(gz|gzip|zst|zstd)$", "", file.relative.lower())
    extensions = [extension for each in FORMATS.values() for extension in each.extensions]
    if name.endswith((*extensions, ".csv", ".json")):
        return True
    start = start_of(file)
    return bool(_BINARY.match(start) or _JSON.match(start)) or _has_header(start, on)
