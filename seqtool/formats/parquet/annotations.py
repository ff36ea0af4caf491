"""Preserves the Parquet types that Arrow lacks, such as DuckDB's INTERVAL, TIMETZ and VARIANT.

pyarrow reads their values intact, as bytes, times or records, but would write them back without the
type's annotation. So it is kept in the field's metadata. Only top-level columns are covered.
"""

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import FileField
from seqtool.layouts.metadata import ANNOTATION_KEY

# Fields of a schema element, and their values.
_NAME, _CHILDREN, _CONVERTED_TYPE, _LOGICAL_TYPE = 4, 5, 6, 10
_CONVERTED_BSON, _CONVERTED_INTERVAL = 20, 21
_LOGICAL_TIME, _LOGICAL_VARIANT, _IS_IN_UTC = 7, 16, 1
_MAX_DEPTH = 100  # pyarrow's limit. The root and the value take a level each, and a list two.


def top_level_elements(footer: thrift.Struct) -> list[thrift.Struct]:
    """Return the schema element of each top-level column. Refuses columns nested too deeply."""
    columns: list[thrift.Struct] = []
    depths = [1]  # A stack with the depths of the elements that are still to come.
    elements = thrift.items(footer, FileField.SCHEMA)
    for element in elements:
        depth = depths.pop()
        if depth > _MAX_DEPTH:
            raise DataError(
                f"column {columns[-1][_NAME][1].decode()!r} is nested too deeply for Parquet's "
                "readers: the limit is 49 lists, or 98 records, within each other",
                "keep it in an Arrow file",
            )
        if depth == 2:
            columns.append(element)
        depths += [depth + 1] * min(element.get(_CHILDREN, (0, 0))[1], len(elements))
    return columns


def _would_be_lost(element: thrift.Struct) -> bool:
    logical = element.get(_LOGICAL_TYPE, (0, {}))[1]
    if _LOGICAL_TIME in logical:
        return bool(logical[_LOGICAL_TIME][1][_IS_IN_UTC][0] == thrift.TRUE)
    converted = element.get(_CONVERTED_TYPE, (0, None))[1]
    return _LOGICAL_VARIANT in logical or converted in (_CONVERTED_BSON, _CONVERTED_INTERVAL)


def with_annotations(schema: pa.Schema, columns: list[thrift.Struct]) -> pa.Schema:
    """Store in the fields' metadata the type annotations that pyarrow would lose."""
    for index, element in enumerate(columns):
        if _would_be_lost(element):
            annotation = {n: element[n] for n in (_CONVERTED_TYPE, _LOGICAL_TYPE) if n in element}
            field = schema.field(index)
            metadata = (field.metadata or {}) | {ANNOTATION_KEY: thrift.encode(annotation).hex()}
            schema = schema.set(index, field.with_metadata(metadata))
    return schema


def intervals_in(footer: thrift.Struct) -> set[str]:
    """The columns of type INTERVAL, whose values have no order."""
    converted = {
        e[_NAME][1].decode(): e.get(_CONVERTED_TYPE, (0, 0))[1] for e in top_level_elements(footer)
    }
    return {name for name, type_ in converted.items() if type_ == _CONVERTED_INTERVAL}


def restore(footer: thrift.Struct, schema: pa.Schema) -> None:
    """Copy the type annotations from the fields' metadata back into the footer."""
    for field, element in zip(schema, top_level_elements(footer), strict=True):
        if annotation := (field.metadata or {}).get(ANNOTATION_KEY):
            element.pop(_LOGICAL_TYPE, None)
            try:
                element |= thrift.Decoder(bytes.fromhex(annotation.decode())).struct()
            except thrift.MALFORMED:
                raise DataError(f"column {field.name!r} has a damaged type annotation") from None
