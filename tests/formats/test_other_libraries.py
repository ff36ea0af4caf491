"""Files as other libraries save them, and those libraries on what seqtool makes of them."""

import datetime
import decimal
import re
import uuid
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import ChunkField, FileField, GroupField, MetaField, read_footer
from tests.helpers.running import column, error_of, invoke, refused, result, save, text
from tests.support import SHARED, read_jsonl

TOKENS = [[1, 2], [], [3]]
WINDOWS = [[[1, 2], [2, 0]], [], [[3, 0]]]
ENUMERATE = "enumerate --win 2 in.parquet -o out.parquet"


@pytest.mark.parametrize("path", sorted(SHARED.glob("writers/*.parquet")), ids=lambda p: p.stem)
def test_every_writer(shared, path):
    expected = read_jsonl(shared / "writers/expected.jsonl")
    windows = result(f"enumerate --win 2 {path}").sort_by("id")["windows"]
    assert windows.to_pylist() == [row["windows_2"] for row in expected]
    losses = result(f"ctc-loss {path} --grad").sort_by("id")["loss"]
    np.testing.assert_allclose(losses, [row["loss"] for row in expected], atol=1e-6)


@pytest.mark.parametrize("path", sorted(SHARED.glob("parquet-testing/*")), ids=lambda p: p.stem)
def test_legacy_list_encodings(path):
    original = pq.read_table(path)
    assert result(f"cat {path}").equals(original)
    for field in original.schema:
        if pa.types.is_list(field.type) and not any(
            k in str(field.type) for k in ("string", "map")
        ):
            same = column(f"activate identity {path} -c {field.name}", field.name)
            assert same == original[field.name].to_pylist()


def test_pandas():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"tokens": TOKENS, "kind": pd.Categorical(["x", "y", "x"])})
    frame["count"] = pd.array([1, None, 3], "Int64")
    for index in (pd.Index(["a", "b", "c"], name="key"), pd.Index([5, 3, 9]), pd.RangeIndex(7, 10)):
        frame.set_axis(index).to_parquet("in.parquet")
        invoke(ENUMERATE)
        read = pd.read_parquet("out.parquet")
        pd.testing.assert_frame_equal(read.drop(columns="windows"), pd.read_parquet("in.parquet"))
        assert [[list(window) for window in row] for row in read["windows"]] == WINDOWS
        invoke("activate relu in.parquet --drop kind -o out.parquet")
        assert list(pd.read_parquet("out.parquet").index) == list(index)
        invoke("cat in.parquet --head 2 -o out.parquet")
        assert list(pd.read_parquet("out.parquet").index) == list(index[:2])
        invoke("cat in.parquet --keep count -o out.parquet")
        assert pd.read_parquet("out.parquet").dtypes.to_dict() == {"count": "Int64"}


def test_pandas_ids_that_are_only_metadata():
    pd = pytest.importorskip("pandas")
    for name, start in (("a", 10), ("b", 20)):
        pd.DataFrame({"tokens": TOKENS}, pd.RangeIndex(start, start + 3, name="id")).to_parquet(
            name
        )
    assert column("unpack a", "id") == [10, 10, 11, 12]
    invoke("enumerate --win 2 a b -o out.parquet")
    index = pd.read_parquet("out.parquet").index
    assert (index.name, list(index)) == ("id", [10, 11, 12, 20, 21, 22])


def test_pandas_labels_that_are_not_text():
    pd = pytest.importorskip("pandas")
    pd.DataFrame({0: TOKENS}).to_parquet("in.parquet")
    invoke(ENUMERATE)
    assert list(pd.read_parquet("out.parquet")) == ["0", "windows"]


