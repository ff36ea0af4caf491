"""Infers the type of a CSV or TSV column. It is text, unless another type keeps every value."""

import re
from itertools import chain, pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.errors import DataError
from seqtool.formats.json import shapes
from seqtool.formats.json.lines import parse_lines
from seqtool.formats.json.shapes import NOTHING, JsonShape, member_of
from seqtool.formats.json.values import exact_float
from seqtool.formats.text.stream import Block
from seqtool.layouts.columns import TEXT_NAMES
from seqtool.native import ffi_of, library_of

_TEXT_COLUMNS = (*TEXT_NAMES, "hypothesis")
_ID_COLUMNS = ("id", "utt_id", "key")
_MAY_CHANGE = r"^-?\d{16,}$|[1-9]([.,]?\d){17}|[eE].?\d{3}|0{200}"  # Numbers float64 may change.
# NumPy prints an array without commas, over several lines, and with ... for a long one's middle.
_NUMPY = r"\[[-+.\deinfa\s\[\]]*\]"
_NUMPY_WITH_ELLIPSIS = r"^\[[-+.\deinfa\s\[\]]+\s\.\.\.\s"
_NUMPY_CELL = re.compile(_NUMPY.encode())
_NUMPY_TO_JSON = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (rb"(?<=[^\s\[])\s+\.\.\.(?=\s)", b""),
        (rb"(?<=\d)\.(?!\d)", b".0"),
        (rb"(?<=[^\s\[])\s+(?=[^\s\]])", b","),
        (rb"\s+", b""),
        (rb"nan", b"NaN"),
        (rb"inf", b"Infinity"),
    )
]
_JSON = rf"^(?:\[[^\r\n]*\]|\{{[^\r\n]*\}}|{_NUMPY})$"
_ffi, _library = ffi_of(__package__), library_of(__package__)
# The types that a column may have besides text, the narrowest first. `src/abi.h` has examples.
_FORMS = {
    form: getattr(_library, form.upper())
    for form in ("integer", "float", "comma", "boolean", "json")
}
_TYPES = {
    "integer": pa.int64(),
    "float": pa.float64(),
    "comma": pa.float64(),
    "boolean": pa.bool_(),
}


class ColumnEvidence(NamedTuple):
    """What the cells read so far show about a column's type."""

    forms: tuple[str, ...]  # The keys of `_FORMS` that every cell fits.
    is_empty: bool = True
    has_digits: bool = False  # False if the only numbers are inf and nan.
    # Whether a fraction has a trailing zero. 1.10 is a number among 1.25 and 3.00, but it is a
    # name, such as a version, among 1.1 and 1.9.
    has_trailing_zero: bool = False
    decimals: frozenset[int] = frozenset()  # The fewest and the most decimals in each block.
    # The comma in 1,234 may mark thousands. A cell such as 1,5 or 0,234 shows that it does not.
    has_sure_fraction: bool = False
    shape: JsonShape = NOTHING  # The shape of JSON cells, each wrapped as {"cell": ...}.
    json_bytes: int = 0  # The size of the JSON cells in the largest block.
    has_empty_text: bool = False  # It matters only in a column that has nothing else.

    @property
    def form(self) -> str:
        if self.is_empty:
            return "null" if self.forms and not self.has_empty_text else "text"
        form = next(iter(self.forms), "text")
        is_name = not self.has_digits or (self.has_trailing_zero and len(self.decimals) > 1)
        return "text" if form in ("float", "comma") and is_name else form

    def type(self) -> pa.DataType:
        if self.form == "json":
            return self.shape.members["cell"].type()
        return pa.null() if self.form == "null" else _TYPES.get(self.form, pa.string())

    def merged(self, other: "ColumnEvidence") -> "ColumnEvidence":
        forms = [form for form in self.forms if form in other.forms]
        shape = NOTHING
        if "json" in forms:
            try:
                shape = shapes.merged(self.shape, other.shape)
                shapes.refuse_many_keys(shape, max(self.json_bytes, other.json_bytes))
            except DataError:
                forms.remove("json")
        return ColumnEvidence(
            tuple(forms),
            self.is_empty and other.is_empty,
            self.has_digits or other.has_digits,
            self.has_trailing_zero or other.has_trailing_zero,
            self.decimals | other.decimals,
            self.has_sure_fraction or other.has_sure_fraction,
            shape,
            max(self.json_bytes, other.json_bytes),
            self.has_empty_text or other.has_empty_text,
        )


def possible_forms(name: str, has_decimal_commas: bool) -> tuple[str, ...]:
    """The types besides text that a column of this name may have."""
    name = name.lower()
    if name in _TEXT_COLUMNS:
        return ()
    if name in _ID_COLUMNS:
        return ("integer",)
    if name.endswith("_id"):
        return ("integer", "json")
    return tuple(form for form in _FORMS if form != "comma" or has_decimal_commas)


