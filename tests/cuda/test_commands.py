"""`--device cuda` at the command line: the CPU's results, or an error before any output."""

import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import seqtool
from seqtool import Ragged
from seqtool.cli import cli
from tests.cuda.emulator import CUDARuntimeError, EmulatedCupy, as_cupy
from tests.cuda.host_compiler import CompileException
from tests.support import SAMPLES, assert_losses

SPEECH, TOKENS = SAMPLES / "speech.parquet", SAMPLES / "tokens.parquet"
COMMANDS = [("enumerate", "--win", 3, TOKENS), ("activate", "tanh", SPEECH), ("ctc-loss", SPEECH)]
COMMANDS += [
    ("eval", "y = 2 * logits", SPEECH),
    ("quantize", SPEECH),
    ("ctc-align", SPEECH),
    ("ctc-decode", SPEECH),
]
VOCABULARY = ("--vocab", SAMPLES / "vocab.json")


def invoke(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def on_both(tmp_path, *arguments):
    """The command's tables, from the GPU and from the CPU."""
    for device in ("cuda", "cpu"):
        result = invoke(*arguments, "--device", device, "-o", tmp_path / f"{device}.parquet")
        assert result.exit_code == 0, result.stderr
    tables = [pq.read_table(tmp_path / f"{device}.parquet") for device in ("cuda", "cpu")]
    assert tables[0].schema == tables[1].schema
    return tables


def values(table, column):
    return Ragged.from_arrow(table[column]).values


@pytest.mark.parametrize("options", [(), ("--no-pad",)])
@pytest.mark.parametrize("file", [TOKENS, SAMPLES / "tokens_offsets.parquet"])
def test_enumerate(cupy, tmp_path, file, options):
    gpu, cpu = on_both(tmp_path, "enumerate", "--win", 3, *options, file)
    assert gpu.equals(cpu)


@pytest.mark.parametrize("function", ["relu", "sigmoid", "tanh", "exp", "softmax", "log-softmax"])
def test_activate(cupy, tmp_path, function):
    gpu, cpu = on_both(tmp_path, "activate", function, SPEECH, "-c", "logits")
    np.testing.assert_allclose(values(gpu, "logits"), values(cpu, "logits"), rtol=3e-6, atol=3e-7)


def test_ctc_loss(cupy, tmp_path):
    gpu, cpu = on_both(tmp_path, "ctc-loss", "--grad", "--norm-by-times", "--threads", 3, SPEECH)
    assert_losses(gpu["loss"].to_numpy(), cpu["loss"].to_numpy(), "float32")
    np.testing.assert_allclose(values(gpu, "grad"), values(cpu, "grad"), rtol=0, atol=1e-6)


def test_eval(cupy, tmp_path):
    statements = "y = relu(logits + 3) / 7 - logits; z = sigmoid(0.5 * y + 1) * y"
    gpu, cpu = on_both(tmp_path, "eval", statements, SPEECH)
    assert gpu["y"].equals(cpu["y"])
    np.testing.assert_allclose(values(gpu, "z"), values(cpu, "z"), rtol=1e-6)


def test_explain_names_the_fused_kernel(cupy, tmp_path):
    options = "--explain", "--device", "cuda", "-o", tmp_path / "out.parquet"
    result = invoke("eval", "y = relu(logits + 3)", SPEECH, *options)
    assert "one fused kernel of 2 ops: add, relu" in result.stderr


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--per", "channel", "--round", "down"),
        ("--per", "sequence-channel", "--type", "s32"),
        ("--type", "u8", "--scale", 20),
    ],
)
def test_quantize_and_dequantize(cupy, tmp_path, options):
    gpu, cpu = on_both(tmp_path, "quantize", *options, SPEECH)
    assert gpu.equals(cpu)
    scaled = (tmp_path / "cuda.parquet").rename(tmp_path / "scaled.parquet")
    gpu, cpu = on_both(tmp_path, "dequantize", scaled)
    assert gpu.equals(cpu)


