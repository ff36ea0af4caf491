"""The export for OpenVINO, and its cache."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from seqtool.acoustic import pytorch
from seqtool.storage import side_inputs
from tests.helpers.running import invoke, refused
from tests.pytorch.infer import tiny
from tests.pytorch.infer.tiny import assert_close, noise, rows_of, wav
from tests.support import SEQTOOL

INFER = "infer a.wav --model m"


@pytest.fixture
def expected(monkeypatch):
    """The logits of a.wav by the model m, which is not in the cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    return new_model()


def new_model():
    _, logits = tiny.save("m", tiny.tf.Wav2Vec2Config(**tiny.WAVEFORM))
    wav("a.wav", noise(1.3))
    return logits(noise(1.3))


def written(name="out.parquet"):
    return rows_of(pq.read_table(name)["logits"])[0]


def checked(expected, options=""):
    """What the command says, once its logits are found to be right."""
    side_inputs._loaded.cache_clear()  # As in a new process.
    said = invoke(f"{INFER} -o out.parquet {options}")
    assert_close(written(), expected, 2e-3)
    return said


def test_a_model_is_exported_once_and_again_if_it_or_the_export_changes(expected):
    assert "only once" in checked(expected)
    [export] = Path("cache").rglob("*.model")
    inode = export.stat().st_ino
    assert "only once" not in checked(expected) and export.stat().st_ino == inode
    content = export.read_bytes()
    for damaged in (b"", content[:-100], content[:99] + bytes([content[99] ^ 64]) + content[100:]):
        export.unlink()
        export.write_bytes(damaged)
        assert "PyTorch" not in checked(expected)
        assert export.read_bytes() != damaged
    assert "only once" in checked(new_model())


def test_concurrent_first_runs_and_a_later_one_without_pytorch(expected):
    environment = os.environ | {"HOME": os.path.abspath("home")}
    os.mkdir("home")
    commands = [[*SEQTOOL, *INFER.split(), "-o", f"{i}.parquet"] for i in range(2)]
    runs = [subprocess.Popen(each, env=environment) for each in commands]
    assert [run.wait() for run in runs] == [0, 0]
    assert_close(written("0.parquet"), expected, 2e-3)
    assert_close(written("1.parquet"), written("0.parquet"), 0)
    assert sorted(path.suffix for path in Path("cache").rglob("*.*")) == [".lock", ".model"]
    assert not os.listdir("home")  # OpenVINO's telemetry would keep its id there.

    timed = [sys.executable, "-X", "importtime", *commands[0][1:]]
    imports = subprocess.run(timed, capture_output=True, text=True, check=True).stderr
    assert " openvino." in imports and " torch." not in imports


def test_an_export_that_differs_at_another_length_is_not_used(expected, monkeypatch):
    forward = pytorch.WithoutPadding.forward

    def frozen_when_traced(self, values, mask=None):
        return forward(self, values, mask) + int(values.shape[1] > 100_000)

    monkeypatch.setattr(pytorch.WithoutPadding, "forward", frozen_when_traced)
    for _ in range(2):
        said = checked(expected)
        assert "using PyTorch" in said and "differ" in said
    assert "--kernel torch" in refused(f"{INFER} --kernel openvino")
    assert "PyTorch" not in checked(expected, "--kernel torch")


def test_a_cache_that_cannot_be_written(expected):
    Path("cache").touch()
    assert "XDG_CACHE_HOME" in checked(expected)


@pytest.mark.parametrize("kernel", ["openvino", "torch"])
def test_bfloat16_is_near_and_only_on_request(kernel):
    torch.manual_seed(0)
    expected = new_model()
    said = invoke(f"{INFER} -o out.parquet --kernel {kernel} --dtype bfloat16")
    error = np.abs(written() - expected).mean()
    assert error < 0.05 and (error > 2e-4 or "lacks bfloat16" in said)
    checked(expected, f"--kernel {kernel}")