def is_filled(cells: pa.Array) -> Array:
    offsets = buffers.text_bytes(cells)[0]
    return offsets[1:] > offsets[:-1]


def with_nulls(cells: pa.Array, valid: Array) -> pa.Array:
    parts = [buffers.bitmap(valid), *cells.buffers()[1:]]
    return pa.Array.from_buffers(cells.type, len(cells), parts)


def without_empty_text(cells: pa.Array) -> pa.Array:
    return with_nulls(cells, is_filled(cells))


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    return cells.filter(pc.match_substring_regex(cells, pattern))


def _scalars(cells: pa.Array, form: str) -> pa.Array:
    return (pc.replace_substring(cells, ",", ".") if form == "comma" else cells).cast(_TYPES[form])


def _keeps_floats(cells: pa.Array) -> bool:
    try:
        for cell in matching(cells, _MAY_CHANGE).to_pylist():
            exact_float(cell.replace(",", "."))
            if cell.lstrip("-").isdigit() and abs(int(cell)) > shapes.EXACT_IN_FLOAT:
                return False
    except ValueError:
        return False
    return True


def _as_json(cell: memoryview) -> bytes | memoryview:
    if not _NUMPY_CELL.fullmatch(cell):
        return cell or b"null"
    text = bytes(cell)
    for pattern, replacement in _NUMPY_TO_JSON:
        text = pattern.sub(replacement, text)
    return text


def _parse_json(cells: pa.Array, known: JsonShape) -> tuple[list[pa.Array], JsonShape]:
    offsets, text = buffers.text_bytes(cells)
    whole = memoryview(text).cast("B")
    texts = (_as_json(whole[start:end]) for start, end in pairwise(offsets.tolist()))
    data = b"".join(chain.from_iterable((b'{"cell":', each, b"}\n") for each in texts))
    arrays, shape = parse_lines(Block(data), known, in_place=False)
    if list(shape.members) != ["cell"] or sum(map(len, arrays)) != len(cells):
        raise DataError("a cell is more than one JSON value")
    return arrays, shape


def _json_shape(cells: pa.Array, known: JsonShape) -> JsonShape | None:
    cells = without_empty_text(cells)
    if pc.match_substring_regex(cells, _JSON).false_count:
        return None
    try:
        return _parse_json(cells, known)[1]
    except DataError:
        return None


def examine(cells: pa.Array, known: ColumnEvidence) -> ColumnEvidence:
    """The evidence that these cells give. Only the forms that `known` still allows are tried."""
    offsets, text = buffers.text_bytes(cells)
    arrays = _ffi.from_buffer(text), _ffi.from_buffer("int64_t[]", offsets)
    seen = _library.examine_cells(*arrays, len(cells), sum(map(_FORMS.__getitem__, known.forms)))
    if seen.is_empty:
        return ColumnEvidence(known.forms, has_empty_text=cells.null_count < len(cells))
    forms, shape = [form for form in known.forms if seen.forms & _FORMS[form]], None
    if forms == ["json"] and not (shape := _json_shape(cells, known.shape)):
        forms = []
    if seen.may_change and {"float", "comma"}.intersection(forms) and not _keeps_floats(cells):
        forms = [form for form in forms if form == "integer"]
    return ColumnEvidence(
        tuple(forms),
        is_empty=False,
        has_digits=bool(seen.has_digits),
        has_trailing_zero=bool(seen.has_trailing_zero),
        decimals=frozenset({seen.fewest_decimals, seen.most_decimals} - {-1}),
        has_sure_fraction=bool(seen.has_sure_fraction),
        shape=shape or NOTHING,
        json_bytes=cells.nbytes if shape else 0,
    )


def without_thousands(found: ColumnEvidence) -> ColumnEvidence:
    """Keeps a column as text if its points or commas may mark thousands, as in semicolon files."""
    may_be_thousands = found.decimals - {0} and not found.has_sure_fraction
    return found._replace(forms=()) if may_be_thousands else found


def converted(cells: pa.Array, found: ColumnEvidence, name: str) -> pa.Array:
    if found.form == "null" or not len(cells):
        return pa.nulls(len(cells), found.type())
    cells = without_empty_text(cells)
    if found.form == "json":
        if len(matching(cells, _NUMPY_WITH_ELLIPSIS)):
            raise DataError(
                f"column {name!r} has arrays that NumPy printed with ... for their middle values",
                "save them as lists, by tolist(), or as Parquet",
            )
        field = pa.field("cell", found.type())
        parts, _ = _parse_json(cells, found.shape)
        return pa.concat_arrays([member_of(rows, field) for rows in parts])
    return _scalars(cells, found.form)
