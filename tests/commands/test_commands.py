"""The commands on the samples and on real speech, and the options that they share."""

import json
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.cli import COMMANDS
from seqtool.errors import UsageError
from tests.helpers.running import advice_of, column, error_of, invoke, refused, result, save
from tests.support import SAMPLES, assert_losses, process, read_jsonl

ZEROS = [0.0, 0.0, 0.0]


def test_both_token_samples_give_the_same_windows():
    tokens = pq.read_table(SAMPLES / "tokens.parquet")["tokens"].to_pylist()
    expected = [[*row, 0, 0][i : i + 3] for row in tokens for i in range(len(row))]
    for name in ("tokens", "tokens_offsets"):
        rows = column(f"enumerate --win 3 {SAMPLES}/{name}.parquet", "windows")
        assert [window for row in rows for window in row] == expected


def test_the_wrong_transcript_has_by_far_the_highest_loss():
    losses = column(f"ctc-loss {SAMPLES}/speech.parquet", "loss")
    assert losses[7] > 10 * max(losses[:7] + losses[8:])


def test_real_speech(shared, on):
    where = f"--device {on['device']} --kernel {on['kernel']}"
    table = result(f"ctc-loss {shared}/speech/speech.parquet --keep id {where}")
    expected = read_jsonl(shared / "speech/expected.jsonl")
    assert table.column_names == ["id", "loss"]
    assert table["id"].to_pylist() == [row["id"] for row in expected]
    assert_losses(table["loss"].to_numpy(), [r["loss_from_labels"] for r in expected], "float32")


def test_real_speech_with_the_wrong_transcripts(shared):
    table = pq.read_table(shared / "speech/speech.parquet")
    save({"logits": table["logits"], "labels": table["labels"].take(np.roll(np.arange(50), 1))})
    ours, exact = (result(f"ctc-loss in.parquet --grad {k}") for k in ("", "--kernel reference"))
    assert_losses(ours["loss"].to_numpy(), exact["loss"].to_numpy(), "float32")
    gradients = (t["grad"].combine_chunks().flatten().flatten() for t in (ours, exact))
    np.testing.assert_allclose(*gradients, atol=1e-4, rtol=0)


@pytest.mark.usefixtures("tiny_batches")
def test_rows_that_cannot_be_aligned_are_counted():
    save({"logits": [[ZEROS] * 3, [ZEROS] * 2, []], "labels": [[2, 2], [2, 2], [1]]})
    said = invoke("ctc-loss in.parquet --grad -o out.parquet")
    assert "2 rows cannot be aligned (first: in.parquet, row 1: needs 3 frames, has 2)" in said
    assert said.count("\n") == 1
    table = pq.read_table("out.parquet")
    assert table["loss"].to_pylist() == [pytest.approx(3.295837), np.inf, np.inf]
    assert table["grad"].to_pylist()[1:] == [[ZEROS] * 2, []]
    assert invoke("ctc-loss in.parquet -q -o out.parquet") == ""


def test_ctc_options():
    save({"p": [[[0.5, 0.25, 0.25]] * 2], "y": [[0, -100]]})
    command = "ctc-loss in.parquet --logits p --labels y --blank -1 --label-pad -100"
    assert "--from probs" in refused(command)
    table = result(f"{command} --from probs --grad --norm-by-times")
    assert table["loss"].to_pylist() == [pytest.approx(-np.log(0.5))]
    np.testing.assert_allclose(table["grad"].to_pylist(), [[[-0.125, 0.125, 0]] * 2], atol=1e-12)
    assert "needs --grad" in refused(f"{command} --norm-by-times", 2)


def test_activate_replaces_or_adds():
    save({"x": pa.array([[-1, 2]], pa.list_(pa.float32())), "id": ["a"]})
    assert result("activate relu in.parquet").to_pydict() == {"x": [[0, 2]], "id": ["a"]}
    assert result("activate relu in.parquet").schema == pq.read_schema("in.parquet")
    assert result("activate relu in.parquet --as y").column_names == ["x", "id", "y"]
    assert result("activate relu in.parquet --keep id").column_names == ["id", "x"]


