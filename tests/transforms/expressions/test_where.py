"""`--where`, `cat --top`, and what a quiet run says."""

import json
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqtool
from seqtool.arrow import sizing
from seqtool.errors import UsageError
from tests.helpers.running import column, error_of, invoke, place_of, refused, result, save, text
from tests.support import SAMPLES, process

DOCUMENTS = {
    "id": ["a", "b", "c", "d"],
    "lang": ["en", "de", None, "en"],
    "x": [[1, 2, 3], [4], [5, 6], []],
}


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(sizing, "BATCH_BYTES", 256)


def test_null_conditions_are_counted_apart():
    save(DOCUMENTS)
    said = invoke("""cat in.parquet --where 'lang == "en"' --keep id -o out.parquet""")
    assert pq.read_table("out.parquet").to_pydict() == {"id": ["a", "d"]}
    assert "2 rows from 4" in said
    assert "1 row left out for a null condition (first: in.parquet, row 2)" in said


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ('n > 0 and lang == "en"', ["a"]),
        ('n == 2 or lang == "de"', ["b", "c"]),
        ("n == 0 or max(x) > 5", ["c", "d"]),
        ("n > 9", []),
    ],
)
@pytest.mark.parametrize("carrying", ["--keep id", "--drop lang,x"])
def test_it_sees_results_and_columns_that_are_not_kept(condition, ids, carrying):
    save(DOCUMENTS)
    table = result(f"eval 'n = len(x)' in.parquet {carrying} --where '{condition}'")
    assert (table.column_names, table["id"].to_pylist()) == (["id", "n"], ids)


def test_a_replaced_column_means_the_result():
    save({"x": [1, 2, 3]})
    assert column("eval 'x = x * 10' in.parquet --where 'x > 15' --where 'x < 25'", "x") == [20]


@pytest.mark.parametrize("condition", ["len(x) == 1", "len(x) == 1 or sum(y) < 0"])
def test_it_reads_a_column_as_the_command_does(condition):
    save({"x": [[1.0, 0.0], [1.0, 2.0]], "n": [1, 2]})
    command = f"activate relu in.parquet --lengths n --as y --keep '' --where '{condition}'"
    assert result(command).to_pydict() == {"n": [1], "y": [[1, 0]]}


def test_joined_columns():
    save(DOCUMENTS), save({"id": ["d", "a", "b"], "votes": [5, 1, 7]}, "side.parquet")
    command = "cat in.parquet --join side.parquet --on-error null --keep id --where"
    assert column(f"{command} 'votes > 2'", "id") == ["b", "d"]
    assert column(f"{command} 'error is not None'", "id") == ["c"]


def test_a_row_that_is_left_out_cannot_fail(small_batches):
    save({"n": range(200), "x": [[None if n in (50, 151) else n] for n in range(200)]})
    command = "enumerate --win 1 in.parquet --where"
    assert len(result(f"{command} 'n not in [50, 151] and len(windows) == 1'")) == 198
    assert place_of(error_of(f"{command} 'n != 50 and n != 150'")) == ("in.parquet", "x", 151)


def test_a_condition_that_fails_on_a_row():
    save({"n": [1, 2**62]})
    error = error_of("cat in.parquet --where 'n * 4 > 0'")
    assert place_of(error) == ("in.parquet", "n", 1)
    assert "not fit int64" in error.reason
    said = invoke("cat in.parquet --where 'n * 4 > 0' --on-error null -o out.parquet")
    assert "1 row left out for a condition that failed" in said


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("len(x)", "not true"),
        ("lang", "not true"),
        ("x > 1", "max(CONDITION)"),
        ("lang = 1", 'speaker == "ann"'),
        ("lnag == 1", "mean 'lang'"),
        ('"lang" == "en"', "no quotes"),
        ("1", "uses no column"),
        ("", "condition is like"),
    ],
)
def test_wrong_conditions(condition, message):
    save(DOCUMENTS)
    assert message in refused(f"cat in.parquet --where '{condition}'", 2)


