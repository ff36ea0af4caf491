"""Pipelines and terminals, with real processes."""

import os
import pty
import re
import select
import shlex
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.cli import COMMANDS
from tests.helpers.running import save
from tests.support import SEQTOOL, process


def shell(script):
    prelude = f'set -o pipefail; seqtool() {{ {shlex.join(SEQTOOL)} "$@"; }}; '
    return subprocess.run(
        ["bash", "-c", prelude + script], capture_output=True, text=True, timeout=120
    )


def test_a_pipeline_from_json_to_tsv():
    run = shell("""echo '{"tokens":[1,2,3]}' | seqtool enumerate --win 3 -q |
                   seqtool activate relu -c tokens -q | seqtool cat --format tsv -q""")
    assert (run.stdout, run.stderr) == (
        "tokens\twindows\n[1.0,2.0,3.0]\t[[1,2,3],[2,3,0],[3,0,0]]\n",
        "",
    )


@pytest.mark.parametrize("name", ["in.parquet", "in.arrow"])
@pytest.mark.parametrize(
    "script", ["cat {} | seqtool cat", "seqtool cat - < {}", "seqtool cat <(cat {})"]
)
def test_files_through_pipes(name, script):
    save({"n": [1, 2]}, name)
    assert shell(script.format(name) + " > out").returncode == 0
    assert pq.read_table("out").to_pydict() == {"n": [1, 2]}


