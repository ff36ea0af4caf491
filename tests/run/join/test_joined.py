"""--join with a table: which rows meet, and what happens to those that do not."""

import logging
import os
import random
import re
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqtool
from seqtool.errors import UsageError
from seqtool.run.join import matching
from tests.helpers.running import (
    advice_of,
    column,
    error_of,
    invoke,
    place_of,
    refused,
    result,
    save,
)
from tests.support import SAMPLES, process

JOIN = "cat in.parquet --join side.parquet"


def tables(ids, keys):
    save({"id": ids})
    save({"id": keys, "n": range(len(keys))}, "side.parquet")


def shards(*ids):
    os.makedirs("in", exist_ok=True)
    for number, own in enumerate(ids):
        save({"id": own, "tokens": [[number]] * len(own)}, f"in/{number}.parquet")


@pytest.mark.parametrize("weak_hash", [False, True])
def test_rows_meet_as_in_a_dictionary(monkeypatch, weak_hash):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 500)
    if weak_hash:
        monkeypatch.setattr(matching, "hash", lambda key: hash(key) % 7, raising=False)
    rng = random.Random(0)
    side = {f"{weak_hash}{n}": [n] * (n % 4) for n in rng.sample(range(300), 200)}
    ids = [f"{weak_hash}{rng.randrange(300)}" for _ in range(400)]
    save({"id": ids})
    save({"key": list(side), "list": list(side.values())}, "side.parquet", row_group_size=30)
    said = invoke(f"{JOIN} --on-error null -o out.parquet --threads 2")
    out = pq.read_table("out.parquet").to_pydict()
    assert list(out) == ["id", "list", "error"]
    assert out["list"] == list(map(side.get, ids))
    assert [cause is None for cause in out["error"]] == [id_ in side for id_ in ids]
    assert f"{sum(id_ not in side for id_ in ids)} rows failed" in said
    assert f"{len(side.keys() - set(ids))} rows of side.parquet unused" in said


@pytest.mark.parametrize(
    ("ids", "keys", "rows"),
    [
        ([7, 8], ["007", "7", "08"], [1, None]),
        (["7", "007"], [7.0, None], [0, None]),
        (pa.array(["b", "a"]).dictionary_encode(), [b"a", b"b"], [1, 0]),
        (["", None, "a"], ["", "", None, None, "a"], [None, None, 4]),
        (["a"], pa.array([], pa.string()), [None]),
        (["a", "b.npy", "x/c"], ["/d/a.WAV", "C:\\d\\b.flac", " c.wav.txt "], [0, 1, 2]),
        (["a.wav"], ["a.flac", "a.wav"], [1]),
        (["a"], ["a.flac", "a.wav"], [None]),
        (["book.ch1", "book"], ["book.ch2.wav"], [None, None]),
        (["café"], [unicodedata.normalize("NFD", "café.wav")], [0]),
        (["s2/1", "s1/1", "s3/1", "1"], ["/d/s1/1.wav", "/d/s2/1.wav"], [1, 0, None, None]),
        (["b/v/x", "/mnt/a/v/x.npy"], ["/d/a/v/x.wav", "/d/b/v/x.wav"], [1, None]),
        (["1", "s/1"], ["s/1.wav", "./1.wav"], [1, 0]),
        (["wavs/19-1", "wavs/19-2"], ["/d/clips/19-2.mp3", "/d/clips/19-1.mp3"], [None, None]),
        (["ann/take1"], ["bob/take1.wav"], [None]),
        (["scan1.png"], ["scan1.jpg"], [None]),
        (["scan1.png", "scan1.JPG"], ["d/scan1.jpg", "d/scan1.png"], [1, 0]),
        (["scan1", "scan2.png"], ["d/scan1.jpg", "scan2"], [0, 1]),
        *(([f"test/{n}"], [f"/d/train/{n}.wav"], [None]) for n in ("001", "utt1", "my_clip_03")),
        (["ann/utt1", "ann/7"], ["/d/clips/utt1.wav", "/d/clips/7.wav"], [None, None]),
        (["test/s/1", "train/s/2"], ["/d/train/s/1.wav", "/d/train/s/2.wav"], [None, 1]),
        # Each time the only key of that name is another speaker's.
        (["s1/2"], ["s1/1.wav", "s2/2.wav"], [None]),
        (["s3/2"], ["s1/1.wav", "s2/1.wav", "s2/2.wav"], [None]),
        (["s1/v/2"], ["s1/v/1.wav", "s2/v/2.wav"], [None]),
        (["a/"], ["b/"], [None]),
    ],
)
def test_which_key_an_id_matches(ids, keys, rows):
    save({"id": ids})
    save({"id": keys, "n": pa.array(range(len(keys)), pa.int8())}, "side.parquet")
    assert column(f"{JOIN} --on-error null", "n") == rows


