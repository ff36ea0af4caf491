"""URIs, on file systems that need no server. tests/services has a real one."""

import json
import os
import shlex
import threading
import traceback
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from fsspec.implementations.local import LocalFileSystem

import seqtool
from seqtool.cli import cli
from seqtool.errors import SeqtoolError
from seqtool.storage.remote import parse_uri
from tests.helpers.running import column, invoke, save
from tests.support import process


class Store(pa.fs.FSSpecHandler):
    """Keeps each URI's files in the current folder, or in other/ if it has that word."""

    def __init__(self):
        super().__init__(LocalFileSystem(auto_mkdir=True))

    def get_file_info_selector(self, selector):
        return pa.fs.LocalFileSystem().get_file_info(selector)


@pytest.fixture(autouse=True)
def roots(monkeypatch):
    """Stands in for every store. Gives the URIs for which a file system was asked."""
    asked = []

    def filesystem(root):
        asked.append(root)
        return pa.fs.PyFileSystem(Store()), os.path.abspath("other" if "other" in root else "")

    monkeypatch.setattr("seqtool.storage.remote._filesystem", filesystem)
    return asked


SECRET_URIS = [
    "s3://hush:hush/hush+hush@bucket/x.parquet",
    "s3://hush:123/hush@bucket/x.parquet",
    "s3://hush:hush?hush#hush@hush@bucket/x.parquet",
    "S3://hush:hush@bucket/x.parquet",
    "abfs://bucket/x.parquet?sv=hush&sig=hush/hush@hush%3D",
    "abfs://bucket/x.parquet and more?sig=hush",
]
UNCLEAR_URIS = ["s3://hush:hush@hush/hush@bucket/x.parquet", "s3://hush:hush@hush?hush@bucket/x"]


@pytest.mark.parametrize("uri", SECRET_URIS + UNCLEAR_URIS)
@pytest.mark.parametrize(
    "command",
    [
        "cat '{}'",
        "cat in.parquet '--output={}' --format jsonl",
        "cat in.parquet '-o{}' --format parquet --resume",
        "enumerate --win 2 long.parquet '--output={}' --format parquet",
        "ctc-decode in.parquet --vocab '{}'",
        "enumerate in.parquet --win '{}'",
        "cat in.parquet '--format={}'",
        "cat in.parquet --keep '{}' -o out.parquet",
        "kernels '{}'",
        "'{}'",
    ],
)
def test_no_message_shows_a_secret(uri, command):
    save({"tokens": [[1]]})
    save({"id": [1, 1], "token": [1, 2]}, "long.parquet")
    said = CliRunner().invoke(cli, shlex.split(command.format(uri))).stderr
    assert said
    assert "hush" not in said
    assert not list(Path().glob("*:"))


@pytest.mark.parametrize("uri", SECRET_URIS)
def test_no_exception_shows_a_secret(uri):
    with pytest.raises(SeqtoolError, match=r"://bucket/x\.parquet") as caught:
        seqtool.read_vocabulary(uri)
    assert "hush" not in repr(caught.value) + "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("uri", "root"),
    [
        ("S3://bucket/a@b.parquet?x=c@d", "s3://bucket/?x=c@d"),
        ("s3://key:a/b+c@bucket/in.parquet", "s3://key:a%2Fb%2Bc@bucket/"),
        ("s3://key:a%2Fb@bucket/in.parquet?x=c%40d", "s3://key:a%2Fb@bucket/?x=c%40d"),
        ("hdfs://node:8020/a@b.parquet", "hdfs://node:8020/"),
    ],
)
def test_where_a_uri_leads(roots, uri, root):
    save({"n": [1]})
    save({"n": [1]}, "a@b.parquet")
    assert column(f"cat {uri}", "n") == [1]
    assert set(roots) == {root}


def test_a_password_whose_end_is_unclear(roots):
    save({"n": [1]})
    assert "%40" in invoke("cat s3://key:a@b/c@bucket/in.parquet", 2)
    assert not roots
    assert column("cat s3://key:a%40b/c@bucket/in.parquet", "n") == [1]
    assert set(roots) == {"s3://key:a%40b%2Fc@bucket/"}


def test_a_vocabulary_at_a_uri():
    Path("vocab.json").write_text(json.dumps({"<pad>": 0, "A": 1}))
    assert seqtool.read_vocabulary("s3://bucket/vocab.json?x=y").tokens == ["<pad>", "A"]
    save({"logits": [[[0.0, 9.0]]]})
    assert column("ctc-decode in.parquet --vocab s3://bucket/vocab.json", "hypothesis") == ["A"]


