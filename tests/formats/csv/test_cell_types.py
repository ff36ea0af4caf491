"""The compiled loop that finds the forms of cells, against regular expressions."""

import re

import pyarrow as pa
from hypothesis import given, settings, strategies as st

from seqtool.formats.csv.cell_types import ColumnEvidence, examine

FLOAT = r"-?((0|[1-9]\d*)(POINT\d+)?|\d(POINT\d+)?[eE][-+]?\d{1,3}|(?i:inf|infinity|nan))"
FORMS = {
    "integer": r"0|-?[1-9]\d*",
    "float": FLOAT.replace("POINT", r"\."),
    "comma": FLOAT.replace("POINT", ","),
    "boolean": "true|false|True|False|TRUE|FALSE",
}
PIECES = st.sampled_from([*"-+.,eE01 ", "0", "7", "25", "inf", "NaN", "inity", "true", "TRUE"])


@settings(max_examples=600)
@given(st.lists(st.lists(PIECES, min_size=1, max_size=4).map("".join), min_size=1, max_size=2))
def test_the_forms_that_all_cells_have(cells):
    expected = [form for form, look in FORMS.items() if all(re.fullmatch(look, x) for x in cells)]
    found = examine(pa.array([*cells, "", None]), ColumnEvidence(tuple(FORMS)))
    if not any(re.search(r"[eE].?\d{3}", cell) for cell in cells):  # These may not fit float64.
        assert list(found.forms) == expected


def test_integers_end_at_64_bits():
    for number in (2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 10**19):
        found = examine(pa.array([str(number)]), ColumnEvidence(("integer", "float")))
        assert found.forms == (("integer",) if -(2**63) <= number < 2**63 else ())
