"""The table that a report is drawn from. It has one row."""

import pyarrow as pa

from seqtool.formats.timed.recordings import ENTRY_TYPES

LISTS = ("words", "sentences", "unscripted")
LARGEST_THRESHOLD = 1000
ROW = pa.struct(
    {
        "place": pa.string(),  # The input, and the row's number there.
        "gap": pa.float64(),
        **dict.fromkeys(("id", "audio", "text", "error"), pa.string()),
        "audio_bytes": pa.large_binary(),  # The file itself, if the table holds that.
        "audio_error": pa.string(),  # Why the row's times or channel make no sense.
        **dict.fromkeys(("offset", "duration"), pa.float64()),
        "channel": pa.int64(),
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
        # Entry k counts the rows whose gap is at least k.
        "rows_from_gap": pa.list_(pa.int64()),
        "gap_column": pa.string(),
        "id_column": pa.string(),  # Null if an update would find it by its name.
    }
)
