"""Inputs and outputs on a real S3-compatible server, MinIO."""

import gzip
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

from tests.helpers.running import save
from tests.services.servers import KEY, SECRET
from tests.support import SAMPLES, SEQTOOL, process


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


def put(store, name, data):
    with store.open_output_stream(f"bucket/{name}", compression=None) as file:
        file.write(data)


def test_a_secret_with_a_slash_signs_in(store, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "unknown")
    said = seqtool(f"cat {save({'n': [1]})} --output=S3://{KEY}:{SECRET}@bucket/signed.parquet")
    assert "1 row to s3://bucket/signed.parquet" in said


def test_odd_names_and_a_lost_shard(store):
    keys = sorted(["a?b=c.parquet", "a#b.parquet", "a@b.parquet", "a%3Fb.parquet", "0?0"])
    for number, key in enumerate(keys):
        put(store, f"odd/{key}", Path(save({"n": [number]})).read_bytes())
    put(store, "odd/README", b"")
    put(store, "odd/day_$folder$", b"")
    store.create_dir("bucket/odd/day")
    seqtool("cat s3://bucket/odd -o s3://bucket/copy/")
    assert names(store, "copy") == keys
    seqtool("cat s3://bucket/copy -o all.parquet")
    assert pq.read_table("all.parquet").to_pydict() == {"n": [0, 1, 2, 3, 4]}
    put(store, "odd/001_0", b"")
    assert "s3://bucket/odd/001_0: it is empty" in seqtool("cat s3://bucket/odd -o all.parquet", 1)


def test_a_vocabulary_and_compressed_output(store):
    put(store, "vocab.txt", b"<blank>\nA\n")
    save({"logits": [[[0.0, 9.0]]]})
    seqtool("ctc-decode in.parquet --keep= --vocab s3://bucket/vocab.txt -o s3://bucket/x.tsv.gz")
    written = gzip.decompress(store.open_input_file("bucket/x.tsv.gz").read())
    assert written == b"decoded\thypothesis\n[1]\tA\n"


def test_an_object_that_is_replaced_during_the_run(store):
    put(store, "changing.parquet", Path(save({"n": [1]})).read_bytes())
    os.mkfifo("pipe")
    command = [*SEQTOOL, "cat", "s3://bucket/changing.parquet", "pipe", "-o", "out.parquet"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as run:
        with open("pipe", "w") as pipe:  # Opens once the first input's schema has been read.
            put(store, "changing.parquet", Path(save({"n": [2], "m": [3]})).read_bytes())
            pipe.write('{"n": 4}')
        assert b"changing.parquet changed during the run" in run.stderr.read()
    assert not os.path.exists("out.parquet")


def test_a_language_model_and_its_folder(store):
    files = {"3gram.arpa": (SAMPLES / "words.arpa").read_bytes(), "attrs.json": b'{"beta": 3}'}
    for name, content in files.items():
        with store.open_output_stream(f"bucket/model/language_model/{name}") as file:
            file.write(content)
    command = f"ctc-decode {SAMPLES}/speech.parquet --vocab {SAMPLES}/vocab.json --nbest 1"
    seqtool(f"{command} --lm s3://bucket/model/ -o there.parquet")
    seqtool(f"{command} --lm {SAMPLES}/words.arpa --beta 3 -o here.parquet")
    assert pq.read_table("there.parquet") == pq.read_table("here.parquet")
