"""The commands with --kernel naming an outside library."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers.running import column, invoke, refused, result, save
from tests.support import SAMPLES, assert_losses, process, read_jsonl

pytestmark = pytest.mark.external

SPEECH = SAMPLES / "speech.parquet"
FLOAT32_LISTS = pa.list_(pa.float32())


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame_values(table, name):
    return table[name].combine_chunks().flatten().flatten().to_numpy()


def check_warpctc(path):
    theirs, exact = (
        result(f"ctc-loss {path} --grad --kernel {k}") for k in ("warpctc", "reference")
    )
    assert_losses(theirs["loss"].to_numpy(), exact["loss"].to_numpy(), "float32")
    np.testing.assert_allclose(frame_values(theirs, "grad"), frame_values(exact, "grad"), atol=1e-4)
    return theirs["loss"].to_numpy()


def test_all_three_are_usable_and_none_is_chosen():
    entries = json.loads(process("kernels", "--json").stdout)
    usable = {p["name"] for entry in entries for p in entry["providers"] if p["usable"]}
    assert {"warpctc", "onednn", "openvino"} <= usable - {entry["chosen"] for entry in entries}


def test_warpctc_on_the_samples():
    assert check_warpctc(SPEECH).argmax() == 7


def test_warpctc_on_real_speech_with_right_and_wrong_transcripts(shared):
    expected = [row["loss_from_labels"] for row in read_jsonl(shared / "speech/expected.jsonl")]
    assert_losses(check_warpctc(shared / "speech/speech.parquet"), expected, "float32")
    table = pq.read_table(shared / "speech/speech.parquet")
    labels = table["labels"].take(np.roll(np.arange(50), 1))
    check_warpctc(save({"logits": table["logits"], "labels": labels}))


def test_a_row_beyond_the_floor_of_warpctc_is_a_bad_row():
    save({"logits": [[[2.0, 2.0]], [[0.0, -1000.0]]], "labels": [[1], [1]]})
    message = refused("ctc-loss in.parquet --kernel warpctc")
    assert "row 1" in message
    assert "--kernel" in message
    losses = column("ctc-loss in.parquet --kernel warpctc --on-error null", "loss")
    assert losses == [pytest.approx(np.log(2)), None]


def test_warpctc_refuses_text_with_a_word_delimiter():
    text = f"--text text --vocab {SAMPLES}/vocab.json"
    assert "last label" in refused(f"ctc-loss {SPEECH} {text} --kernel warpctc")


@pytest.mark.parametrize("kernel", ["onednn", "openvino"])
def test_activate_and_eval(kernel):
    x = np.float32([-2, 0.5, np.nan, 3])
    save({"x": pa.array([x, [], None], FLOAT32_LISTS)})
    rows = column(f"activate relu in.parquet --kernel {kernel}", "x")
    np.testing.assert_array_equal(rows[0], [0, 0.5, np.nan, 3])
    assert rows[1:] == [[], None]
    command = f"eval 'y = sigmoid(0.5 * x + 1) * x' in.parquet --kernel {kernel}"
    np.testing.assert_allclose(column(command, "y")[0], x / (1 + np.exp(-0.5 * x - 1)), rtol=1e-6)
    assert kernel in invoke(f"{command} --explain -o out.parquet")


@pytest.mark.parametrize("kernel", ["onednn", "openvino"])
def test_float64_is_refused_and_not_narrowed(kernel):
    save({"x": [[0.1]]})
    assert "only float32" in refused(f"activate exp in.parquet --kernel {kernel}")


@pytest.mark.parametrize("per", ["sequence", "channel", "sequence-channel", "tensor"])
def test_onednn_quantizes_and_dequantizes(per):
    command = f"quantize {SPEECH} -c logits --per {per}"
    theirs, ours = result(f"{command} --kernel onednn"), result(command)
    assert theirs["logits_scale"] == ours["logits_scale"]
    steps_apart = frame_values(theirs, "logits").astype(int) - frame_values(ours, "logits")
    assert abs(steps_apart).max() <= 1
    assert np.count_nonzero(steps_apart) < len(steps_apart) / 1000
    save(theirs)
    restored = [result(f"dequantize in.parquet --kernel {k}") for k in ("onednn", "reference")]
    np.testing.assert_array_max_ulp(*(frame_values(table, "logits") for table in restored), 4)


def test_onednn_refuses_to_round_down():
    assert "round down" in refused(f"quantize {SPEECH} -c logits --round down --kernel onednn")