def test_categories_that_outgrow_their_codes():
    names = [f"kind {i}" for i in range(200)]
    type_ = pa.dictionary(pa.int8(), pa.string())
    parts = [pa.table({"kind": pa.array(half, type_)}) for half in (names[:100], names[100:])]
    assert column(f"cat {save(parts[0], 'a')} {save(parts[1], 'b')}", "kind") == names
    save(pa.concat_tables(parts), row_group_size=100)
    invoke("cat in.parquet -o out.parquet")
    assert pq.read_table("out.parquet")["kind"].to_pylist() == names


@pytest.mark.parametrize(
    ("moment", "unit"),
    [
        ("2020-12-31T01:02:03.123456789", "ns"),
        ("2020-12-31T01:02:03.123456", "us"),
        ("9999-12-31", "us"),
        ("1500-12-31", "us"),
    ],
)
def test_old_style_timestamps(moment, unit):
    moments = pa.array(np.array([moment], f"datetime64[{unit}]"))
    save({"when": moments}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert result("cat in.parquet")["when"].chunk(0).equals(moments)


def test_text_as_polars_keeps_it():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"id": ["a", "b"], "tokens": [[1, 2], [3]], "kinds": [["x"], []]})
    frame.cast({"kinds": pl.List(pl.Categorical)}).write_ipc("in.arrow")
    invoke("unpack in.arrow -c tokens -o long.arrow")
    assert result("pack long.arrow --by id").to_pylist() == frame.to_dicts()
    assert '"kinds":["x"]' in text("cat in.arrow", "jsonl")


@pytest.mark.usefixtures("tiny_batches")
def test_records_of_text_as_polars_keeps_them():
    rows = [{"r": {"a": f"text {i}"}, "lists": [{"a": "x"}] * i} for i in range(5)]
    pytest.importorskip("polars").DataFrame(rows).write_ipc("in.arrow")
    assert result("cat in.arrow").to_pylist() == rows


def test_polars():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(
        {"tokens": TOKENS, "kind": pl.Series(["x", "y", "x"], dtype=pl.Enum(["y", "x"]))}
    )
    frame.write_parquet("in.parquet")
    frame.write_ipc("in.arrow")
    for source in ("in.parquet", "in.arrow"):
        for output, read in (("out.parquet", pl.read_parquet), ("out.arrow", pl.read_ipc)):
            invoke(f"enumerate --win 2 {source} -o {output}")
            assert read(output).drop("windows").schema == frame.schema
            assert read(output).drop("windows").equals(frame)
            assert read(output)["windows"].to_list() == WINDOWS


def test_duckdb():
    duckdb = pytest.importorskip("duckdb")
    others = "uuid() AS u, 1.50::DECIMAL(4, 2) AS d, '{}'::JSON AS j"
    others += ", TIME '01:02:03' AS t, MAP {1: 2} AS m"
    others += ", INTERVAL 3 DAYS AS i, TIMETZ '01:02:03+00' AS z, 5::VARIANT AS v"
    duckdb.sql(f"COPY (SELECT unnest({TOKENS}) AS tokens, {others}) TO 'in.parquet'")
    invoke(ENUMERATE)
    before, after = (
        duckdb.sql("FROM 'in.parquet'"),
        duckdb.sql("SELECT * EXCLUDE windows FROM 'out.parquet'"),
    )
    assert (after.types, after.fetchall()) == (before.types, before.fetchall())
    assert [row for (row,) in duckdb.sql("SELECT windows FROM 'out.parquet'").fetchall()] == WINDOWS


def test_hugging_face(tmp_path):
    datasets = pytest.importorskip("datasets")
    features = datasets.Features(
        tokens=datasets.List(datasets.Value("int32")),
        kind=datasets.ClassLabel(names=["no", "yes"]),
        logits=datasets.Array2D((None, 2), "float32"),
    )
    rows = {"tokens": TOKENS, "kind": [0, 1, 0], "logits": [[[-1, 2]]] * 3}
    datasets.Dataset.from_dict(rows, features).to_parquet("in.parquet")

    def read(command):
        invoke(f"{command} in.parquet -o out.parquet")
        return datasets.Dataset(pq.read_table("out.parquet"))

    windows = read("enumerate --win 2")
    assert list(windows["windows"]) == WINDOWS
    assert {name: windows.features[name] for name in features} == features
    activated = read("activate relu")
    assert (activated.features, list(activated["logits"])) == (features, [[[0, 2]]] * 3)
    assert read("activate relu -c tokens").features["tokens"].feature.dtype == "float64"


