"""Infers the type of a CSV or TSV column. It is text, unless another type keeps every value."""

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.errors import DataError
from seqtool.formats.json import shapes
from seqtool.formats.json.lines import member_of, parse_lines
from seqtool.formats.json.shapes import NOTHING, JsonShape
from seqtool.formats.json.values import exact_float
from seqtool.formats.text.stream import Block
from seqtool.layouts.columns import TEXT_NAMES

_TEXT_COLUMNS = (*TEXT_NAMES, "hypothesis")
_ID_COLUMNS = ("id", "utt_id", "key")
_NON_FINITE = r"-?(?i:inf|infinity|nan)"
_FLOAT = r"-?(?:(?:0|[1-9]\d*)(?:POINT\d+)?|\d(?:POINT\d+)?[eE][-+]?\d{1,3})|" + _NON_FINITE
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
# The types that a column may have besides text, the narrowest first, and how their cells look.
_FORMS = {
    "integer": r"0|-?[1-9]\d{0,18}",
    "float": _FLOAT.replace("POINT", r"\."),
    "comma": _FLOAT.replace("POINT", ","),
    "boolean": r"true|false|True|False|TRUE|FALSE",
    "json": r"\[[^\r\n]*\]|\{[^\r\n]*\}|" + _NUMPY,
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
    decimals: frozenset[int] = frozenset()  # The lengths of the fractions, with their points.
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


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    return cells.filter(pc.match_substring_regex(cells, pattern))


def _all_match(cells: pa.Array, pattern: str) -> bool:
    # Most columns fail at their first cell.
    parts = (pc.match_substring_regex(part, f"^(?:{pattern})$") for part in (cells[:1], cells))
    return all(part.false_count == 0 for part in parts)


def _scalars(cells: pa.Array, form: str) -> pa.Array:
    return (pc.replace_substring(cells, ",", ".") if form == "comma" else cells).cast(_TYPES[form])


def _keeps_values(cells: pa.Array, form: str) -> bool:
    try:
        if form == "integer":
            _scalars(cells, form)
        elif form in ("float", "comma"):
            for cell in matching(cells, _MAY_CHANGE).to_pylist():
                exact_float(cell.replace(",", "."))
                if cell.lstrip("-").isdigit() and abs(int(cell)) > shapes.EXACT_IN_FLOAT:
                    return False
    except ValueError:
        return False
    return True


def _as_json(text: bytes | None) -> bytes | None:
    if not text or not _NUMPY_CELL.fullmatch(text):
        return text
    for pattern, replacement in _NUMPY_TO_JSON:
        text = pattern.sub(replacement, text)
    return text


def _parse_json(cells: pa.Array, known: JsonShape) -> tuple[list[pa.Array], JsonShape]:
    texts = map(_as_json, cells.cast(pa.binary()).to_pylist())
    data = b"".join(b'{"cell":%s}\n' % (text or b"null") for text in texts)
    arrays, shape = parse_lines(Block(data), known, in_place=False)
    if list(shape.members) != ["cell"] or sum(map(len, arrays)) != len(cells):
        raise DataError("a cell is more than one JSON value")
    return arrays, shape


def _with_decimals(found: ColumnEvidence, cells: pa.Array) -> ColumnEvidence:
    """Adds the evidence about fractions. It skips cells with an exponent, as no name has one."""
    plain = matching(cells, r"^[-\d.,]+$")
    decimals = pc.binary_length(pc.utf8_ltrim(plain, "-0123456789")).unique().to_pylist()
    return found._replace(
        has_digits=not _all_match(cells, _NON_FINITE),
        has_trailing_zero=len(matching(plain, r"[.,]\d+0$")) > 0,
        decimals=frozenset(decimals),
        has_sure_fraction=not _all_match(matching(cells, "[.,]"), r"-?[1-9]\d{0,2}[.,]\d{3}"),
    )


def examine(cells: pa.Array, known: ColumnEvidence) -> ColumnEvidence:
    """The evidence that these cells give. Only the forms that `known` still allows are tried."""
    cells = cells.drop_null()
    if not len(cells):
        return ColumnEvidence(known.forms)
    found = ColumnEvidence((), is_empty=False)
    forms = []
    for form in known.forms:
        is_implied = "integer" in forms and form in ("float", "comma")
        if not is_implied and not _all_match(cells, _FORMS[form]):
            continue
        if form == "json":
            try:
                shape = _parse_json(cells, known.shape)[1]
                found = found._replace(shape=shape, json_bytes=cells.nbytes)
            except DataError:
                continue
        elif not _keeps_values(cells, form):
            continue
        forms.append(form)
    if "integer" in forms:
        found = found._replace(has_digits=True, decimals=frozenset([0]))
    elif "float" in forms or "comma" in forms:
        found = _with_decimals(found, cells)
    return found._replace(forms=tuple(forms))


def without_thousands(found: ColumnEvidence) -> ColumnEvidence:
    """Keeps a column as text if its points or commas may mark thousands, as in semicolon files."""
    may_be_thousands = found.decimals - {0} and not found.has_sure_fraction
    return found._replace(forms=()) if may_be_thousands else found


def converted(cells: pa.Array, found: ColumnEvidence, name: str) -> pa.Array:
    if found.form == "null" or not len(cells):
        return pa.nulls(len(cells), found.type())
    if found.form == "json":
        if len(matching(cells, _NUMPY_WITH_ELLIPSIS)):
            raise DataError(
                f"column {name!r} has arrays that NumPy printed with ... for their middle values",
                "save them as lists, by tolist(), or as Parquet",
            )
        field = pa.field("cell", found.type())
        parts, _ = _parse_json(cells, found.shape)
        return pa.concat_arrays([member_of(rows, field) for rows in parts])
    return cells if found.form == "text" else _scalars(cells, found.form)
