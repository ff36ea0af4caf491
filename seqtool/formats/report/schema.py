"""The table that a report is drawn from. It has one row."""

import pyarrow as pa

from seqtool.formats.timed.recordings import ENTRY_TYPES

LISTS = ("words", "sentences", "unscripted")
ROW = pa.struct(
    {
        "place": pa.string(),  # The input, and the row's number there.
        "gap": pa.float64(),
        **dict.fromkeys(("id", "audio", "text", "error"), pa.string()),
        "offset": pa.float64(),
        **{name: pa.large_list(ENTRY_TYPES[name]) for name in LISTS},
    }
)
REPORT_SCHEMA = pa.schema(
    {
        "histogram": pa.list_(
            pa.struct({"from": pa.float64(), "to": pa.float64(), "rows": pa.int64()})
        ),
        "worst": pa.list_(ROW),
        "unaligned": pa.int64(),
        "first_unaligned": pa.list_(ROW),
    }
)
