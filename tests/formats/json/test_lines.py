"""JSON Lines in and out, TSV, and the terminal table."""

import datetime
import decimal
import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from tests.helpers.running import column, error_of, invoke, refused, result, save, text


def strict(line):
    return json.loads(line, parse_constant=pytest.fail)


def test_json_lines_as_people_save_it():
    lines = [
        '{"x": [], "day": "2020-01-02"}',
        "",
        '{"x": [1, 2], "day": "a\u2028b"}',
        "  ",
        '{"x": [-0.5]}',
    ]
    Path("in.jsonl").write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    assert result("activate relu in.jsonl").to_pydict() == {
        "x": [[], [1, 2], [0]],
        "day": ["2020-01-02", "a\u2028b", None],
    }


def test_json_lines_round_trip():
    table = pa.table(
        {
            "small": [-(2**63), 2**53 + 1],
            "big": pa.array([[2**64 - 1], [0]], pa.list_(pa.uint64())),
            "x": [[np.inf, -np.inf, 1.0], [0.1, None, 1e300]],
            "whole": [1.0, -0.0],
            "text": ["inf", 'é"\n\x1b\x9b'],
            "record": [{"a": True, "b": [np.inf, 1]}, None],
        }
    )
    invoke(f"cat {save(table)} -o out.jsonl")
    first, second = map(strict, Path("out.jsonl").read_text().splitlines())
    assert (first["x"], second["small"]) == (["inf", "-inf", 1], 2**53 + 1)
    assert result("cat out.jsonl").equals(table)