def test_any_and_all():
    save(DOCUMENTS)
    assert column("cat in.parquet --where 'max(x > 2)'", "id") == ["a", "b", "c"]
    assert column("cat in.parquet --where 'min(x > 2)'", "id") == ["b", "c"]


@pytest.mark.parametrize("option", ["--where 'len(x) > 1'", "--top 1 --by id"])
def test_in_place_is_refused(option):
    save(DOCUMENTS)
    assert "erase" in invoke(f"cat in.parquet --in-place {option}", 2)
    assert pq.read_table("in.parquet").to_pydict() == DOCUMENTS


def test_head_counts_the_rows_that_are_kept(small_batches):
    save({"n": range(1000)})
    assert column("cat in.parquet --where 'n >= 500' --head 2", "n") == [500, 501]


def test_steps_and_sequences_are_told_apart_by_their_types(small_batches):
    users, items = np.arange(300) // 3, np.arange(300) % 7
    save({"user": users, "item": items})
    groups = items.reshape(-1, 3).tolist()
    packing = "pack --by user in.parquet --where"
    assert column(f"{packing} 'item < 5'", "item") == [[i for i in g if i < 5] for g in groups]
    assert column(f"{packing} 'sum(item) > 12'", "item") == [g for g in groups if sum(g) > 12]
    save(DOCUMENTS)
    assert column("unpack in.parquet --where 'x > 2'", "x") == [3, 4, 5, 6]
    assert column("unpack in.parquet --where 'len(x) == 2'", "x") == [5, 6]
    assert column("""unpack in.parquet --drop lang --where 'x > 5 or lang == "de"'""", "x") == [
        4,
        6,
    ]


def test_runs_stay_apart():
    save({"user": [1, 2, 1], "item": [7, 8, 9]})
    assert column("pack --by user --runs in.parquet --where 'user == 1'", "item") == [[7], [9]]


def test_offsets_in_a_long_table_stay_true():
    save({"x": DOCUMENTS["x"]})
    long = result("unpack in.parquet --offsets cuts --where 'len(x) > 1'")
    assert long.to_pydict() == {"x": [1, 2, 3, 5, 6], "cuts": [0, 3, 5, None, None]}
    save(long)
    assert column("pack --offsets cuts in.parquet --where 'len(x) == 2'", "x") == [[5, 6]]
    assert "move the offsets" in refused("pack --offsets cuts in.parquet --where 'x > 1'", 2)


def test_totals_count_the_rows_that_are_kept():
    save({"text": ["a b", "c d"], "hypothesis": ["a b", "c x"], "n": [1, 2]})
    assert column("wer in.parquet --summary --where 'n == 2'", "wer") == [0.5]
    assert column("wer in.parquet --where 'wer > 0'", "n") == [2]
    assert (
        "only the input"
        in error_of("wer in.parquet --summary --where 'wer > 0'", UsageError).reason
    )
    shown = process("inspect", "in.parquet", "--json", "--where", "n == 2")
    assert json.loads(shown.stdout)["rows"] == 1


def test_one_scale_is_of_the_rows_that_are_kept():
    os.mkdir("in")
    save({"x": [[2.0], [100.0]], "n": [1, 2]}, "in/a.parquet")
    save({"x": [[200.0]], "n": [3]}, "in/b.parquet")
    assert "1 row from 3" in invoke("quantize in --per tensor --where 'n == 1' -o out/")
    assert pq.read_table("out/a.parquet")["x"].to_pylist() == [[127]]
    assert pq.read_table("out/b.parquet").num_rows == 0


def test_a_report_is_of_the_rows_that_are_kept():
    table = pa.table({"id": ["a", "b", "c"], "path_gap": [9.0, 5.0, 1.0]})
    [found] = seqtool.apply(seqtool.Report(where="path_gap < 9"), table).to_pylist()
    assert [(row["id"], row["place"][-5:]) for row in found["worst"]] == [
        ("b", "row 1"),
        ("c", "row 2"),
    ]