def test_ctc_align(cupy, tmp_path):
    gpu, cpu = on_both(tmp_path, "ctc-align", "--text", "text", *VOCABULARY, SPEECH)
    assert_losses(-gpu["path_score"].to_numpy(), -cpu["path_score"].to_numpy(), "float32")
    for column in ("spans", "words"):
        ours, theirs = (table[column].combine_chunks().flatten() for table in (gpu, cpu))
        assert all(ours.field(name).equals(theirs.field(name)) for name in ("start", "end"))
        np.testing.assert_allclose(ours.field("score"), theirs.field("score"), rtol=2e-6)


def test_ctc_decode(cupy, tmp_path):
    gpu, cpu = on_both(tmp_path, "ctc-decode", "--ref", "text", *VOCABULARY, SPEECH)
    assert gpu.equals(cpu)


def test_a_bad_row_gets_the_same_message(cupy, tmp_path):
    rows = tmp_path / "rows.jsonl"
    rows.write_text("".join(f'{{"logits": [[0.5, -1.5]], "labels": [{n}]}}\n' for n in (1, 2)))
    gpu, cpu = (invoke("ctc-loss", rows, "--format", "tsv", "--device", d) for d in ("cuda", "cpu"))
    assert gpu.exit_code == cpu.exit_code == 1
    assert gpu.stderr == cpu.stderr
    assert "label 2 at position 0 is out of range" in gpu.stderr


def raising(error):
    def fail(*arguments):
        raise error

    return fail


def without_devices(status, message):
    cupy = EmulatedCupy()
    cupy.cuda.runtime.getDeviceCount = raising(CUDARuntimeError(status, message))
    return cupy


def with_kernels(kernel):
    cupy = EmulatedCupy()
    cupy.RawKernel = lambda *arguments: kernel
    return cupy


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize(
    ("module", "device", "words"),
    [
        (None, "cuda", ["CuPy is not installed", "[cuda12]"]),
        (without_devices(35, "cudaErrorInsufficientDriver"), "cuda", ["no NVIDIA driver"]),
        (without_devices(100, "cudaErrorNoDevice"), "cuda", ["finds no CUDA device"]),
        (EmulatedCupy(), "cuda:1", ["there is no cuda:1", "1 CUDA device"]),
        (with_kernels(raising(OSError("no libnvrtc"))), "cuda", ["libnvrtc", "[cuda12]"]),
        (with_kernels(raising(CompileException("a\nerror: b"))), "cuda", ["(error: b)", "toolkit"]),
        (with_kernels(lambda *arguments: None), "cuda", ["a wrong result", "toolkit"]),
    ],
    ids=["cupy", "driver", "device", "index", "library", "compiler", "silent"],
)
def test_what_is_missing_is_named_before_any_output(tmp_path, command, module, device, words):
    with as_cupy(module):
        to_file = invoke(*command, "--device", device, "-o", tmp_path / "out.parquet")
        to_pipe = invoke(*command, "--device", device, "--format", "arrow")
    assert to_file.exit_code == to_pipe.exit_code == 1
    assert all(word in to_file.stderr for word in words), to_file.stderr
    assert not list(tmp_path.iterdir())
    assert to_pipe.stdout_bytes == b""


def test_a_failure_during_the_run_is_worded(emulator):
    x = Ragged([1.0], [0, 1])
    seqtool.activate(x, "relu", device="cuda")
    emulator.cuda.runtime.memcpyAsync = raising(CUDARuntimeError(700, "cudaErrorIllegalAddress"))
    with pytest.raises(seqtool.SeqtoolError, match="cuda:0 failed: cudaErrorIllegalAddress"):
        seqtool.activate(x, "relu", device="cuda")


@pytest.mark.parametrize("command", COMMANDS[:3], ids=lambda command: command[0])
def test_the_cpu_path_never_imports_cupy(tmp_path, command):
    # The current folder comes first on the path, so this is the CuPy that would be found.
    (tmp_path / "cupy.py").write_text("open('imported', 'w').close()\n")
    run = [sys.executable, "-m", "seqtool", *map(str, command), "-o", "out.parquet"]
    subprocess.run([*run, "--device", "cpu"], cwd=tmp_path, check=True, capture_output=True)
    assert not (tmp_path / "imported").exists()
    subprocess.run([*run, "--device", "cuda"], cwd=tmp_path, capture_output=True)
    assert (tmp_path / "imported").exists()