@pytest.mark.parametrize(("id_", "key"), [("ann/take1", "bob/take1.wav"), ("s1.png", "s1.jpg")])
def test_a_match_by_name_has_to_be_asked_for(id_, key):
    save({"id": [id_]})
    save({"id": [key, "other"], "n": [1, 2]}, "side.parquet")
    assert "give --match name" in refused(JOIN)
    assert column(f"{JOIN} --match name", "n") == [1]


def test_a_row_that_a_condition_leaves_out_needs_no_match():
    tables(["a", "b"], ["a"])
    assert column(f"{JOIN} --where 'id != \"b\"'", "id") == ["a"]


def test_kaldis_other_files_are_no_transcripts():
    save({"id": ["u1"]})
    for name, line in {"utt2spk": "u1 ann", "utt2dur": "u1 1.5", "segments": "u1 r1 0 1"}.items():
        Path(name).write_text(line + "\n")
    assert result("cat in.parquet --join utt2spk").to_pylist() == [{"id": "u1", "speaker": "ann"}]
    assert column("cat in.parquet --join utt2dur", "duration") == [1.5]
    assert "recordings and times" in refused("cat in.parquet --join segments")


def test_the_key_columns():
    save({"id": ["a", "b"], "speaker": [2, 2]})
    save({"speaker": [1, 2], "age": [30, 40]}, "side.parquet")
    assert re.search(r"\('speaker', 'age'\).*named id,", error_of(JOIN, UsageError).reason)
    assert column(f"{JOIN} --on speaker", "age") == [40, 40]
    save({"name": ["b", "a"], "age": [30, 40]}, "side.parquet")
    assert result(f"{JOIN} --on name").to_pylist()[0] == {"id": "a", "speaker": 2, "age": 40}
    error = error_of(f"{JOIN} --on nme", UsageError)
    assert advice_of(error) == ["--on"]
    assert "mean 'name'" in error.remedy
    save({"audio_filepath": ["x/a.wav"]})
    save({"ID": ["a"], "age": [1]}, "side.parquet")
    assert column(JOIN, "age") == [1]
    save({"name": ["a"]})
    error = error_of(JOIN, UsageError)
    assert error.source == "in.parquet"
    assert re.search("no column 'id'.*join", error.reason)
    save({"id": [[1]]})
    assert re.search("cannot be.*key", error_of(JOIN).reason)


def test_wrong_calls():
    tables(["a"], ["a"])
    assert "--join takes one" in refused(f"{JOIN} --join side.parquet", 2)
    assert advice_of(error_of("cat in.parquet --on id", UsageError)) == [
        "--on",
        "--join",
        "--update",
    ]
    error = error_of("cat in.parquet --join nothing", UsageError)
    assert error.source == "nothing"
    assert "no such file" in error.reason
    assert "only once" in refused("cat - --join -", 2)
    assert re.search(
        "also an input.*side.parquet", error_of(f"{JOIN} -o side.parquet", UsageError).reason
    )
    with pytest.raises(seqtool.UsageError, match="not a dict"):
        seqtool.Cat(join={"id": ["a"]})


