"""Inputs and outputs on a real S3-compatible server, MinIO."""

import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

from tests.cli.running import save
from tests.services.servers import free_port, listens, server, wait_until
from tests.support import process

KEY, SECRET = "seqtool-test", "not-a-real-secret"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The server's file system, and the environment that leads seqtool to it."""
    program = shutil.which(os.environ.get("MINIO", "minio"))
    if program is None:
        (pytest.fail if "MINIO" in os.environ else pytest.skip)(
            "needs minio; see make test-services"
        )
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    settings = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    endpoint = f"127.0.0.1:{port}"
    with (
        server(
            [program, "server", folder / "data", "--address", endpoint], settings, folder / "log"
        ),
        pytest.MonkeyPatch.context() as patch,
    ):
        # Otherwise the AWS client would ask a cloud's metadata service for its settings.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://{endpoint}")
        patch.setenv("AWS_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        wait_until(lambda: listens(port) and "API:" in (folder / "log").read_text())
        filesystem = pa.fs.S3FileSystem(
            endpoint_override=endpoint,
            scheme="http",
            region="us-east-1",
            allow_bucket_creation=True,
        )
        filesystem.create_dir("bucket")
        yield filesystem


def seqtool(command, status=0):
    run = process(*command.split())
    assert run.returncode == status, run.stderr
    return run.stderr.decode()


def names(store, folder):
    found = store.get_file_info(pa.fs.FileSelector(f"bucket/{folder}", True, recursive=True))
    return sorted(info.path.removeprefix(f"bucket/{folder}/") for info in found if info.is_file)


def test_folders_in_and_out_with_resume(store):
    for number, name in enumerate(["n=1/a.parquet", "n=x%2Fy/b.parquet", "_tmp/c.parquet"]):
        pq.write_table(pa.table({"tokens": [[number]]}), f"bucket/in/{name}", filesystem=store)
    run = "enumerate --win 2 s3://bucket/in -o s3://bucket/out/ --resume"
    assert "2 rows to 2 files" in seqtool(run)
    assert names(store, "out") == ["n=1/a.parquet", "n=x%2Fy/b.parquet"]
    assert "2 shards skipped" in seqtool(run)
    pq.write_table(pa.table({"tokens": [[5]]}), "bucket/in/n=1/a.parquet", filesystem=store)
    assert "1 shard skipped" in seqtool(run)
    seqtool("cat s3://bucket/out/ --drop tokens -o all.parquet")
    assert pq.read_table("all.parquet").to_pydict() == {
        "windows": [[[5, 0]], [[1, 0]]],
        "n": ["1", "x/y"],
    }
    assert "inside the input folder" in seqtool("cat s3://bucket/in -o s3://bucket/in/x.parquet", 2)
    assert "also an input" in seqtool("cat s3://bucket/in/n=1/a.parquet -o s3://bucket/in/n=1/", 2)


@pytest.mark.parametrize("extension", ["parquet", "arrow", "jsonl"])
def test_a_file_there_and_back(store, extension):
    seqtool(f"cat {save({'n': [1, 2]})} -o s3://bucket/one.{extension}")
    seqtool(f"cat s3://bucket/one.{extension} -o back.parquet")
    assert pq.read_table("back.parquet").to_pydict() == {"n": [1, 2]}


def test_a_failure_midway_leaves_the_old_object(store):
    pq.write_table(pa.table({"old": [1]}), "bucket/kept/in.parquet", filesystem=store)
    rows = 100_000
    values = np.random.default_rng(0).integers(0, 1 << 62, rows * 60)
    tokens = pa.ListArray.from_arrays(
        np.arange(rows + 1) * 60, pa.array(values, mask=values == values[-1])
    )
    save({"tokens": tokens}, use_dictionary=False)
    for output in ("kept/in.parquet", "kept/new.parquet", "kept/"):
        assert f"row {rows - 1}" in seqtool(
            f"enumerate --win 1 in.parquet -o s3://bucket/{output}", 1
        )
    assert names(store, "kept") == ["in.parquet"]
    assert pq.read_table("bucket/kept/in.parquet", filesystem=store).to_pydict() == {"old": [1]}
    seqtool("cat in.parquet -o s3://bucket/large.parquet")
    assert pq.read_table("bucket/large.parquet", filesystem=store).equals(
        pq.read_table("in.parquet")
    )


def test_errors_name_the_place_and_not_the_secret(store):
    assert "s3://bucket/none: there is no such" in seqtool(
        f"cat s3://{KEY}:{SECRET}@bucket/none", 2
    )
    said = seqtool(f"cat {save({'n': [1]})} -o s3://{KEY}:wrong-secret@bucket/x.parquet", 1)
    assert "cannot write s3://bucket/x.parquet" in said
    assert "wrong-secret" not in said
    assert not list(Path().glob("s3*"))
