"""Finds the file that an audio path in a table refers to."""

import os

from seqtool.storage import locate
from seqtool.storage.remote import parse_uri

_CLIPS = "clips"  # Common Voice keeps its recordings there, beside its tables.


def find_audio(path: str, table: str) -> str | None:
    """Returns a local path that this process can open, or None for a remote URL.

    A relative path is first looked for in the folder of the file `table`, and in its clips/
    subfolder. Otherwise it is taken as relative to the working folder.
    """
    if uri := parse_uri(path):
        return locate(path).name if uri.scheme == "file://" else None
    if os.path.isfile(table):
        for folder in ("", _CLIPS):
            if os.path.exists(beside := os.path.join(os.path.dirname(table), folder, path)):
                return beside
    return path
