"""--join on a real Ray cluster, and from a real object store."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.helpers.running import column, invoke, save
from tests.services.servers import on_ray, tables


def test_on_ray_as_here(cluster):
    os.mkdir("in")
    for number, ids in enumerate([["a", "b"], ["b", "x"], ["c"]]):
        save({"id": ids}, f"in/{number}.parquet")
    Path("text").write_text("d/a.wav A\nd/b.wav B\nc C\nd D\n")
    command = "cat in --join text --on-error null"
    said = on_ray(f"{command} -o there/", cluster[0])
    assert "1 row failed" in said
    assert "1 row of text unused" in said
    assert column("cat there", "text") == ["A", "B", "B", None, "C"]
    invoke(f"{command} -o here/")
    assert tables("there") == tables("here")
    assert "3 shards skipped" in invoke(f"{command} -o there/ --resume")


def test_from_an_object_store(store):
    save({"id": ["s/a", "b"]})
    side = pa.table({"id": ["b", "s/a"], "text": ["B", "A"]})
    pq.write_table(side, "bucket/side/0.parquet", filesystem=store)
    for name, content in {
        "t/s/a.txt": b"A\n",
        "t/more/text": b"b B\n",
        "all": b"b B\ns/a A",
    }.items():
        with store.open_output_stream(f"bucket/{name}") as file:
            file.write(content)
    for path in ("side", "side/0.parquet", "t", "t/", "all"):
        assert column(f"cat in.parquet --join s3://bucket/{path}", "text") == ["A", "B"]
    said = invoke("cat in.parquet --join s3://bucket/side -o s3://bucket/side/0.parquet", 2)
    assert "inside the input folder" in said
