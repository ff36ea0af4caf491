"""NIST CTM: `recording channel start duration word confidence`, a line for each word."""

import pyarrow as pa

from seqtool.errors import DataError, printable
from seqtool.tables.writers.base import Writer


class CtmWriter(Writer):
    """The first column names the recording. Without `words`, each label's span is a line."""

    def encode(self, table: pa.Table) -> bytes:
        column, token = (
            ("words", "word") if "words" in table.column_names[1:] else ("spans", "label")
        )
        lines = []
        for recording, entries in zip(table[0].to_pylist(), table[column].to_pylist(), strict=True):
            name = str(recording)
            if recording is None or name.split() != [name] or name.startswith(";;"):
                raise DataError(
                    f"column {table.column_names[0]!r}: {recording!r} cannot name a recording in "
                    "CTM, which takes one word; give another --id"
                )
            lines += [
                f"{printable(name)} 1 {each['start_s']:.3f} {each['end_s'] - each['start_s']:.3f} "
                f"{printable(str(each[token]))} {each['score']:.4f}\n"
                for each in entries or ()
            ]
        return "".join(lines).encode()