def test_keep_drop_and_as():
    save({"a": [1], "tokens": [[1]], "b": [2], "windows": [3]})
    assert re.search(
        "already has.*'windows'", error_of("enumerate --win 1 in.parquet", UsageError).reason
    )
    names = lambda options: result(f"enumerate --win 1 in.parquet {options}").column_names  # noqa: E731
    assert names("--as w") == ["a", "tokens", "b", "windows", "w"]
    assert names("--keep b,a") == ["b", "a", "windows"]
    assert names("--drop windows,tokens") == ["a", "b", "windows"]
    assert names("--keep ''") == ["windows"]
    assert "no column" in error_of("cat in.parquet --keep ''", UsageError).reason


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-c tokns", 2, "mean 'tokens'"),
        ("--keep ID", 2, "mean 'id'"),
        ("--drop zzz", 2, "are 'id', 'tokens'"),
        ("-c id", 1, "string, not sequences.*integers"),
        ("--pad 300", 2, "300.*not fit int8"),
        ("--pad 1 --no-pad", 2, "not both"),
        ("--win 2000000000", 2, "need 2 GB"),
        ("--pad 1 --pad=2", 2, "--pad .*only once"),
        ("-c tokens --column id", 2, "-c or --column .*one value"),
        ("--kernel fast", 2, "choose from avx512"),
        ("--device gpu", 2, "cpu, cuda.*cuda:N"),
        ("missing.parquet", 2, "missing.parquet: .*no such file"),
    ],
)
def test_wrong_calls(options, status, message):
    save({"id": ["a"], "tokens": pa.array([[1]], pa.list_(pa.int8()))})
    win = "" if "--win" in options else "--win 2"
    assert re.search(message, refused(f"enumerate in.parquet {options} {win}", status))


def test_choosing_the_column():
    save({"a": [[1]], "b": [[2]], "x": [[0.5]]})
    error = error_of("enumerate --win 1 in.parquet", UsageError)
    assert advice_of(error) == ["--column"]
    assert "'a', 'b'" in error.remedy
    assert column("activate relu in.parquet --as y", "y") == [[0.5]]
    save({"a": [[1]], "input_ids": [[2]]})
    assert column("enumerate --win 1 in.parquet", "windows") == [[[2]]]


@pytest.mark.parametrize("batches", ["whole", "tiny"])
def test_the_first_bad_row_is_the_one_reported(request, batches):
    if batches == "tiny":
        request.getfixturevalue("tiny_batches")
    logits = [[ZEROS], None, [[0, np.nan, 0]], [ZEROS], [ZEROS, [0.0]], [[0.0] * 4], [ZEROS]]
    save({"logits": logits, "labels": [[1], [1], [1], [7], [1], [1], [None]]})
    assert (
        refused("ctc-loss in.parquet")
        == "seqtool: in.parquet, column 'logits', row 2: frame 0 holds NaN, which is not a logit\n"
    )
    table = result("ctc-loss in.parquet --on-error null --grad")
    assert table["loss"].to_pylist() == [pytest.approx(np.log(3)), *[None] * 6]
    assert table["grad"].null_count == 6
    errors = table["error"].to_pylist()
    assert errors[:2] == [None, None]
    causes = [
        "NaN",
        "label 7",
        "unequal width, from 1 to 3",
        "width 4, where 3",
        "holds a null",
    ]
    assert all(cause in error for cause, error in zip(causes, errors[2:], strict=True))


def test_a_pipeline_keeps_the_first_cause():
    save({"x": [[1.0, None], [1.0], [2.0]], "tokens": [[None], [None], [1]]})
    assert "1 row failed" in invoke("activate softmax in.parquet --on-error null -o mid.parquet")
    errors = column("enumerate --win 1 mid.parquet --on-error null", "error")
    assert [error and error.split(":")[0] for error in errors] == ["x", "tokens", None]
    save({"x": [[1.0]], "error": ["mine"]})
    assert "already has" in refused("activate relu in.parquet --on-error null", 2)


def test_kernels_lists_the_choice():
    entries = json.loads(process("kernels", "--json").stdout)
    [entry] = [
        e
        for e in entries
        if (e["kernel"], e["dtype"], e["device"]) == ("ctc_loss", "float32", "cpu")
    ]
    usable = [provider["name"] for provider in entry["providers"] if provider["usable"]]
    assert entry["chosen"] == usable[0] != "reference"
    assert {"baseline", "reference"} <= set(usable)
    assert f"cpu     {entry['chosen']}" in process("kernels").stdout.decode()


def test_help_imports_neither_numpy_nor_pyarrow():
    command = [sys.executable, "-X", "importtime", "-m", "seqtool", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in run.stdout for name in COMMANDS)
    assert "click" in run.stderr
    assert "numpy" not in run.stderr
    assert "pyarrow" not in run.stderr
