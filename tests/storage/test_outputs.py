"""Nothing is lost: outputs are whole or absent."""

import os
import re
import resource
import signal
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from seqtool.errors import UsageError
from tests.helpers.running import error_of, invoke, place_of, save
from tests.support import SEQTOOL, process

ENUMERATE = "enumerate --win 2"


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def random_tokens(rows):
    values = np.random.default_rng(0).integers(0, 1 << 30, rows * 10)
    return pa.table({"tokens": pa.ListArray.from_arrays(np.arange(rows + 1) * 10, values)})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in/a.parquet -o in/a.parquet", "also an input"),
        ("in/a.parquet -o soft.parquet", "also an input"),
        ("in/a.parquet -o hard.parquet", "also an input"),
        ("in/a.parquet -o in/", "also an input"),
        ("in -o in/new.parquet", "inside the input"),
        ("in -o in/new/", "inside the input"),
        ("in other -o out/", "both be written.*out/a.parquet"),
        ("in/a.parquet soft.parquet --in-place", "both be written"),
        ("in --in-place --keep tokens", "erase.*other columns"),
        ("in --in-place -o x.parquet", "drop -o"),
        ("in --in-place --as tokens --on-error null", "erase.*bad rows"),
        ("in -o out.xlsx", "tell a format"),
    ],
)
def test_calls_that_could_lose_data(arguments, message):
    for folder in ("in", "other"):
        os.mkdir(folder)
        save({"tokens": [[1]]}, f"{folder}/a.parquet")
    os.symlink("in/a.parquet", "soft.parquet")
    os.link("in/a.parquet", "hard.parquet")
    before = files()
    assert re.search(message, str(error_of(f"{ENUMERATE} {arguments}", UsageError)))
    assert files() == before


def test_redirections_count_as_inputs_and_outputs():
    save({"tokens": [[1]]})
    before = files()
    with open("in.parquet", "rb") as source, open("in.parquet", "ab") as appended:
        assert process("cat", "-o", "in.parquet", stdin=source).returncode == 2
        assert process("cat", "in.parquet", stdout=appended).returncode == 2
    assert re.search(
        "erase.*other rows", error_of("cat in.parquet --in-place --head 0", UsageError).reason
    )
    assert files() == before


def test_in_place_keeps_format_permissions_and_links():
    save({"tokens": [[1]]}, "real.arrow")
    os.rename("real.arrow", "real")
    os.chmod("real", 0o640)
    os.symlink("real", "link.parquet")
    Path("rows.jsonl").write_text('{"tokens": [2]}')
    invoke(f"{ENUMERATE} link.parquet rows.jsonl --in-place")
    assert os.readlink("link.parquet") == "real"
    assert stat.S_IMODE(os.stat("real").st_mode) == 0o640
    assert pa.ipc.open_file("real").read_all()["windows"].to_pylist() == [[[1, 0]]]
    assert Path("rows.jsonl").read_text() == '{"tokens":[2],"windows":[[2,0]]}\n'
    assert len(os.listdir()) == 3


@pytest.mark.parametrize("output", ["--in-place", "-o old.parquet"])
@pytest.mark.usefixtures("tiny_batches")
def test_a_bad_last_row_changes_nothing(output):
    save({"tokens": [[1]] * 30}, "a.parquet")
    save({"tokens": [[1]] * 30 + [[None]]}, "b.parquet")
    save({"old": [1]}, "old.parquet")
    before = files()
    assert place_of(error_of(f"{ENUMERATE} a.parquet b.parquet {output}")) == (
        "b.parquet",
        "tokens",
        30,
    )
    assert files() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_signal_leaves_the_old_file(number, threads):
    save({"old": [1]}, "old.parquet")
    before, table = files(), random_tokens(60_000)
    command = [*SEQTOOL, *ENUMERATE.split(), "-o", "old.parquet", "--threads", threads]
    run = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: [
            signal.signal(n, signal.SIG_DFL) for n in (signal.SIGINT, signal.SIGHUP)
        ],
    )
    with run:
        # The stream is never ended, so the run waits with its output half written.
        writer = pa.ipc.new_stream(run.stdin, table.schema)
        writer.write_table(table)
        run.stdin.flush()
        deadline = time.monotonic() + 60
        while not any(path.stat().st_size > 1000 for path in Path().glob(".old*")):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        run.send_signal(number)
        assert run.wait(60) == (-number if number == signal.SIGKILL else 128 + number)
        assert run.stderr.read() == b""
    after = files()
    assert after["old.parquet"] == before["old.parquet"]
    assert after == before or number == signal.SIGKILL


@pytest.mark.parametrize("output", [["--in-place"], ["-o", "out.arrow"], ["-o", "out.jsonl"]])
def test_a_full_disk_leaves_the_old_file(output):
    save(random_tokens(20_000))
    before = files()
    run = process(
        *ENUMERATE.split(),
        "in.parquet",
        *output,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert (run.returncode, run.stderr.count(b"\n")) == (1, 1)
    assert run.stderr.startswith(b"seqtool: cannot write")
    assert files() == before


def test_devices_and_fifos_are_written_to():
    save({"n": [1]})
    invoke("cat in.parquet -o /dev/null")
    assert stat.S_ISCHR(os.stat("/dev/null").st_mode)
    if os.path.exists("/dev/full"):
        assert "No space left" in invoke("cat in.parquet -o /dev/full", 1)
    os.mkfifo("pipe.tsv")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe.tsv").read_text()))
    reader.start()
    invoke("cat in.parquet -o pipe.tsv")
    reader.join()
    assert received == ["n\n1\n"]
    assert stat.S_ISFIFO(os.stat("pipe.tsv").st_mode)
    assert (
        invoke("cat in.parquet -o no/out.parquet", 1)
        == "seqtool: cannot write no/out.parquet: No such file or directory\n"
    )


_LOSES_A_SIGNAL = """
import signal, sys, time
from seqtool import cli

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def command(**options):
    Finalised()  # Python drops what the handler raises here, as it does in an import's callback.
    if sys.argv[1] == "hang":
        signal.raise_signal(signal.SIGTERM)
        time.sleep(60)
    real(sys.argv[1:], **options)

real, cli.cli = cli.cli, command
cli.main()
"""


@pytest.mark.parametrize(("command", "status"), [("cat", 143), ("hang", -signal.SIGTERM)])
def test_a_signal_is_never_lost_and_a_second_one_kills(command, status):
    arguments = [command, save({"x": [1]}), "-o", "lost.parquet"]
    run = subprocess.run([sys.executable, "-c", _LOSES_A_SIGNAL, *arguments], capture_output=True)
    assert (run.returncode, list(Path().glob("*lost*"))) == (status, [])


@pytest.mark.parametrize(
    "arguments", ["cat", "cat --format jsonl --on x --join big.parquet big.parquet"]
)
def test_a_full_tmpdir_is_named(arguments):
    save({"x": np.arange(50_000)}, "big.parquet", compression="none")
    run = process(
        *arguments.split(),
        input=Path("big.parquet").read_bytes(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert run.returncode == 1
    assert b"set TMPDIR to a folder with more room" in run.stderr
