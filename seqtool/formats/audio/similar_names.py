"""Finds the columns that look as if they chose a part of a recording, such as `begin_ms`."""

import re
from collections.abc import Collection

import pyarrow as pa

from seqtool.arrow.buffers import is_number
from seqtool.arrow.lists import is_list

# The words that may come before and after the one that says what a column is.
_BEFORE = "(?:(?:audio|clip|seg|segment|t|time|utt|utterance) )*[tx]?"
_AFTER = "(?:time)?(?: (?:id|idx|in|index|m?s|m?secs?|samples?|seconds|time))*"
_ALWAYS = {"start": "start|begin|onset|offset", "end": "end|stop", "duration": "duration|dur"}
# As text, these are likelier to be languages, people or a video's publisher.
_AS_NUMBERS = {
    "start": "beg|from|[tx]min|t0",
    "end": "to|[tx]max|t1",
    "duration": "length|len",
    "channel": "channel|chan",
}


def _meanings(field: pa.Field) -> list[str]:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", field.name).strip().lower()
    if words == "timestamp" and is_list(field.type):  # As in the chunks of transformers' pipeline.
        return ["start", "end"]
    patterns = [*_ALWAYS.items(), *(_AS_NUMBERS.items() if is_number(field.type) else ())]
    return [x for x, core in patterns if re.fullmatch(f"{_BEFORE}({core}){_AFTER}", words)]


def similar_columns(
    schema: pa.Schema, parts: Collection[str], ignored: Collection[str]
) -> list[tuple[str, str]]:
    """Pairs each such column with the name that it may stand for, unless `parts` settle that."""
    others = (x for x in schema if x.name not in parts and x.name not in ignored)
    pairs = [(field.name, meaning) for field in others for meaning in _meanings(field)]
    has_start = not {"start", "offset"}.isdisjoint([*parts, *(meaning for _, meaning in pairs)])

    def is_open(name: str, meaning: str) -> bool:
        if meaning == "duration":  # Without a start, it is the length of the file.
            return has_start and {"end", "duration"}.isdisjoint(parts)
        # Beside any other start, such as `onset`, `offset` may be the end.
        return meaning not in parts and not ("offset" in parts and "offset" in name.lower())

    return [pair for pair in pairs if is_open(*pair)]
