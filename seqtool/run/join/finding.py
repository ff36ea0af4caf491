"""What a path given to `join` holds: text files, or a table."""

import os
import re

from seqtool.errors import DataError
from seqtool.formats import FORMATS
from seqtool.formats.files import Source
from seqtool.formats.folders import is_hidden, names_under
from seqtool.formats.remote import files_at, parse_uri
from seqtool.run.join.keys import KEY_NAMES
from seqtool.run.join.transcripts import ABOUT_THE_FOLDER, is_transcript_name, opened_text

# It holds a zero, and does not start with the two stray bytes that mark UTF-16.
_BINARY = re.compile(r"(?!\ufffd{2}[^\ufffd])[^\0]*\0")
_JSON = re.compile(r"\s*(\[\s*)?\{")
_PARTED_BY_BARS = re.compile(r"\s*[^\s|]+\|")
_ID_AND_TEXT = re.compile(r'(?=\S*\d)\S+\t(?!".*"$)[^\t]*')  # No header, and no quoted cell.
_START_CHARACTERS = 1 << 16


def files_in(path: str) -> list[str] | None:
    """Their names under that folder, or None if it is no folder."""
    if not (uri := parse_uri(path)):
        return list(names_under(path, is_hidden)) if os.path.isdir(path) else None
    names = sorted(name for name, _ in files_at(uri) or () if name)
    return [name for name in names if not any(map(is_hidden, name.split("/")))] or None


def transcripts_among(folder: str, names: list[str]) -> list[Source]:
    """A README or the like does not make it a folder of transcripts."""
    texts = list(filter(is_transcript_name, names))
    if all(map(ABOUT_THE_FOLDER.search, texts)):
        return []
    uri = parse_uri(folder)
    return [Source(uri.child(n).whole if uri else os.path.join(folder, n), n, 0) for n in texts]


def has_parquet(names: list[str]) -> bool:
    return any(name.lower().endswith(FORMATS["parquet"].extensions) for name in names)


def _is_header(line: str, on: str | None) -> bool:
    """Not an id such as utt1, with a transcript that happens to be `key`."""
    names = [name.strip("\"'").lower() for name in re.split(r"[\t,;|]", line)]
    keys = {*KEY_NAMES, (on or "id").lower()}
    is_id = names[0] not in keys and any(map(str.isdigit, names[0]))
    return len(names) > 1 and not is_id and not keys.isdisjoint(names)


def is_table(file: Source, on: str | None) -> bool:
    """Or else each line is a key and its text."""
    with opened_text(file, "replace") as text:
        start = text.read(_START_CHARACTERS).strip()
    # A title may stand above the header.
    lines = list(filter(None, start.split("\n")))
    if _BINARY.match(start) or _JSON.match(start) or any(_is_header(x, on) for x in lines[:3]):
        return True
    if _PARTED_BY_BARS.match(start):
        # As in LJSpeech's metadata.csv. Which field is the text differs among such files.
        raise DataError(
            "its fields are parted by |, and it has no header",
            "add a first line that names the columns, such as id|text|normalized, or give "
            "`csv_header=none` and `on=column_1`",
            file.name,
        )
    name = re.sub(r"\.(gz|gzip|zst|zstd)$", "", file.relative.lower())
    if name.endswith(".tsv") and all(map(_ID_AND_TEXT.fullmatch, lines[:-1] or lines)):
        return False
    return any(name.endswith(each.extensions) for each in FORMATS.values())
