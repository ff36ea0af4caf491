"""Values keep their meaning when files are joined or spelt out, or else the run is refused."""

import json
import os
import re

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers.running import column, error_of, invoke, refused, result, save, text

pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")


def enum(name, categories):
    pl.DataFrame({"n": 1, "x": pl.Series(categories[:1], dtype=pl.Enum(categories))}).write_parquet(
        name
    )


def listed_enum(name, categories):
    values = pl.Series([categories[:1]], dtype=pl.List(pl.Enum(categories)))
    pl.DataFrame({"n": 1, "x": values}).write_parquet(name)


def labels(name, names):
    features = {"x": {"feature": {"names": names, "_type": "ClassLabel"}, "_type": "List"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    save(pa.table({"n": [1], "x": [[0]]}, metadata=metadata), name)


def period(name, freq):
    pd.DataFrame({"n": 1, "x": pd.period_range("2020-01-01", periods=1, freq=freq)}).to_parquet(
        name
    )


def ordered(name, categories):
    save({"n": [1], "x": pa.DictionaryArray.from_arrays([0], categories, ordered=True)}, name)


def twelve_bytes(name, is_interval):
    if is_interval:
        duckdb.sql(f"copy (select 1::bigint n, interval 2 days x) to '{name}'")
    else:
        save({"n": [1], "x": pa.array([bytes(12)], pa.binary(12))}, name)


@pytest.mark.parametrize(
    ("write", "first", "second"),
    [
        (enum, ["a", "b"], ["c", "b", "z"]),
        (listed_enum, ["a", "b"], ["a", "b", "z"]),
        (labels, ["neg", "pos"], ["pos", "neg"]),
        (period, "M", "D"),
        (ordered, ["lo", "hi"], ["lo", "mid", "hi"]),
        (ordered, ["lo", "hi"], ["hi", "lo"]),
        (twelve_bytes, True, False),
    ],
)
def test_different_meanings_are_not_joined(write, first, second):
    write("a.parquet", first)
    write("b.parquet", second)
    write("same.parquet", first)
    error = error_of("cat a.parquet same.parquet b.parquet")
    assert error.source == "a.parquet and b.parquet disagree"
    assert "column 'x'" in error.reason
    assert column("cat a.parquet same.parquet", "n") == [1, 1]
    if write is not period:  # With pandas loaded, these are two types, which never join.
        assert column("cat a.parquet b.parquet --drop x", "n") == [1, 1]


def test_orders_that_agree_are_joined():
    for name, order in zip("abc", (["lo", "mid"], ["lo", "mid", "hi"], ["mid", "hi"]), strict=True):
        ordered(f"{name}.parquet", order)
    joined = result("cat a.parquet b.parquet c.parquet").to_pandas()["x"]
    assert (list(joined), list(joined.cat.categories)) == (["lo", "lo", "mid"], ["lo", "mid", "hi"])


def test_metadata_without_meaning_is_no_obstacle():
    for number, dtype in enumerate(["int64", "Int64"]):
        table = pa.table(pd.DataFrame({"x": pd.Series([number], dtype=dtype)}))
        field = table.field("x").with_metadata({"PARQUET:field_id": str(number + 1)})
        save(table.cast(table.schema.set(0, field)), f"{number}.parquet")
    assert column("cat 0.parquet 1.parquet", "x") == [0, 1]


@pytest.mark.parametrize(
    ("write", "how", "kind"), [(period, "M", "pandas Period"), (twelve_bytes, True, "INTERVAL")]
)
def test_storage_is_not_passed_off_as_text(write, how, kind):
    write("in.parquet", how)
    for format_ in ("jsonl", "tsv"):
        assert re.search(f"'x'.*{kind}", error_of(f"cat in.parquet --format {format_}").reason)
    assert text("cat in.parquet --drop x", "jsonl") == '{"n":1}\n'
    assert f"<{kind}>" in text("cat in.parquet", "table")


FINE = np.array(["2020-12-31T01:02:03.123456789", "1960-01-01T01:02:03.000000001"], "M8[ns]")
FAR = np.array(["9999-12-31T01:02:03.123456", "1500-01-01T01:02:03.000001"], "M8[us]")
USUAL = FINE.astype("M8[us]")


def save_int96(columns, name):
    return save(columns, name, use_deprecated_int96_timestamps=True, store_schema=False)


@pytest.mark.parametrize("repeats", [1, 400_000])
def test_int96_has_a_unit_for_each_column(repeats, monkeypatch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 1 << 19)
    columns = {"far": FAR, "fine": FINE, "usual": USUAL}
    table = pa.table({name: np.tile(values, repeats) for name, values in columns.items()})
    assert result(f"cat {save_int96(table, 'in.parquet')}").equals(table)


def test_int96_shards_and_their_outputs_join():
    os.mkdir("in")
    for number, values in enumerate([USUAL, FINE, FINE[:0]]):
        save_int96({"t": values}, f"in/{number}.parquet")
    invoke("cat in -o out/")
    for folder in ("in", "out"):
        assert np.array_equal(result(f"cat {folder}")["t"], np.concatenate([USUAL, FINE]))
    save_int96({"t": FAR}, "in/3.parquet")
    error = error_of("cat in")
    assert error.source == "in/3.parquet"
    assert re.search("'t'.*not fit", error.reason)


def test_int96_that_no_unit_holds():
    options = {"use_deprecated_int96_timestamps": True, "compression": "none"}
    save({"n": [1, 2], "t": FAR}, store_schema=False, **options)
    nanoseconds = 3723_123456_000
    with open("in.parquet", "r+b") as file:
        file.seek(file.read().index(nanoseconds.to_bytes(8, "little")))
        file.write((nanoseconds + 1).to_bytes(8, "little"))
    assert re.search("'t'.*nanoseconds and dates", error_of("cat in.parquet").reason)
    assert column("cat in.parquet --drop t", "n") == [1, 2]


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc", "write_ipc_stream"])
@pytest.mark.parametrize(
    "big", [pl.Series([1], dtype=pl.Int128), pl.Series([[1]], dtype=pl.List(pl.Int128))]
)
def test_int128_is_named(method, big):
    getattr(pl.DataFrame({"n": [1], "big": big}), method)("in")
    assert "128-bit integers" in refused("cat in")


def test_parquet_has_a_limit_of_depth():
    def lists(depth):
        type_ = pa.int8()
        for _ in range(depth):
            type_ = pa.list_(type_)
        return pa.table({"n": [1], "deep": pa.array([[[]]], type_)})

    for name in ("in.arrow", "in.parquet"):
        invoke(f"cat {save(lists(49), name)} -o out.parquet")
        assert pq.read_table("out.parquet")["deep"].to_pylist() == [[[]]]
        error = error_of(f"cat {save(lists(50), name)}")
        assert error.source == name
        assert re.search("'deep'.*too deeply.*49 lists", error.reason)
