"""Folders of shards, on this machine."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.errors import UsageError
from tests.helpers.running import column, error_of, invoke, refused, result, save
from tests.support import SAMPLES, SEQTOOL

RUN = "enumerate --win 2 in -o out/"


@pytest.fixture(autouse=True)
def shards(in_an_empty_folder):
    os.makedirs("in/deep")
    for number, name in enumerate(["a", "b", "deep/c"]):
        save({"tokens": [[number]]}, f"in/{name}.parquet")


def inodes():
    return {path.stem: path.stat().st_ino for path in Path("out").rglob("*.*")}


def redone(command):
    before = inodes()
    # While the old files are linked elsewhere, no new file can take an old one's number.
    shutil.copytree("out", "held", copy_function=os.link)
    invoke(f"{command} --resume")
    shutil.rmtree("held")
    return sorted(name for name, inode in inodes().items() if before.get(name) != inode)


def test_each_input_gets_an_output():
    assert "3 rows to 3 files" in invoke(RUN)
    assert pq.read_table("out/deep/c.parquet")["windows"].to_pylist() == [[[2, 0]]]
    invoke("cat in -o text/ --format jsonl")
    assert Path("text/b.jsonl").read_text() == '{"tokens":[1]}\n'


def test_a_bad_shard_does_not_stop_the_others():
    save({"tokens": [[1], [None]]}, "in/a.parquet")
    Path("in/broken.parquet").write_bytes(b"PAR1")
    save({"x": [[0.5]]}, "in/other.parquet")
    said = invoke(RUN, 1).splitlines()
    assert "in/a.parquet, column 'tokens', row 1" in said[0]
    assert "in/broken.parquet is damaged" in said[1]
    assert "in/other.parquet: no column" in said[2]
    assert "3 of 5 shards failed" in said[-1]
    assert sorted(inodes()) == ["b", "c"]


@pytest.mark.parametrize("lost", [b"", bytes(500), b"PA", None])
@pytest.mark.parametrize("name", ["000001_0", "second", "x.parquet.gzip"])
def test_a_lost_shard_without_an_extension(name, lost):
    save({"tokens": [[3]]}, "in/000000_0")
    whole = Path("in/000000_0").read_bytes()
    Path("in", name).write_bytes(b"junk" + whole[4:] if lost is None else lost)
    assert f"in/{name}" in refused("cat in")
    said = invoke(RUN, 1)
    assert f"in/{name}" in said
    assert "1 of 5 shards failed" in said


def test_litter_does_no_harm():
    Path("in/done").touch()
    assert column("cat in", "tokens") == [[0], [1], [2]]
    os.remove("in/done")
    save({"tokens": [[3]]}, "in/last")
    for name in ("README", "SUCCESS", "_SUCCESS", "deep_$folder$", "log-1.txt", "log-1.gz"):
        Path("in", name).touch()
    for name in ("LICENSE", "notes2"):
        Path("in", name).write_text("Words.")
    os.symlink("nowhere", "in/latest")
    assert column("cat in", "tokens") == [[0], [1], [2], [3]]
    os.symlink("nowhere", "in/000001_0")
    assert "in/000001_0: No such file" in refused("cat in")


def test_a_wrong_call_is_said_once():
    said = invoke(f"{RUN} -c tokns", 2)
    assert said.count("\n") == 1
    assert "did you mean 'tokens'? (the same for all 3 shards)" in said
    assert not os.path.exists("out")
    assert "-o FOLDER/" in error_of("cat in --resume", UsageError).remedy
    assert "Parquet or Arrow" in error_of(f"{RUN} --resume --format tsv", UsageError).reason


@pytest.mark.parametrize("run", [RUN, f"{RUN} --format arrow"])
def test_resume_skips_only_what_would_come_out_the_same(run):
    invoke(run)
    assert "3 shards skipped" in invoke(f"{run} --resume")
    assert redone(f"{run} --threads 1 -q") == []
    old = os.stat("in/a.parquet")
    save({"tokens": [[7]]}, "in/a.parquet")
    os.utime("in/a.parquet", ns=(old.st_atime_ns, old.st_mtime_ns))
    os.truncate(next(Path("out").glob("b.*")), 50)
    assert redone(run) == ["a", "b"]
    assert redone(f"{run} --pad 1") == ["a", "b", "c"]


def test_resume_minds_the_vocabulary_and_a_shared_scale():
    shutil.rmtree("in")
    os.mkdir("in")
    shutil.copy(SAMPLES / "speech.parquet", "in/a.parquet")
    shutil.copy(SAMPLES / "vocab.json", "vocab.json")
    decode = "ctc-decode in -o out/ --vocab vocab.json"
    invoke(decode)
    assert redone(decode) == []
    Path("vocab.json").write_text(Path("vocab.json").read_text().lower())
    assert redone(decode) == ["a"]
    assert "also an input" in invoke(
        "ctc-decode in --vocab vocab.json -o vocab.json --format tsv", 2
    )

    quantize = "quantize in -o out/ --per tensor"
    invoke(quantize)
    save({"logits": [[[1.0]]]}, "in/small.parquet")
    assert redone(quantize) == ["small"]
    save({"logits": [[[1000.0]]]}, "in/large.parquet")
    assert redone(quantize) == ["a", "large", "small"]


def test_an_origin_is_not_passed_on():
    invoke(RUN)
    invoke("cat out/a.parquet --in-place")
    assert redone(RUN) == ["a"]


def test_file_uris_are_local_paths():
    invoke(f"cat file://{os.getcwd()}/in -o file://{os.getcwd()}/all.parquet")
    assert column("cat all.parquet", "tokens") == [[0], [1], [2]]
    assert "also an input" in invoke(f"cat all.parquet -o file://{os.getcwd()}/all.parquet", 2)


def test_a_signal_leaves_only_whole_shards():
    rows = 4000
    tokens = pa.ListArray.from_arrays(np.arange(rows + 1) * 100, np.arange(rows * 100))
    for name in ("slow1", "slow2"):
        save({"tokens": tokens}, f"in/{name}.parquet")
    command = [*SEQTOOL, "enumerate", "--win", "2000", "in", "-o", "out/", "--threads", "2"]
    with subprocess.Popen(command) as run:
        deadline = time.monotonic() + 60
        while len(list(Path("out").glob(".slow*"))) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        run.terminate()
    assert run.returncode == 128 + signal.SIGTERM
    assert sorted(inodes()) == ["a", "b", "c"]


def test_a_dot_need_not_start_an_extension():
    for number, name in enumerate(["x2024.01.02", "y.0", "z.c000"], 3):
        save({"tokens": [[number]]}, f"in/{name}")
    for name in ("x.parquet.bak", "x.parquet.Ab12", "x.parquet~", "y.0.crc", "y.0.tmp"):
        save({"tokens": [[-1]]}, f"in/{name}")
    assert column("cat in", "tokens") == [[0], [1], [2], [3], [4], [5]]
    Path("in/y.1").write_bytes(b"PA")
    error = error_of("cat in")
    assert error.source == "in/y.1"
    assert "cut short" in error.reason


@pytest.mark.parametrize(("old", "new"), [("a.parquet", "z.parquet"), ("deep", "low")])
def test_the_output_of_a_renamed_input_is_refused_and_never_deleted(old, new):
    invoke(RUN)
    os.rename(f"in/{old}", f"in/{new}")
    stale = Path("out", old if old != "deep" else "deep/c.parquet")
    assert repr(str(stale)) in invoke(f"{RUN} --resume", 2)
    stale.unlink()
    invoke(f"{RUN} --resume")
    assert len(result("cat out")) == 3


def test_runs_may_share_an_output_folder():
    invoke("cat in/a.parquet -o out/ --resume")
    save({"tokens": [[9]]}, "out/mine.parquet")
    assert "2 tables in the output folder not from these inputs" in invoke(
        "cat in/b.parquet -o out/ --resume"
    )


@pytest.mark.parametrize(("first", "second"), [("parquet", "jsonl"), ("csv", "parquet")])
def test_results_in_another_format_are_refused(first, second):
    invoke(f"{RUN} --format {first}")
    before = inodes()
    assert f"'out/a.{first}'" in invoke(f"{RUN} --format {second}", 2)
    assert inodes() == before


def test_a_rate_is_of_all_shards_or_is_not_given():
    os.mkdir("pairs")
    save({"text": ["a b c"], "hypothesis": ["x"]}, "pairs/a.parquet")
    invoke("wer pairs -o scored/")
    invoke("wer pairs -o arrow/ --format arrow")
    save({"text": ["a"], "hypothesis": ["a"]}, "pairs/b.parquet")
    for _ in range(2):
        assert "WER 75.00 % (3 of 4 words)" in invoke("wer pairs -o scored/ --resume")
    assert "WER" not in invoke("wer pairs -o arrow/ --format arrow --resume")
    Path("pairs/c.parquet").write_text("PAR1 damaged")
    assert "WER" not in invoke("wer pairs -o scored/ --resume", 1)
