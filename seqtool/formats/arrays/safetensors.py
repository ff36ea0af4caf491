"""A .safetensors file: a length, a JSON header of that length, and the values without gaps.

Its own library cannot give bfloat16 to NumPy, and reads only local files.
"""

import json
from typing import Any

import pyarrow as pa

from seqtool.errors import DataError, damaged
from seqtool.formats.arrays.stored import (
    BFLOAT16,
    Stored,
    check_within,
    contiguous_array,
    read_exactly,
)

_MOST_HEADER_BYTES = 100_000_000  # The format's own limit.
_TYPES = {
    "BOOL": "?",
    "BF16": BFLOAT16,
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
}


def _listed(header: dict[str, Any], start: int) -> tuple[list[Stored], int]:
    header.pop("__metadata__", None)
    arrays, end = [], start
    for key, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        if entry["dtype"] not in _TYPES:
            raise DataError(f"its array {key!r} holds {entry['dtype']}", "save it as float32")
        offset = end
        array, end = contiguous_array(key, _TYPES[entry["dtype"]], tuple(entry["shape"]), offset)
        if entry["data_offsets"] != [offset - start, end - start]:
            raise damaged(f"the place of its array {key!r} does not fit the shapes")
        arrays.append(array)
    # The file has them by type first, so its order means nothing.
    return sorted(arrays, key=lambda array: array.key or ""), end


def list_safetensors(file: pa.NativeFile) -> list[Stored]:
    length = int.from_bytes(read_exactly(file, 0, 8), "little")
    if length > _MOST_HEADER_BYTES:
        raise DataError(f"it is damaged, or is not safetensors: it claims a {length:,}-byte header")
    check_within(8 + length, file.size())
    try:
        arrays, end = _listed(json.loads(read_exactly(file, 8, length)), 8 + length)
    except DataError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise damaged(f"its header cannot be read ({error})") from None
    check_within(end, file.size())
    if end < file.size():
        raise damaged("it has more bytes than its arrays take")
    return arrays
