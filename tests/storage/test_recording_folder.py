"""A file for each recording."""

import os
import re
import subprocess
from pathlib import Path

import pyarrow.fs
import pytest

from seqtool.errors import UsageError
from tests.helpers.alignments import recording, said, save_rows
from tests.helpers.running import advice_of, error_of, invoke, text
from tests.support import SEQTOOL

TO_FOLDER = "cat in.parquet --format srt -o out/"


def save_ids(*ids, name="in.parquet"):
    rows = [recording(said(f"Row {i}.", 0), id=each, other=i) for i, each in enumerate(ids)]
    save_rows(*rows, name=name)


def files():
    found = [path for path in Path().rglob("*") if path.is_file() and path.suffix != ".parquet"]
    return {str(path): path.read_text().split("\n")[2] for path in found}


def test_files_are_named_by_id_across_inputs(tiny_batches):
    save_ids("a.b", "spk1/utt1", "/data/x.wav")
    save_ids("./c d", name="more.parquet")
    invoke(f"{TO_FOLDER} more.parquet")
    assert files() == {
        "out/a.b.srt": "Row 0.",
        "out/spk1/utt1.srt": "Row 1.",
        "out/data/x.wav.srt": "Row 2.",
        "out/c d.srt": "Row 0.",
    }


@pytest.mark.parametrize(
    ("format_", "end"), [("srt", "srt"), ("vtt", "vtt"), ("textgrid", "TextGrid")]
)
def test_several_recordings_need_a_folder(format_, end, tiny_batches):
    save_ids("a", "b")
    assert (
        f"-o FOLDER/ --format {format_}"
        in error_of(f"cat in.parquet -o x.{end}", UsageError).remedy
    )
    assert os.listdir() == ["in.parquet"]
    invoke(f"cat in.parquet -o out/ --format {format_}")
    assert sorted(os.listdir("out")) == [f"a.{end}", f"b.{end}"]
    assert Path(f"out/a.{end}").read_text() == text("cat in.parquet --head 1", format_)


def test_nothing_is_printed_of_several_recordings():
    save_ids("a", name="a.parquet")
    command = [*SEQTOOL, "cat", "a.parquet", "a.parquet", "--format", "vtt"]
    run = subprocess.run(command, capture_output=True)
    assert (run.returncode, run.stdout) == (2, b"")


@pytest.mark.parametrize(
    "bad", ["../x", "b/../../x", "", "/", None, "a", "A", "./a", "\0", "x" * 252]
)
def test_a_bad_id_leaves_nothing(bad, tiny_batches):
    save_ids("a", bad)
    assert "--id" in advice_of(error_of(TO_FOLDER))
    assert os.listdir() == ["in.parquet"]
    invoke(f"{TO_FOLDER} --id other")
    assert files() == {"out/0.srt": "Row 0.", "out/1.srt": "Row 1."}


@pytest.mark.parametrize("ids", [("a", "b", "b.srt/c"), ("a", "taken/b")])
def test_a_file_that_cannot_be_written_leaves_the_others_as_they_were(ids):
    save_ids(*ids)
    os.mkdir("out")
    for name in ("a.srt", "taken"):
        Path("out", name).write_text("\n\nOld.")
    assert "cannot write out/" in invoke(TO_FOLDER, 1)
    assert files() == {"out/a.srt": "Old.", "out/taken": "Old."}


def test_no_input_is_overwritten():
    save_ids("a", "b")
    os.mkdir("out")
    os.mkdir("texts")
    Path("texts/all.txt").write_text("a one\nb two\n")
    os.link("texts/all.txt", "out/b.srt")
    assert re.search(
        "also an input.*texts/all.txt", error_of(f"{TO_FOLDER} --join texts", UsageError).reason
    )
    assert files() == {"out/b.srt": "", "texts/all.txt": ""}
    os.replace("in.parquet", "out/b.srt")
    assert "also an input" in invoke("cat out/b.srt --format srt -o out", 2)
    assert os.listdir("out") == ["b.srt"]


def test_wrong_calls():
    save_rows(recording(said("One.", 0), name="a"))
    error = error_of(TO_FOLDER, UsageError)
    assert "no column 'id'" in error.reason
    assert advice_of(error) == ["--id"]
    assert advice_of(error_of(f"{TO_FOLDER} --resume", UsageError)) == ["seqtool cat"]
    error = error_of("cat in.parquet --id name -o x.parquet", UsageError)
    assert "drop" in error.remedy
    assert advice_of(error) == ["--id"]
    assert "mean 'name'" in error_of(f"{TO_FOLDER} --id nam", UsageError).remedy
    assert os.listdir() == ["in.parquet"]


def test_a_folder_at_a_uri(monkeypatch):
    store = pyarrow.fs.LocalFileSystem(), os.getcwd()
    monkeypatch.setattr("seqtool.storage.remote._filesystem", lambda root: store)
    save_ids("a?b", "spk/c")
    invoke("cat in.parquet --format srt -o store://host/out/")
    assert files() == {"out/a?b.srt": "Row 0.", "out/spk/c.srt": "Row 1."}
