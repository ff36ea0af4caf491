"""Opens a file that is in no binary format, as JSON, CSV, TSV or Kaldi's text."""

import re
from functools import partial

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats import format_of
from seqtool.formats.base import InputFile, OpenTable, whole_table
from seqtool.formats.json.lines import JsonParser
from seqtool.formats.kaldi_text import parse_kaldi_text
from seqtool.formats.text.foreign import refuse_foreign
from seqtool.formats.text.stream import TextInput, blocks
from seqtool.formats.text.two_passes import open_parsed
from seqtool.storage.compression import split_name

_OBJECT = re.compile(rb"""\s*(\{\s*["'}]|\{\s*$|$)""")
# This must not match [noise], with which a transcript may start.
_ARRAY = re.compile(rb'\s*\[\s*([{\["\]]|-?[\d.]+\s*[,\]]|$)')
_STARTS_WITH_ID = re.compile(rb"\s*(?=\S*\d)[^\s,;|]+(\s|$)")
_AS_RECORDS = "save it with to_json(orient='records')"


def _is_data_frame(schema: pa.Schema) -> bool:
    """Whether a single JSON object is a whole pandas data frame, in one of its `orient` forms."""
    if set(schema.names) in ({"columns", "index", "data"}, {"columns", "data"}, {"schema", "data"}):
        return True
    keys = {tuple(type_.names) if pa.types.is_struct(type_) else () for type_ in schema.types}
    return len(keys) == 1 and all(keys) and (len(schema) > 1 or "".join(*keys).isdigit())


def _open_kaldi_text(text: TextInput, column: str) -> OpenTable:
    """Reads a whole file in Kaldi's form, where each line is an id and its text."""
    lines = b"".join(text.chunks()).decode().replace("\r", "\n").split("\n")
    ids, texts, _ = parse_kaldi_text(lines)
    return whole_table("tsv", pa.table({"id": ids, column: texts}))


def open_text(file: InputFile) -> OpenTable:
    text = TextInput(file)
    if text.codec and (inner := format_of(text.start).name) != "jsonl":
        raise DataError(f"it is {inner} compressed with {text.codec.name}", "decompress it first")
    refuse_foreign(text.start)
    if not text.start:
        raise DataError("it is empty")
    suffix = split_name(file.name)[1].lstrip(".")
    if _ARRAY.match(text.start):
        from seqtool.formats.json.array import items

        return open_parsed(
            "json", JsonParser(partial(items, text), file.options.in_place), file.options
        )
    if re.match(rb"\s*\{\s*?\n", text.start):
        raise DataError(
            "it is a JSON object that spans lines, not a table",
            f"give one object per line, or one array of objects; from pandas, {_AS_RECORDS}",
        )
    if _OBJECT.match(text.start) or suffix in ("jsonl", "ndjson", "json"):
        parser = JsonParser(lambda: blocks(text.chunks()), file.options.in_place)
        table = open_parsed("jsonl", parser, file.options)
        if table.rows == 1 and suffix not in ("jsonl", "ndjson") and _is_data_frame(table.schema):
            raise DataError("it is a table in one JSON object, as pandas writes it", _AS_RECORDS)
        return table
    column, given = file.options.kaldi_text_column, file.options.csv
    is_a_table = suffix in ("csv", "tsv") or given.describes_a_table
    if column and not is_a_table and _STARTS_WITH_ID.match(text.start):
        return _open_kaldi_text(text, column)
    from seqtool.formats.csv.reader import open_delimited  # Its imports are slow.

    return open_delimited(text, file, suffix)
