"""Opens whatever has no other format's magic."""

import re
from functools import partial

import pyarrow as pa

from seqtool.arrow.buffers import from_texts
from seqtool.errors import DataError
from seqtool.formats import format_of
from seqtool.formats.base import CsvOptions, InputFile, OpenTable, whole_table
from seqtool.formats.text.foreign import refuse_foreign
from seqtool.formats.text.json_lines import JsonParser
from seqtool.formats.text.passes import open_parsed
from seqtool.formats.text.stream import Text, blocks

_SUFFIX = re.compile(r"\.(\w+?)(\.(gz|gzip|zst|zstd))?$")
_OBJECT = re.compile(rb"""\s*(\{\s*["'}]|\{\s*$|$)""")
# Not [noise], with which a transcript may start.
_ARRAY = re.compile(rb'\s*\[\s*([{\["\]]|-?[\d.]+\s*[,\]]|$)')
_STARTS_WITH_ID = re.compile(rb"\s*(?=\S*\d)[^\s,;|]+(\s|$)")
_AS_RECORDS = "save it with to_json(orient='records')"


def _is_a_frame(schema: pa.Schema) -> bool:
    """Whether its one row is all of a data frame: by columns, by index, split, or with a schema."""
    if set(schema.names) in ({"columns", "index", "data"}, {"columns", "data"}, {"schema", "data"}):
        return True
    keys = {tuple(type_.names) if pa.types.is_struct(type_) else () for type_ in schema.types}
    return len(keys) == 1 and all(keys) and (len(schema) > 1 or "".join(*keys).isdigit())


def _open_lines(text: Text, column: str) -> OpenTable:
    """Kaldi's form: an id and its text in each line. It is read whole."""
    lines = b"".join(text.chunks()).decode().replace("\r", "\n").split("\n")
    pairs = [[*words, ""] for line in lines if (words := line.strip().split(None, 1))]
    texts = {name: from_texts(pair[i] for pair in pairs) for i, name in enumerate(("id", column))}
    return whole_table("tsv", pa.table(texts))


def open_text(file: InputFile) -> OpenTable:
    text = Text(file)
    if text.codec and (inner := format_of(text.start).name) != "jsonl":
        raise DataError(f"it is {inner} compressed with {text.codec}", "decompress it first")
    refuse_foreign(text.start)
    if not text.start:
        raise DataError("it is empty")
    match = _SUFFIX.search(file.name.lower())
    suffix = match[1] if match else ""
    is_replaced = file.options.get("in_place", False)
    if _ARRAY.match(text.start):
        from seqtool.formats.text.json_array import items

        return open_parsed("json", JsonParser(partial(items, text), is_replaced), file.options)
    if re.match(rb"\s*\{\s*?\n", text.start):
        raise DataError(
            "it is a JSON object that spans lines, not a table",
            f"give one object a line, or one array of objects; from pandas, {_AS_RECORDS}",
        )
    if _OBJECT.match(text.start) or suffix in ("jsonl", "ndjson", "json"):
        parser = JsonParser(lambda: blocks(text.chunks()), is_replaced)
        table = open_parsed("jsonl", parser, file.options)
        if table.rows == 1 and suffix not in ("jsonl", "ndjson") and _is_a_frame(table.schema):
            raise DataError("it is a table in one JSON object, as pandas writes it", _AS_RECORDS)
        return table
    column, given = file.options.get("lines_as"), file.options.get("csv", CsvOptions())
    is_a_table = is_replaced or suffix in ("csv", "tsv") or given.describes_a_table
    if column and not is_a_table and _STARTS_WITH_ID.match(text.start):
        return _open_lines(text, column)
    from seqtool.formats.text.delimited import open_delimited  # Its imports are slow.

    return open_delimited(text, file, suffix)