def test_awkward():
    ak = pytest.importorskip("awkward")
    tokens = ak.with_parameter(ak.Array(TOKENS), "unit", "word")
    original = ak.zip({"tokens": tokens, "x": [[-1.0], [None], []]}, depth_limit=1, with_name="Row")
    ak.to_parquet(original, "in.parquet")
    invoke(f"{ENUMERATE} --on-error null")
    read = ak.from_parquet("out.parquet")
    assert (read.windows.to_list(), read.error.to_list()) == (WINDOWS, [None] * 3)
    assert (read.tokens.to_list(), read.x.to_list()) == (TOKENS, original.x.to_list())
    invoke("cat in.parquet -o out.parquet")
    assert ak.from_parquet("out.parquet").type == original.type
    invoke("activate relu in.parquet -c tokens --drop x -o out.parquet")
    assert ak.from_parquet("out.parquet").tokens.to_list() == TOKENS
    invoke("unpack in.parquet -c tokens --drop x --offsets o -o out.parquet")
    assert ak.from_parquet("out.parquet").o.to_list() == [0, 2, 2, 3]


@pytest.mark.parametrize("name", ["in.parquet", "in.arrow"])
@pytest.mark.usefixtures("tiny_batches")
def test_carried_columns_keep_type_and_value(name):
    moment = datetime.datetime(2020, 1, 2, 3, 4, 5)
    save(
        {
            "tokens": [[1], None],
            "big": pa.array([2**64 - 1, None], pa.uint64()),
            "when": pa.array([moment, None], pa.timestamp("ns", "Asia/Tokyo")),
            "long": pa.array([5, None], pa.duration("ms")),
            "money": [decimal.Decimal("1.10"), None],
            "half": pa.array([0.5, None], pa.float16()),
            "bytes": [b"\xff", None],
            "kind": pa.array(["x", "y"]).dictionary_encode(),
            "uuid": pa.array([uuid.UUID(int=1).bytes, None], pa.uuid()),
            "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
            "a": [{"b": [1.5]}, None],
            "a.b": [1, 2],
        },
        name,
    )
    read = pq.read_table if name.endswith("parquet") else lambda p: pa.ipc.open_file(p).read_all()
    invoke(f"enumerate --win 1 {name} -o out-{name}")
    assert read(f"out-{name}").drop_columns("windows").equals(read(name))
    assert result(f"cat {name} --keep a.b").to_pydict() == {"a.b": [1, 2]}


def test_row_groups_are_joined_into_one_file(monkeypatch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 2000)
    monkeypatch.setattr("seqtool.formats.parquet.writer.ParquetWriter.group_bytes", 2000)
    table = pa.table(
        {"id": range(3000), "text": [f"t{i % 7}" for i in range(3000)], "x": [[0.5, 1]] * 3000}
    )
    invoke(f"cat {save(table)} -o out.parquet --threads 3")
    assert pq.read_metadata("out.parquet").num_row_groups > 10
    assert pq.read_table("out.parquet", page_checksum_verification=True).equals(table)
    assert pq.read_table("out.parquet", filters=[("id", "=", 2500)])["id"].to_pylist() == [2500]
    assert pytest.importorskip("polars").read_parquet("out.parquet").to_dicts() == table.to_pylist()
    assert (
        pytest.importorskip("duckdb").sql("FROM 'out.parquet'").arrow().read_all().to_pylist()
        == table.to_pylist()
    )