@pytest.mark.parametrize(
    ("source", "output", "is_same"),
    [
        ("abfs://a@x/in.parquet", "abfs://other@x/in.parquet", False),
        ("abfs://a@x/in.parquet?sig=1", "abfss://a@x/in.parquet?sig=2", True),
        (
            "s3://x/in.parquet?endpoint_override=a",
            "s3://x/in.parquet?endpoint_override=other",
            False,
        ),
        ("s3://x/in.parquet?endpoint_override=a:1", "s3://x/in.parquet", True),
        ("s3://a:b@x/in.parquet", "S3://x/in.parquet?region=c", True),
    ],
)
def test_one_place_or_two(monkeypatch, source, output, is_same):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://a:1")
    save({"n": [1]})
    assert ("also an input" in invoke(f"cat {source} -o {output}", 2 * is_same)) == is_same


def test_listed_names_may_hold_any_character():
    os.mkdir("in")
    names = sorted(["a?b=c.parquet", "a#b.parquet", "a@b.parquet", "a%3Fb.parquet", "a?d"])
    for number, name in enumerate(names):
        save({"n": [number]}, pa.OSFile(f"in/{name}", "w"))
    assert column("cat s3://key:password@bucket/in?x=y", "n") == [0, 1, 2, 3, 4]
    invoke("cat s3://bucket/in -o s3://bucket/out/")
    assert sorted(os.listdir("out")) == names


def test_listed_shards_come_in_the_order_of_their_numbers():
    os.mkdir("in")
    for number in (1, 2, 10):
        save({"n": [number]}, f"in/part-{number}.parquet")
    assert column("cat s3://bucket/in", "n") == [1, 2, 10]


def test_shards_without_extensions_are_probed_together(monkeypatch):
    os.mkdir("in")
    for number in range(4):
        save({"n": [number]}, f"in/00{number}_0")
    together, waiting, open_ = threading.Barrier(4, timeout=10), [1] * 4, Store.open_input_file

    def open_together(self, path):
        if waiting:
            waiting.pop()
            together.wait()
        return open_(self, path)

    monkeypatch.setattr(Store, "open_input_file", open_together)
    assert column("cat s3://bucket/in", "n") == [0, 1, 2, 3]


def test_an_empty_object_may_mark_a_folder(monkeypatch):
    os.makedirs("in/2024")
    save({"n": [1]}, "in/2024/000_0")
    listing = Store.get_file_info_selector

    def with_markers(self, selector):
        paths = [f"{selector.base_dir}/{name}" for name in ("2024", "2024_$folder$", "day=1")]
        markers = [pa.fs.FileInfo(path, pa.fs.FileType.File, size=0) for path in paths]
        return listing(self, selector) + markers

    monkeypatch.setattr(Store, "get_file_info_selector", with_markers)
    assert column("cat s3://bucket/in", "n") == [1]


def test_an_azure_host_that_names_only_the_account(monkeypatch):
    monkeypatch.setattr("seqtool.storage.remote._filesystem", pa.fs.FileSystem.from_uri)
    uri = parse_uri(text := "abfs://account@127.0.0.1:1/container/x?credential_kind=anonymous")
    assert uri.on_file_system()[1] == pa.fs.FileSystem.from_uri(text)[1] == "container/x"


def test_a_store_that_cannot_rename(monkeypatch):
    def move(self, source, destination):
        raise NotImplementedError

    monkeypatch.setattr(Store, "move", move)
    invoke(f"cat {save({'n': [1]})} -o abfs://container/out/x.parquet")
    assert os.listdir("out") == ["x.parquet"]
    assert pq.read_table("out/x.parquet").to_pydict() == {"n": [1]}


@pytest.mark.parametrize(("files", "size"), [(3, "too much"), (40, "about")])
def test_an_object_too_large_for_s3(monkeypatch, files, size):
    monkeypatch.setattr("seqtool.storage.outputs._S3_OBJECT_BYTES", 10_000, raising=False)
    os.mkdir("in")
    for number in range(files):
        save({"text": ["x" * 4000]}, f"in/{number}.parquet")
    said = invoke("cat in --threads 1 -o s3://bucket/all.jsonl", 1)
    assert f"would take {size}" in said
    assert "10 kB to one S3 object" in said
    invoke("cat in --format jsonl -o s3://bucket/shards/")
    assert len(os.listdir("shards")) == files


def test_a_missing_package_is_named():
    # The current folder comes first on the path of `python -m`, so this hides the real one.
    Path("huggingface_hub.py").write_text("raise ImportError")
    run = process("cat", "hf://datasets/a/b/x.parquet", env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert run.returncode == 1
    assert b"a package for hf:// is missing" in run.stderr
    assert b"huggingface_hub" in run.stderr


def test_arrays_at_a_uri():
    os.mkdir("in")
    np.save("in/_a.npy", [1, 2])
    np.savez("in/many.npz", b=[3], c=[4])
    assert column("cat s3://bucket/in", "id") == ["_a", "b", "c"]
    assert column("cat s3://bucket/in/many.npz", "tokens") == [[3], [4]]
