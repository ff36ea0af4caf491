"""Carries the Parquet types that Arrow's lack, such as DuckDB's INTERVAL, TIMETZ and VARIANT.

pyarrow reads their values whole, as bytes, times or records, but would write back just that.
The annotation waits in the field's metadata. Only top-level columns are covered.
"""

from collections.abc import Iterator

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import File
from seqtool.layouts.notes import ANNOTATION_KEY

# Fields of a schema element, and their values.
_CHILDREN, _CONVERTED_TYPE, _LOGICAL_TYPE = 5, 6, 10
_CONVERTED_BSON, _CONVERTED_INTERVAL = 20, 21
_LOGICAL_TIME, _LOGICAL_VARIANT, _IS_IN_UTC = 7, 16, 1


def _top_level(footer: thrift.Struct) -> Iterator[thrift.Struct]:
    nested = 0
    for element in thrift.items(footer, File.SCHEMA)[1:]:
        if nested:
            nested -= 1
        else:
            yield element
        nested += element.get(_CHILDREN, (0, 0))[1]


def _would_be_lost(element: thrift.Struct) -> bool:
    logical = element.get(_LOGICAL_TYPE, (0, {}))[1]
    if _LOGICAL_TIME in logical:
        return bool(logical[_LOGICAL_TIME][1][_IS_IN_UTC][0] == thrift.TRUE)
    converted = element.get(_CONVERTED_TYPE, (0, None))[1]
    return _LOGICAL_VARIANT in logical or converted in (_CONVERTED_BSON, _CONVERTED_INTERVAL)


def remembering(schema: pa.Schema, footer: bytes) -> pa.Schema:
    for index, element in enumerate(_top_level(thrift.Decoder(footer).struct(File.SCHEMA))):
        if _would_be_lost(element):
            annotation = {n: element[n] for n in (_CONVERTED_TYPE, _LOGICAL_TYPE) if n in element}
            field = schema.field(index)
            noted = (field.metadata or {}) | {ANNOTATION_KEY: thrift.encode(annotation).hex()}
            schema = schema.set(index, field.with_metadata(noted))
    return schema


def restore(footer: thrift.Struct, schema: pa.Schema) -> None:
    for field, element in zip(schema, _top_level(footer), strict=True):
        if noted := (field.metadata or {}).get(ANNOTATION_KEY):
            element.pop(_LOGICAL_TYPE, None)
            try:
                element |= thrift.Decoder(bytes.fromhex(noted.decode())).struct()
            except thrift.MALFORMED:
                raise DataError(f"column {field.name!r} has a damaged note of its type") from None