def test_dictionaries_that_change_fit_one_arrow_file():
    for name, values in (("a", ["x", "y"]), ("b", ["z", "x"])):
        save({"kind": pa.array(values).dictionary_encode()}, f"{name}.parquet")
    invoke("cat a.parquet b.parquet -o out.arrow")
    assert pa.ipc.open_file("out.arrow").read_all()["kind"].to_pylist() == ["x", "y", "z", "x"]


def test_partitioned_folders():
    for folder, tokens in (
        ("n=1/code=007", [[1]]),
        ("n=2/code=a%2Fb", [[]]),
        ("n=3/code=__HIVE_DEFAULT_PARTITION__", [[2]]),
    ):
        Path("in", folder).mkdir(parents=True)
        save({"tokens": tokens}, f"in/{folder}/part.parquet")
    for litter in ("_SUCCESS", ".part.parquet.crc", "README.md", "_metadata"):
        Path("in", litter).write_text("PAR1")
    assert result("enumerate --win 1 in --drop tokens").to_pydict() == {
        "n": [1, 2, 3],
        "code": ["007", "a/b", None],
        "windows": [[[1]], [], [[2]]],
    }
    assert result("cat in --keep n").to_pydict() == {"n": [1, 2, 3]}
    invoke("enumerate --win 1 in -o out/")
    assert pq.read_schema("out/n=1/code=007/part.parquet").names == ["tokens", "windows"]
    Path("in/_delta_log").mkdir()
    assert "Delta Lake" in refused("cat in")


def test_other_names_and_links_in_a_folder():
    Path("in").mkdir()
    for number, name in enumerate(["000000_0", "a.parquet", "b.parquet.gzip", "c.parquet.bak"]):
        save({"n": [number]}, f"in/{name}")
    assert column("cat in", "n") == [0, 1, 2]
    Path("in/self").symlink_to(".")
    assert re.search("in/self .*already read", error_of("cat in").reason)


def test_inputs_must_agree():
    save({"id": [1], "tokens": [[1]]}, "a.parquet")
    save({"tokens": [[]], "id": [None]}, "blank.parquet")
    assert result("cat blank.parquet a.parquet").to_pydict() == {
        "tokens": [[], [1]],
        "id": [None, 1],
    }
    save({"id": ["x"], "tokens": [[1]]}, "b.parquet")
    error = error_of("cat a.parquet b.parquet")
    assert error.source == "a.parquet and b.parquet disagree"
    assert re.search("'id'.*int64.*string", error.reason)
    save({"tokens": [[1]]}, "c.parquet")
    error = error_of("cat c.parquet a.parquet")
    assert error.source == "c.parquet and a.parquet disagree"
    assert re.search("only a.parquet.*'id'", error.reason)


@pytest.mark.parametrize("rows", [10, 200_000])
def test_duckdbs_null_arrays_are_not_called_damage(rows):
    query = f"select i, if(i % 3 = 0, null, [i, i]::FLOAT[2]) x from range({rows}) t(i)"
    duckdb.sql(query).write_parquet("in.parquet")
    said = refused("cat in.parquet")
    assert "x::FLOAT[]" in said
    assert "damaged" not in said
    assert len(result("cat in.parquet --drop x")) == rows
    duckdb.sql(f"select x::FLOAT[] x from ({query})").write_parquet("in.parquet")
    assert column("cat in.parquet --head 2", "x") == [None, [1, 1]]


def test_an_interval_has_no_statistics():
    duckdb.sql("select interval 3 day x, 1 n").write_parquet("in.parquet")
    invoke("cat in.parquet -o out.parquet")
    with pa.OSFile("out.parquet") as file:
        [group] = thrift.items(read_footer(file), FileField.ROW_GROUPS)
    metas = [chunk[ChunkField.METADATA][1] for chunk in thrift.items(group, GroupField.CHUNKS)]
    assert [MetaField.STATISTICS in meta for meta in metas] == [False, True]
