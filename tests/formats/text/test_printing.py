"""The compiled printer, against Python's own `repr`, `json` and `csv`."""

import csv
import io
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from seqtool.errors import printable
from seqtool.formats.text import printing
from seqtool.formats.text.values import json_texts, scalar_texts
from tests.helpers.running import error_of, save


def assorted_floats(dtype):
    rng, unsigned, limits = np.random.default_rng(0), f"u{dtype().itemsize}", np.finfo(dtype)
    with np.errstate(all="ignore"):
        powers = [base ** np.arange(-1080.0, 1030) for base in (2, 10)]
        parts = [part.astype(dtype) for part in (*powers, np.arange(-999, 999) / 8)]
        parts += [np.nextafter(part, dtype(0)) for part in parts]
    parts.append(rng.integers(0, 2**limits.bits, 20_000, unsigned).view(dtype))
    parts += [np.arange(200, dtype=unsigned).view(dtype), rng.normal(size=5000).astype(dtype)]
    values = np.concatenate(parts)
    return values[np.isfinite(values)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_has_the_fewest_digits_that_identify_it(dtype):
    values = assorted_floats(dtype)
    found = json_texts(pa.array(values)).to_pylist()
    assert list(map(Decimal, found)) == [Decimal(np.format_float_scientific(x)) for x in values]
    assert all(isinstance(json.loads(text), float) for text in found)


def test_the_forms_of_floats():
    forms = "0.0 -0.0 1.0 0.000001 1e-7 1.5e-7 1234567890.0 1e+10 1.25e+300 120.5 inf -inf nan"
    values = pa.array(map(float, forms.split()), from_pandas=False)
    assert scalar_texts(values).to_pylist() == forms.split()
    assert json_texts(values[-3:]).to_pylist() == ['"inf"', '"-inf"', '"nan"']


@pytest.mark.parametrize("dtype", [f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8)])
def test_integers_of_every_length(dtype):
    limits = np.iinfo(dtype)
    near = {sign * 10**k + step for sign in (1, -1) for k in range(20) for step in (-1, 0, 1)}
    values = [n for n in sorted({*near, limits.min, limits.max}) if limits.min <= n <= limits.max]
    assert json_texts(pa.array([values], pa.list_(pa.from_numpy_dtype(dtype)))).to_pylist() == [
        json.dumps(values, separators=(",", ":"))
    ]


def test_every_character_comes_back_and_none_acts_on_a_terminal():
    characters = [chr(code) for code in (*range(0x3000), *range(0xFE00, 0x10100))]
    texts = [f"{'a' * (index % 9)}{each}é" for index, each in enumerate(characters)]
    found = json_texts(pa.array(texts)).to_pylist()
    assert list(map(json.loads, found)) == texts
    assert all(printable(text) == text for text in found)
    assert json_texts(pa.array(["你好\n"])).to_pylist() == ['"你好\\n"']


@given(st.lists(st.text('a ",\n', max_size=5), min_size=1))
def test_pythons_reader_gets_the_cells_back(texts):
    cells = printing.cells(printing.texts(pa.array(texts), False), None, '",\n').texts()
    assert list(csv.reader(io.StringIO(",".join(cells.to_pylist())))) == [texts]


def test_text_that_is_not_utf8_is_refused():
    save({"x": pa.array([b"a\xe2"]).view(pa.string())})
    assert "'x'" in error_of("cat in.parquet --format jsonl").reason
