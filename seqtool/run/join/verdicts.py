"""Checks the verdicts of a report's review, which a person may have edited or written by hand."""

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrow import buffers
from seqtool.errors import DataError
from seqtool.layouts.columns import has_model_output

_VERDICTS = ["ok", "fixed", "drop"]


def with_checked_verdicts(
    columns: dict[str, pa.Array], keys: pa.Array, updated: pa.Schema, source: str
) -> dict[str, pa.Array]:
    """Undoes a spreadsheet's capitals. Any verdict takes a row past the threshold, so it refuses an
    unknown one, and a fix that changes nothing in the `updated` table."""
    given = next((x for x in columns if x.strip().lower() == "verdict"), None)
    if given is None or columns[given].null_count == len(keys):
        return columns
    plain = columns[given]
    if buffers.is_string(plain.type):
        plain = pc.utf8_lower(pc.utf8_trim_whitespace(plain))
    words = plain.to_pylist()
    if unknown := [row for row, word in enumerate(words) if word not in (None, *_VERDICTS)]:
        if "verdict" in updated.names and not has_model_output(updated):
            return columns  # The table's own column, which is about something else.
        reason = f"{keys[unknown[0]].as_py()!r} has the verdict {words[unknown[0]]!r}"
        raise DataError(reason, "write ok, fixed or drop, or give the column another name", source)

    names = {"text", *(name.lower() for name in updated.names)}
    changes = [x for name, x in columns.items() if name != given and name.strip().lower() in names]
    for row, word in enumerate(words):
        if word == "fixed" and not any(column[row].is_valid for column in changes):
            reason = f"{keys[row].as_py()!r} has the verdict 'fixed', but no new value"
            raise DataError(reason, "put its text in a column 'text', or write ok", source)
    return dict(("verdict", plain) if x == given else (x, c) for x, c in columns.items())