@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
def test_a_row_without_a_match_is_a_bad_row_in_its_turn(monkeypatch, batch_bytes):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", batch_bytes)
    save({"id": ["a", "b", "c"], "tokens": [[1], [None], [3]]})
    save({"path": ["x/a.wav", "x/b.wav"], "n": [1, 2]}, "side.parquet")
    assert refused(JOIN) == (
        "seqtool: in.parquet, column 'id', row 2: 'c' has no match in side.parquet, whose keys are "
        "like 'x/a.wav'; add it there, or give --on-error null to go on\n"
    )
    assert "unused" not in invoke(f"{JOIN} --head 1 -o out.parquet")
    assert column(f"{JOIN} --head 2 --on-error null", "error") == [None, None]
    windows = "enumerate --win 1 in.parquet --join side.parquet --keep id"
    assert place_of(error_of(windows)) == ("in.parquet", "tokens", 1)
    out = result(f"{windows} --on-error null").to_pydict()
    assert out["windows"] == [[[1]], None, None]
    assert out["error"][2].startswith("id: 'c' has no match")
    assert "--on-error" not in refused("pack --by id in.parquet --join side.parquet")


def test_cat_keeps_an_earlier_cause():
    save({"id": ["a", "b", "c"], "tokens": [[None], [1], [1]]}, "first.parquet")
    invoke("enumerate --win 1 first.parquet --on-error null -o in.parquet")
    save({"id": ["c"]}, "side.parquet")
    causes = column(f"{JOIN} --on-error null", "error")
    assert [cause and cause.split(":")[0] for cause in causes] == ["tokens", "id", None]


def test_a_key_with_two_rows(tiny_batches):
    save({"id": ["a"]})
    os.mkdir("side")
    save({"id": ["a", "b"]}, "side/0.parquet")
    save({"id": ["c", "d", "b"]}, "side/1.parquet")
    Path("side/notes.txt").write_text("Made on Monday")
    assert re.search(
        "'b'.*two rows.*side/0.parquet, row 1 .*side/1.parquet, row 2",
        error_of("cat in.parquet --join side --on-error null").reason,
    )


@pytest.mark.parametrize("ids", [("s1/1", "s2/1"), ("1", "s2/1"), ("s1/1", "1")])
def test_two_ids_cannot_share_a_row(ids):
    shards(*([id_] for id_ in ids))
    save({"id": ["1"], "n": [0]}, "side.parquet")
    expected = f"{ids[0]!r}.*{ids[1]!r} both match.*'1'"
    assert re.search(expected, error_of("cat in --join side.parquet --on-error null").reason)
    assert re.search(expected, error_of("cat in --join side.parquet -o out/").reason)
    assert not os.path.exists("out")
    save({"id": ids, "n": [0, 1]}, "side.parquet")
    assert column("cat in --join side.parquet", "n") == [0, 1]


def test_a_column_that_both_have():
    save({"id": ["a"], "n": ["old"], "tokens": [[1]]})
    save({"id": ["a"], "n": [1]}, "side.parquet")
    error = error_of(JOIN, UsageError)
    assert "have 'n'" in error.reason
    assert advice_of(error) == ["--drop", "--update"]
    assert result(f"{JOIN} --drop n,id").to_pylist() == [{"tokens": [1], "n": 1}]
    assert b"int64" in process("inspect", *JOIN.split()[1:], "--drop", "n").stdout
    invoke(f"{JOIN} --drop n --in-place")
    assert pq.read_table("in.parquet").to_pylist() == [{"id": "a", "tokens": [1], "n": 1}]


def test_side_columns_keep_their_types_and_metadata(tiny_batches):
    save({"id": ["b", "a", "b"]})
    kinds = pa.array(["x", "y"]).dictionary_encode()
    save({"id": ["a", "b"], "x": [[0.5, -1.0], [2.0]], "kind": kinds}, "floats.parquet")
    invoke("quantize floats.parquet -o side.parquet")
    joined = result("dequantize in.parquet --join side.parquet")
    assert joined.equals(result("dequantize side.parquet").take([1, 0, 1]))


