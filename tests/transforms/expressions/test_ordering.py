"""Text is never compared with a number or a date by its letters, and categories have an order."""

import re
from pathlib import Path

import pyarrow as pa
import pytest

from tests.helpers.running import column, error_of, refused, save


def kept(values, condition):
    return column(f"cat {save({'x': values})} --where '{condition}'", "x")


@pytest.mark.usefixtures("tiny_batches")
def test_ranking_names_the_cell_that_made_numbers_text():
    Path("in.csv").write_text("id,loss\na,9.5\nb,100.2\nc,-\nd,30.5\n")
    assert "'-' (in.csv, row 2)" in refused("cat in.csv --top 2 --by loss")
    Path("in.csv").write_text("id,loss\na,9.5\nb,100.2\nc,\nd,30.5\n")
    assert column("cat in.csv --top 2 --by loss", "id") == ["b", "d"]


@pytest.mark.parametrize(
    "texts",
    [
        ["9", "10"],
        ["9.5", "10.5"],
        ["3/4/2024", "11/25/2024"],
        ["$9.50", "$10.00"],
        ["9:05", "10:00"],
        ["9 ms", "10 ms"],
    ],
)
def test_text_that_letters_would_put_out_of_order(texts):
    save({"x": texts, "y": texts[::-1]})
    refused("cat in.parquet --top 1 --by x")
    refused("cat in.parquet --where 'x < y'")
    refused(f"cat in.parquet --where 'x < \"{texts[1]}\"'")


@pytest.mark.parametrize(
    "texts", [["009", "010"], ["09:05", "10:00"], ["ann", "bob"], ["2024-03-04", "2024-11-25"]]
)
def test_text_that_letters_do_put_in_order(texts):
    assert kept([*texts, None], f'x < "{texts[1]}"') == texts[:1]
    assert column("cat in.parquet --top 1 --by x", "x") == texts[1:]


@pytest.mark.parametrize("sign", ["<", "=="])
@pytest.mark.parametrize("day", ["3/4/2024", "4 Mar 2024", "2024-3-4"])
def test_dates_must_be_iso_dates(sign, day):
    save({"day": [day]})
    assert "ISO dates" in error_of(f"cat in.parquet --where 'day {sign} \"2024-06-01\"'").reason


def test_iso_dates_are_compared_as_times():
    times = ["2024-06-01 13:00", "2024-06-01", "2024-05-31T23:00:00Z"]
    assert kept(times, 'x < "2024-06-01T12:00"') == times[1:]
    assert kept(times, 'x < "2024-06"') == times[2:]
    assert kept(["2024-06-01T13:00+02:00"], 'x < "2024-06-01T12:00Z"')
    assert kept(["007", "7", "x"], 'x == "7"') == ["7"]


@pytest.mark.usefixtures("tiny_batches")
def test_iso_dates_are_ranked_as_times():
    for times in (
        ["2024-10-27 02:30+02:00", "2024-10-27 02:10+01:00"],
        ["2024-06-01T09:00", "2024-06-01 10:00"],
    ):
        assert column(f"cat {save({'x': times})} --top 1 --by x", "x") == times[1:]
    assert "'NA'" in refused(f"cat {save({'x': ['2024-06-01', 'NA']})} --top 1 --by x")


@pytest.mark.parametrize("levels", [["low", "medium", "high"], ["10", "9", "100"]])
def test_ordered_categories(levels):
    low, medium, high = levels
    values = pa.DictionaryArray.from_arrays(pa.array([2, 0, None, 1]), levels, ordered=True)
    assert kept(values, f'x < "{medium}"') == [low]
    assert kept(values, f'"{medium}" <= x') == [high, medium]
    assert column("cat in.parquet --top 2 --by x", "x") == [high, medium]
    assert column(f"eval 'z = x' in.parquet --where 'z > \"{medium}\"'", "z") == [high]
    assert re.search(
        "'m'.*ordered categories", error_of("cat in.parquet --where 'x < \"m\"'").reason
    )