def test_results_flow_before_the_input_ends():
    batch = pa.record_batch({"tokens": [[1]]})
    command = [*SEQTOOL, "enumerate", "--win", "2", "-q", "--threads", "2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        with pa.ipc.new_stream(run.stdin, batch.schema) as writer:
            writer.write_batch(batch)
            run.stdin.flush()
            assert select.select([run.stdout], [], [], 60)[0]
            assert pa.ipc.open_stream(run.stdout).read_next_batch()["windows"].to_pylist() == [
                [[1, 0]]
            ]
        run.stdin.close()
        assert run.wait(60) == 0


@pytest.mark.parametrize("format_", ["tsv", "arrow", "parquet"])
def test_head_ends_quietly(format_):
    save({"n": range(1_000_000)})
    run = shell(f"seqtool cat in.parquet --format {format_} | head -c 2 > /dev/null")
    assert (run.returncode, run.stderr) == (141, "")


@pytest.mark.parametrize("format_", ["arrow", "jsonl", "parquet"])
@pytest.mark.parametrize("good_rows", [0, 10_000])
def test_a_failure_upstream_fails_downstream(format_, good_rows):
    save({"tokens": [[1] * 100] * good_rows + [[None, 1]]})
    run = shell(
        f"seqtool enumerate --win 1 in.parquet --format {format_} | "
        f"seqtool cat -o out.parquet; echo ${{PIPESTATUS[@]}}"
    )
    assert run.stdout == "1 1\n"
    assert os.listdir() == ["in.parquet"]


def test_a_stream_that_is_cut_or_continued():
    save({"n": [1, 2]})
    stream = process("cat", "in.parquet").stdout
    for damaged, cause in (
        (stream[:-8], b"ends early"),
        (stream[:-20], b"ends early"),
        (stream * 2, b"more data"),
    ):
        run = process("cat", "-o", "out.parquet", input=damaged)
        assert run.returncode == 1
        assert cause in run.stderr
    assert os.listdir() == ["in.parquet"]


def test_dense_arrays_through_a_pipe():
    save({"tokens": [[1, 2], [3]]})
    run = shell("seqtool pad in.parquet --format npz | seqtool unpad --format tsv 2>&-")
    assert run.stdout == "tokens\n[1,2]\n[3]\n"


def test_parquet_is_not_appended():
    before = Path(save({"n": [1]}, "old.parquet")).read_bytes()
    assert shell(f"seqtool cat {save({'n': [2]})} >> old.parquet").returncode == 2
    assert Path("old.parquet").read_bytes() == before


def test_two_passes_over_a_pipe():
    save({"tokens": [[1, 2], [3]]})
    run = shell("seqtool cat in.parquet | seqtool unpack --offsets lod --format tsv")
    assert run.stdout == "tokens\tlod\n1\t0\n2\t2\n3\t3\n"


class Terminal:
    def __init__(self, *arguments, program=SEQTOOL, **streams):
        self.screen, device = pty.openpty()
        streams = {"stdin": device, "stdout": device, "stderr": device} | streams
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
        self.run = subprocess.Popen([*program, *arguments], env=environment, **streams)
        os.close(device)
        self.seen = b""

    def wait_for(self, text):
        deadline = time.monotonic() + 60
        while text.encode() not in self.seen:
            assert select.select([self.screen], [], [], max(0, deadline - time.monotonic()))[0]
            self.seen += os.read(self.screen, 1 << 16)


def test_no_input_on_a_terminal_prints_usage():
    terminal = Terminal("enumerate", "--win", "2")
    terminal.wait_for("Usage: seqtool enumerate")
    assert terminal.run.wait(60) == 2


def test_a_terminal_gets_a_bar_a_table_and_a_summary():
    batch = pa.record_batch({"tokens": [[1, 2]]})
    terminal = Terminal("enumerate", "--win", "2", stdin=subprocess.PIPE)
    with pa.ipc.new_stream(terminal.run.stdin, batch.schema) as writer:
        writer.write_batch(batch)
        terminal.run.stdin.flush()
        terminal.wait_for("rows/s")
    terminal.run.stdin.close()
    terminal.wait_for("[[1, 2], [2, 0]]")
    terminal.wait_for("seqtool enumerate: 1 row to standard output in")
    assert terminal.run.wait(60) == 0


def test_a_pipeline_has_one_bar():
    batch = pa.record_batch({"tokens": [[1, 2]]})
    pipeline = '"$@" enumerate --win 2 | "$@" cat -o out.parquet'
    terminal = Terminal(*SEQTOOL, program=["sh", "-c", pipeline, "sh"], stdin=subprocess.PIPE)
    with pa.ipc.new_stream(terminal.run.stdin, batch.schema) as writer:
        for count in range(
            1, 11
        ):  # Each new count is drawn a while later, which gives both time to draw.
            writer.write_batch(batch)
            terminal.run.stdin.flush()
            terminal.wait_for(f"{count} rows, ")
    bars = set(re.findall(rb"(enumerate|cat) ", terminal.seen))
    terminal.run.stdin.close()
    assert terminal.run.wait(60) == 0
    assert len(bars) == 1


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("seqtool ctc-l", "ctc-loss"),
        ("seqtool activate log", "log-softmax"),
        ("seqtool cat --he", "--head"),
    ],
)
def test_shell_completion(words, expected):
    variables = {
        "_SEQTOOL_COMPLETE": "bash_complete",
        "COMP_WORDS": words,
        "COMP_CWORD": str(words.count(" ")),
    }
    assert f"plain,{expected}" in process(env=os.environ | variables).stdout.decode()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(command):
    shown = process(command, "--help").stdout.decode()
    assert f"seqtool {command}" in shown.partition("Example")[2]


@pytest.mark.parametrize("format_", ["csv", "tsv"])
@pytest.mark.parametrize("columns", [["xxx"], ["xxx", "yyy"]])
def test_the_stream_of_a_killed_writer_is_refused(format_, columns):
    # Rows of 4 or 8 bytes end exactly where a pipe is full.
    save(dict.fromkeys(columns, [123] * 100_000))
    command = [*SEQTOOL, "cat", "in.parquet", "--format", format_]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        start = writer.stdout.read(1)
        writer.kill()
        cut = start + writer.stdout.read()
    assert b"may be cut short" in process("cat", "-o", "out.parquet", input=cut).stderr
    assert not Path("out.parquet").exists()


def test_other_programs_refuse_the_stream_of_a_failed_run():
    save({"values": [[1, 2]], "offsets": [[0, 2]]}, "good.parquet")
    save({"values": [[1, 2]], "offsets": [[0, 5]]}, "bad.parquet")
    assert shell("seqtool pack good.parquet bad.parquet | cat > stream").returncode == 1
    reader = pa.ipc.open_stream("stream")
    assert reader.read_next_batch()["values"].to_pylist() == [[1, 2]]
    with pytest.raises(pa.ArrowInvalid):
        reader.read_next_batch()