def test_commands_that_make_a_first_pass_regroup_or_pad():
    save({"id": ["a", "b", "c"], "x": [[1.0], [2.0], [9.0]]})
    save({"id": ["b", "a"], "text": ["B", "A"]}, "side.parquet")
    out = result("quantize in.parquet --per tensor --join side.parquet --on-error null")
    assert out["x"].to_pylist() == [[64], [127], None]
    save({"id": ["a", "a", "b"], "x": [1, 2, 3]})
    packed = result("pack --by id in.parquet --join side.parquet")
    assert packed.to_pydict() == {"id": ["a", "b"], "x": [[1, 2], [3]], "text": ["A", "B"]}
    np.savez("in.npz", values=[[1, 2], [3, 0]], lengths=[2, 1], id=["a", "b"])
    out = result("unpad in.npz --layout ntc --as x --join side.parquet")
    assert out.to_pydict() == packed.to_pydict()


def test_shards_and_resume():
    shards(["a", "b"], ["b", "c"])
    save({"id": list("abcde"), "n": range(5)}, "side.parquet")
    run = "enumerate --win 1 in --join side.parquet -o out/ --resume"
    assert "2 rows of side.parquet unused (first: 'd')" in invoke(run)
    said = invoke(f"{run} --threads 1")
    assert "2 shards skipped" in said
    assert "2 rows of side.parquet unused" in said
    save({"id": list("abc"), "n": [5, 6, 7]}, "side.parquet")
    Path("in/bad.parquet").write_bytes(b"PAR1")
    assert "1 of 3 shards failed" in invoke(run, 1)
    assert column("cat out", "n") == [5, 6, 6, 7]


def test_a_table_from_a_pipe():
    tables(["b"], ["a", "b"])
    stream = process("cat", "side.parquet").stdout
    run = process("cat", "in.parquet", "--join", "-", "--format", "jsonl", input=stream)
    assert run.stdout == b'{"id":"b","n":1}\n'
    run = process("cat", "in.parquet", "--join", "-", input=stream[:-20])
    assert run.stderr.startswith(b"seqtool: standard input: the Arrow stream ends early")


@pytest.mark.parametrize("library", ["pyarrow", "polars", "pandas"])
def test_tables_in_memory(library, caplog):
    make = pa.table if library == "pyarrow" else pytest.importorskip(library).DataFrame
    speech = pq.read_table(SAMPLES / "speech.parquet")
    side = make(speech.select(["id", "text"]).take([3, 1, 2, 0]).to_pydict())
    options = {"text": "text", "vocab": SAMPLES / "vocab.json", "keep": "id"}
    with caplog.at_level(logging.INFO, "seqtool"):
        out = seqtool.apply(seqtool.CtcLoss(join=side, **options), speech[:3].drop_columns("text"))
    assert out.equals(seqtool.apply(seqtool.CtcLoss(**options), speech[:3]))
    assert "1 row of the joined table unused" in caplog.text


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_two_files_with_one_id_cannot_share_a_row(output):
    for name in ("train", "test"):
        os.makedirs(f"all/{name}")
        np.savez(f"all/{name}/{name}.npz", **{"001": [1], name: [2]})
    save({"id": ["/d/001.wav", "train", "test"], "n": [0, 1, 2]}, "side.parquet")
    error = error_of(f"cat all/train all/test --join side.parquet -o {output}")
    assert error.source == "all/test/test.npz, key '001'"
    assert re.search("earlier file.*'001'", error.reason)


def test_a_folder_above_tells_files_of_one_name_apart():
    for name in ("train", "test"):
        os.makedirs(f"all/{name}")
        np.save(f"all/{name}/001.npy", [1])
    save({"path": ["/d/train/001.wav"], "n": [5]}, "side.parquet")
    assert "holds both" in error_of("cat all/train all/test --join side.parquet").remedy
    assert column("cat all --join side.parquet --on-error null", "n") == [None, 5]


def test_a_side_table_that_numbers_its_rows():
    save({"id": ["b", "a"]})
    save({"id": [0, 1], "path": ["a.wav", "b.wav"]}, "side.parquet")
    assert "--on path" in advice_of(error_of(JOIN))
    assert "'id' of side.parquet is added as 'side_id'" in invoke(f"{JOIN} --on path -o o.parquet")
    assert pq.read_table("o.parquet").to_pydict() == {"id": ["b", "a"], "side_id": [1, 0]}


def test_keys_that_lost_their_zeros():
    tables(["007"], [7])
    assert re.search("'7'.*zeros", error_of(JOIN).reason)