def test_timed_text():
    align = f"ctc-align {SAMPLES}/speech.parquet --vocab {SAMPLES}/vocab.json --frame-ms 20"
    ids, gaps = result(align).select(["id", "path_score"]).to_pydict().values()
    first = pq.read_table(f"{SAMPLES}/speech.parquet")["text"][0].as_py()
    limit = sorted(gaps)[-2]
    lines = text(f"""{align} --where 'path_score > {limit} or text == "{first}"'""", "ctm")
    assert {line.split()[0] for line in lines.splitlines()} == {ids[0], ids[np.argmax(gaps)]}


@pytest.mark.parametrize("options", ["--where 'n > 1'", "--top 3 --by n"])
def test_a_range_index_is_not_left_behind(options):
    pd.DataFrame({"n": [1, 3, 2]}, index=pd.RangeIndex(10, 13)).to_parquet("in.parquet")
    table = result(f"cat in.parquet {options}")
    assert table.schema.pandas_metadata["index_columns"] == []


def test_it_is_a_field_of_the_transforms():
    padded = seqtool.apply(seqtool.Pad(where="len(x) < 3", side="left"), pa.table(DOCUMENTS))
    assert padded["values"].to_pylist() == [[0, 4], [5, 6], [0, 0]]


@pytest.mark.parametrize("count", [0, 1, 7, 90, 1000])
@pytest.mark.parametrize("labels", [pa.string(), pa.dictionary(pa.int8(), pa.string())])
def test_top_is_a_stable_sort(small_batches, count, labels):
    rng = np.random.default_rng(0)
    keys = [*rng.integers(0, 40, 300).astype(float), np.nan, None, np.inf, -np.inf]
    keys = [keys[i] for i in rng.permutation(len(keys))]
    names = pa.array([str(i % 100) for i in range(len(keys))]).cast(labels)
    save({"n": range(len(keys)), "key": keys, "name": names}, row_group_size=50)
    ranked = sorted(
        (i for i, k in enumerate(keys) if k is not None and k == k), key=lambda i: -keys[i]
    )
    table = result(f"cat in.parquet --top {count} --by key --drop key")
    assert table.to_pylist() == [{"n": i, "name": str(i % 100)} for i in ranked[:count]]


def test_top_by_text_large_integers_and_expressions():
    save(DOCUMENTS | {"n": [2**60, 2**60 + 1, 0, 1]})
    for by, ids in {"id": "dc", "n": "ba", "-n": "cd", "'len(x)'": "ac"}.items():
        assert column(f"cat in.parquet --top 2 --by {by}", "id") == list(ids)
    assert column("""cat in.parquet --top 1 --by n --where 'lang == "en"'""", "id") == ["a"]
    assert "1 row left out for a null" in invoke("cat in.parquet --top 9 --by lang -o out.parquet")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--top 1", "--top and --by"),
        ("--top 1 --by x", "--by 'len(x)'"),
        ("--top 1 --by id --head 1", "not both"),
    ],
)
def test_wrong_rankings(options, message):
    save(DOCUMENTS)
    assert message in refused(f"cat in.parquet {options}", 2)


def test_quiet_says_no_notice():
    save({"x": [[1, 0]], "x_len": [1]})
    assert "found by its name" in invoke("enumerate --win 2 in.parquet -o out.parquet")
    assert invoke("enumerate --win 2 in.parquet -o out.parquet -q") == ""


def test_none_tests_the_steps_that_pack_gathers():
    save({"user": [1, 1, 1, None], "item": [10, None, 12, 30]})
    condition = "user is not None and item is not None and len(item) > 1"
    assert column(f"pack --by user in.parquet --where '{condition}'", "item") == [[10, 12]]
