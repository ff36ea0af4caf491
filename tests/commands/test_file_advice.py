"""Following the advice in an error about files gives the right answer."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import seqtool
from seqtool.cli import cli
from seqtool.errors import DataError, UsageError
from tests.helpers.running import column, error_of, invoke, refused, save
from tests.support import process

RUN = "enumerate --win 2"
WINDOWS = [[[1, 2], [2, 0]]]


@pytest.fixture(autouse=True)
def shard(in_an_empty_folder):
    os.mkdir("in")
    save({"id": [7], "tokens": [[1, 2]]}, "in/a.parquet")


@pytest.mark.parametrize(
    ("wrong", "advice", "mended", "written"),
    [
        ("in -o x", "end it in .parquet", "in -o x.parquet", "x.parquet"),
        ("in -o x", "in / for a folder", "in -o x/", "x/a.parquet"),
        ("in -o x", "give --format", "in -o x --format parquet", "x"),
        ("in -o ''", "give a file", "in -o x.parquet", "x.parquet"),
        ("in -o in/x.parquet", "write it elsewhere", "in -o x.parquet", "x.parquet"),
        ("in -o in/", "give --in-place instead", "in --in-place", "in/a.parquet"),
        ("in --in-place -o x.pq", "drop it", "in -o x.pq", "x.pq"),
        ("in --in-place -o x.pq", "drop -o", "in --in-place", "in/a.parquet"),
        ("in --in-place --keep id", "--drop", "in --in-place --drop tokens", "in/a.parquet"),
        ("in --in-place --keep id", "-o instead of", "in -o x.pq --keep id", "x.pq"),
        ("in --in-place --resume", "FOLDER/ instead of", "in -o x/ --resume", "x/a.parquet"),
        ("in -o x.ctm", "give -o FILE.parquet", "in -o x.parquet", "x.parquet"),
    ],
)
def test_outputs(wrong, advice, mended, written):
    assert advice in invoke(f"{RUN} {wrong}", 2)
    invoke(f"{RUN} {mended}")
    assert pq.read_table(written)["windows"].to_pylist() == WINDOWS


def test_in_place_is_not_advised_where_it_does_something_else():
    shutil.copy("in/a.parquet", "b.parquet")
    Path("vocab.txt").write_text("<blank>\na\n")
    for command in (
        "cat in/a.parquet b.parquet -o b.parquet",
        "ctc-decode b.parquet --vocab vocab.txt -o vocab.txt --format tsv",
    ):
        assert invoke(command, 2).endswith("write another file\n")
    assert column("cat in/a.parquet b.parquet", "id") == [7, 7]


def test_shards_of_a_format_that_only_one_command_writes():
    invoke("pad in -o a.npz")
    assert re.search(
        "-o FOLDER/.*--format parquet", error_of(f"{RUN} a.npz -o out/", UsageError).remedy
    )
    invoke(f"{RUN} a.npz -o out/ --format parquet")
    assert column("cat out", "windows") == WINDOWS


@pytest.mark.parametrize("format_", ["parquet", "jsonl"])
def test_failed_shards(format_):
    Path("in/b.parquet").touch()
    command = f"{RUN} in -o out/ --format {format_}"
    said = invoke(command, 1)
    shutil.copy("in/a.parquet", "in/b.parquet")
    invoke(command + " --resume" * ("--resume" in said))
    assert column(f"cat out/a.{format_} out/b.{format_}", "windows") == WINDOWS * 2


@pytest.mark.parametrize("link", ["in/before", "in/then"])
def test_the_link_is_named_and_not_its_folder(link):
    os.mkdir("in/real")
    save({"id": [8], "tokens": [[3]]}, "in/real/b.parquet")
    os.symlink("real", link)
    os.unlink(re.search(r"(\S+) leads to", refused("cat in"))[1])
    assert column("cat in", "id") == [7, 8]


def test_folders_that_are_not_read():
    os.mkdir("text")
    Path("text/a.json").write_text('{"id": 1}')
    assert "one by one" in refused("cat text")
    assert column("cat text/a.json", "id") == [1]


def test_a_terminal_and_an_appended_file():
    near, far = os.openpty()
    said = process("cat", "in", "--format", "parquet", stdout=far).stderr
    os.close(near), os.close(far)
    assert b"redirect the output" in said
    with open("x.parquet", "ab") as file:
        assert process("cat", "in", "--format", "parquet", stdout=file).returncode == 0
        assert b"join files with seqtool cat" in process("cat", "in", stdout=file).stderr
    assert column("cat x.parquet in", "id") == [7, 7]


def test_vocabularies():
    tokens = {"<pad>": 0, "é": 1}
    path = Path("vocab.json")
    path.write_text(json.dumps({"fr": tokens, "en": {"<pad>": 0, "e": 1}}))
    with pytest.raises(seqtool.UsageError, match=r"`language=`.*'fr', 'en'"):
        seqtool.read_vocabulary(path)
    assert seqtool.read_vocabulary(path, language="fr").tokens == list(tokens)
    path.write_bytes(json.dumps(tokens, ensure_ascii=False).encode("latin-1"))
    with pytest.raises(DataError, match="UTF-8; save it"):
        seqtool.read_vocabulary(path)
    path.write_bytes(json.dumps(tokens, ensure_ascii=False).encode())
    assert seqtool.read_vocabulary(path).tokens == list(tokens)


def test_ray_without_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    command = f"{RUN} in -o out/ --ray local --device"
    assert "--device cpu or cuda" in invoke(f"{command} cuda:1", 2)
    assert "its extra `ray`" in invoke(f"{command} cpu", 1)


def test_a_bug_and_a_misspelt_command(monkeypatch):
    assert "Did you mean 'enumerate'?" in invoke("enumerat --win 2 in", 2)
    monkeypatch.setattr("seqtool.run.task.write_all", None)
    arguments = ["cat", "in", "-o", "x.parquet"]
    assert "SEQTOOL_DEBUG=1" in CliRunner(env={"SEQTOOL_DEBUG": ""}).invoke(cli, arguments).stderr
    assert isinstance(CliRunner().invoke(cli, arguments).exception, TypeError)
