"""How a quantized column is stored (docs/stored-formats.md), and reading it as floats."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrow.lists import leaf_type
from seqtool.arrow.nest import NestedLists
from seqtool.errors import DataError
from seqtool.layouts.companions import Refuse
from seqtool.layouts.metadata import get_metadata
from seqtool.ops.quantize import SCALE_AXES, TYPES, dequantize
from seqtool.ragged import Ragged

FORMAT_VERSION = 1


class Scheme(NamedTuple):
    """The options with which a column was quantized, as its metadata records them."""

    type: str
    per: str
    round: str
    original: str  # The name of the NumPy type that the values had before.

    def own_metadata(self, scale_column: str) -> dict[str, str]:
        scheme = json.dumps({"version": FORMAT_VERSION, **self._asdict()})
        return {"quantized": scheme, "scale": scale_column}


def stored_scheme(schema: pa.Schema, column: str) -> Scheme | None:
    field = schema.field(column)
    leaf = leaf_type(field.type)
    text = get_metadata(field, "quantized")
    if text is None:
        if pa.types.is_integer(leaf) and f"{column}_scale" in schema.names:
            raise DataError(
                f"column {column!r} looks quantized, but has lost the metadata that says how "
                f"{column + '_scale'!r} applies",
                "use the Parquet file, Arrow file or pyarrow table as seqtool made it. "
                "If they are plain integers, first leave the other out with "
                f"`Cat(drop={column + '_scale'!r})`",
            )
        return None
    try:
        entry = json.loads(text)
        if entry["version"] != FORMAT_VERSION:
            raise DataError(f"it is in format {entry['version']}", "install a newer seqtool")
        scheme = Scheme(*(entry[key] for key in Scheme._fields))
        if scheme.per not in SCALE_AXES or leaf != pa.from_numpy_dtype(TYPES[scheme.type]):
            raise DataError("its type or scheme is not what the metadata says")
        np.dtype(scheme.original)
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"the quantized column {column!r} cannot be read: {error}") from None
    return scheme


def by_scale(
    nest: NestedLists,
    scales: NestedLists,
    scheme: Scheme,
    depth: int,
    on: Mapping[str, Any],
    refuse: Refuse,
) -> NestedLists:
    """Dequantizes the sequences, which are the lists of that depth."""
    per_sequence, per_channel = SCALE_AXES[scheme.per]
    if len(scales.levels) != (depth if per_sequence else 0) + per_channel:
        raise DataError("the scales do not fit the column's layout", "leave out the layout options")
    flat = Ragged.unchecked(nest.values, nest.bounds(depth, len(nest.levels)))
    rows = nest.rows_of(depth, np.arange(len(flat)))
    # Which scale, or list of scales, each sequence takes.
    own = np.arange(len(flat)) if per_sequence else rows
    if per_sequence and depth:
        odd = np.flatnonzero(scales.levels[0].lengths != nest.levels[0].lengths)
        refuse(odd, lambda _: "it does not have one scale for each sequence")
    unfit = np.flatnonzero(~((scales.values > 0) & np.isfinite(scales.values)))
    refuse(
        np.unique(scales.rows_of(len(scales.levels), unfit)), lambda _: "a scale is not positive"
    )

    filled = flat.lengths > 0
    width, starts = 1, own
    if per_channel:
        lists = scales.levels[-1]
        widths, starts = lists.lengths[own], lists.offsets[own]
        framed = len(nest.levels) > depth + 1
        width = (nest.first_width() or 1) if framed else 1
        frames = np.flatnonzero(nest.levels[-1].lengths != width) if framed else own[:0]
        odd = np.union1d(
            rows[filled & (widths != width)], nest.rows_of(len(nest.levels) - 1, frames)
        )
        refuse(odd if filled.any() else odd[:0], lambda _: "its frames and scales differ in width")
    matrix = np.ones((len(flat), width))
    matrix[filled] = scales.values[starts[filled, None] + np.arange(width)]
    q = Ragged.unchecked(flat.values.reshape(-1, width), flat.offsets // width)
    dtype = scheme.original if np.dtype(scheme.original).kind == "f" else "float64"
    return nest._replace(
        values=dequantize(q, matrix, "sequence-channel", dtype, **on).values.ravel()
    )
