"""Hive partitions: the columns that key=value folders stand for."""

import re
from typing import TypeAlias
from urllib.parse import unquote

import pyarrow as pa

Partition: TypeAlias = tuple[pa.Field, str | int | None]
_NULL = "__HIVE_DEFAULT_PARTITION__"


def _texts(path: str) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in path.split("/")[:-1] if "=" in part)
    return {unquote(key): None if text == _NULL else unquote(text) for key, text in pairs}


def partitions_of(paths: list[str]) -> list[tuple[Partition, ...]]:
    """Each path's partitions. A key is an integer only if that changes no value: `007` is text."""
    found = list(map(_texts, paths))
    textual = {
        key
        for texts in found
        for key, text in texts.items()
        if text is not None and not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text)
    }

    def typed(key: str, text: str | None) -> Partition:
        if key in textual:
            return pa.field(key, pa.string()), text
        return pa.field(key, pa.int64()), None if text is None else int(text)

    return [tuple(typed(*pair) for pair in texts.items()) for texts in found]