def test_other_types_as_json():
    save(
        {
            "f": pa.array([[0.1, np.nan]], pa.list_(pa.float32())),
            "when": [datetime.date(2020, 1, 2)],
            "money": [decimal.Decimal("1.10")],
            "bytes": [b"\xff"],
            "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[[1, 2], [3, 4]]])),
            "none": [None],
        }
    )
    assert strict(text("cat in.parquet", "jsonl")) == {
        "f": [0.1, "nan"],
        "when": "2020-01-02",
        "money": 1.1,
        "bytes": "/w==",
        "map": [{"key": "k", "value": 1}],
        "tensor": [[1, 2], [3, 4]],
        "none": None,
    }
    assert len(text("cat in.parquet", "tsv").splitlines()[1].split("\t")) == 7
    assert "2020-01-02" in text("cat in.parquet", "table")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"x": [1]}\n\n{"x": [1', "line 3 .*not JSON"),
        (b"[1, 2]", "item 1 .*not an object"),
        (b"id,tokens\n1,2", "line 1 .*not JSON.*object per line"),
        (b'{"x": [1]}\n{"x": "a"}', "'x'.*one type"),
        (b'{"x": {"y": true}}\n{"x": {"y": 1.5}}', "'x'.*one type"),
        (b'{"x": [1.5, true]}', "'x'.*one type"),
        (b'{"x": [100000000000000000000]}', "'x'.*one type"),
        (b'{"x": [0.5, "inf", "N/A"]}', "'N/A' among numbers"),
        (b'{"x": [9007199254740993, 0.5]}', "9007199254740993 is outside"),
        (b'{"x": [{"a": 1, "a": 2}]}', "line 1.*'a' comes twice"),
        (b'{"x": "caf\xe9"}', "not UTF-8"),
        (b'{"x":' + b"[" * 100_000, "nested too deeply"),
        (b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_lines(content, message):
    Path("in.jsonl").write_bytes(content)
    error = error_of("cat in.jsonl")
    assert error.source == "in.jsonl"
    assert re.search(message, str(error))


@given(texts=st.lists(st.text(), min_size=1, max_size=4))
def test_one_line_a_row_whatever_the_text_holds(texts):
    texts = [*texts, "a\tb\r\n\\n\u2028\x85\x1b[2J"]
    save({"te\txt": texts, "list": [[each] for each in texts]})
    header, *lines, _ = text("cat in.parquet --csv-escapes", "tsv").split("\n")
    assert header == "te\\txt\tlist"
    assert [strict(line.split("\t")[1]) for line in lines] == [[each] for each in texts]
    assert lines[-1].split("\t")[0] == r"a\tb\r\n\\n" + "\u2028\x85\x1b[2J"
    assert [
        strict(line)["te\txt"] for line in text("cat in.parquet", "jsonl").splitlines()
    ] == texts


def test_tsv_text_is_not_a_formula():
    save(
        {
            "t": ["=1+1", "@SUM(A1)", '"open', "-abc_1", "a=b", None],
            "n": [-1.5, np.inf, 2, 3, 4, None],
        }
    )
    assert text("cat in.parquet", "tsv").splitlines()[1:] == [
        "\\=1+1\t-1.5",
        "\\@SUM(A1)\tinf",
        '"""open"\t2.0',
        "-abc_1\t3.0",
        "a=b\t4.0",
        '""\t',
    ]


def test_the_table_abbreviates_and_shows_text_as_text():
    save({"[b]name": ["[red]x[/red] :smile: \x1b[2J"] * 50, "tokens": [list(range(1000))] * 50})
    shown = text("cat in.parquet", "table")
    assert "[b]name" in shown
    assert shown.count(r"[red]x[/red] :smile: \x1b[2J") == 20
    assert "\x1b" not in shown
    assert "[0, 1, 2, 3, " in shown
    assert shown.count(", … 1,000 in all]\n") == 20
    assert "the first 20 of 50 rows" in shown


def test_a_wide_table_keeps_ids_results_and_whole_numbers():
    wide = {f"list{i}": [[123456789] * 99] for i in range(12)}
    save({"id": ["first"], **wide, "loss": [1234.567]})
    _, _, row, count = text("cat in.parquet", "table").splitlines()
    assert (row[:5], row[-8:], len(row) <= 160) == ("first", "1234.567", True)
    assert "123…" not in row
    assert count == "1 row; no room for list0, list1, list2, list3"


def test_errors_show_names_as_text():
    save({"x": [[None, 1]]}, "a\x1b[2J.parquet")
    assert r"a\x1b[2J.parquet, column 'x', row 0" in refused("enumerate --win 1 'a\x1b[2J.parquet'")


def test_head():
    save({"n": range(10)}, row_group_size=3)
    assert column("cat in.parquet in.parquet --head 12", "n") == [*range(10), 0, 1]
    assert column("cat in.parquet --head 0", "n") == []


def nested_json(depth, opening, closing):
    return f'{{"tokens": [1], "x": {opening * depth}1{closing * depth}}}'


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_json_depth_has_a_limit_within_which_every_format_works(opening, closing):
    line = nested_json(32, opening, closing)
    Path("in.jsonl").write_text(line)
    for name in ("out.parquet", "out.arrow", "out.arrows", "out.jsonl"):
        invoke(f"cat in.jsonl -o {name}")
        assert result(f"cat {name}").to_pylist() == [json.loads(line)]
    assert strict(text("cat in.jsonl", "tsv").split()[-1]) == json.loads(line)["x"]
    assert opening[0] in text("cat in.jsonl", "table").splitlines()[2][3:]
    for depth in (33, 400, 5000):
        Path("in.jsonl").write_text(nested_json(depth, opening, closing))
        assert re.search("too deeply.* 32", error_of("cat in.jsonl").reason)


def save_lines(rows, name="in.jsonl"):
    Path(name).write_text("\n".join(map(json.dumps, rows)))
    return name


def test_keys_that_are_data_are_refused_and_can_be_a_list():
    counts = [{f"w{i}": 1} for i in range(5000)]
    error = error_of(f"cat {save_lines({'counts': each} for each in counts)}")
    assert re.search("'counts'.*different keys", error.reason)
    assert '[{"key": "a", "value": 1}]' in error.remedy
    assert re.search("rows.*different keys", error_of(f"cat {save_lines(counts)}").reason)
    assert (
        "10,001 different keys"
        in error_of(f"cat {save_lines([dict.fromkeys(range(10_001))])}").reason
    )
    pairs = [[{"key": key, "value": 1} for key in each] for each in counts]
    assert column(f"cat {save_lines({'counts': each} for each in pairs)}", "counts") == pairs


@pytest.mark.parametrize("number", ["1e400", "-1E+400", "1e-400", "12345678901234567.89"])
def test_a_number_that_float64_would_change_is_refused(number):
    Path("in.jsonl").write_text(f'{{"x":{number}}}\n')
    assert re.search(
        f"line 1:.*float64.* {re.escape(number)}", error_of("cat in.jsonl --in-place").reason
    )
    Path("in.jsonl").write_text(f'{{"x":"{number}"}}\n')
    assert column("cat in.jsonl", "x") == [number]


def test_digits_beyond_float64_are_rounded_where_the_input_stays():
    Path("in.jsonl").write_text('{"x": 0.33333333333333333333}')
    assert column("cat in.jsonl", "x") == [1 / 3]


@pytest.mark.parametrize("style", [".17g", ".20f", ".18e", ".60f"])
def test_floats_with_spare_digits_are_read(style):
    floats = np.random.default_rng(0).normal(size=300) * 10.0 ** np.arange(-15, 15).repeat(10)
    texts = ["0.0", "5e-324", "0.10000000000000000000", *(f"{x:{style}}" for x in floats)]
    Path("in.jsonl").write_text(f'{{"x":[{",".join(texts)}]}}\n')
    invoke("cat in.jsonl --in-place")
    assert column("cat in.jsonl", "x") == [list(map(float, texts))]


def test_half_of_a_character_is_quoted():
    error = error_of(f"cat {save_lines([{'text': 'cut off ' + chr(0xD83D)}])}")
    assert r"cut off \ud83d" in error.reason
