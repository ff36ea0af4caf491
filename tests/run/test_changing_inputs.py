"""Inputs that change during a run, runs that race, and runs that are stopped."""

import fcntl
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.errors import SeqtoolError
from seqtool.run import task
from seqtool.storage.outputs import AtomicFile
from tests.helpers.running import error_of, invoke, save
from tests.support import SEQTOOL, process


def before(monkeypatch, owner, name, action):
    """The action runs once, just before the first call of that function."""
    function, pending = getattr(owner, name), [action]

    def hooked(*arguments):
        while pending:
            pending.pop()()
        return function(*arguments)

    monkeypatch.setattr(owner, name, hooked)


def replace(name, columns):
    os.replace(save(columns, "new" + Path(name).suffix), name)


def overwrite(name, columns):
    old = os.stat(name)
    time.sleep(0.02)  # File times move in ticks.
    save(columns, name)
    os.utime(name, ns=(old.st_atime_ns, old.st_mtime_ns))


def contents():
    return {name: pq.read_table(name).to_pydict() for name in os.listdir()}


@pytest.mark.parametrize("change", [replace, overwrite])
@pytest.mark.parametrize("moment", [(task, "write_all"), (AtomicFile, "complete")])
def test_in_place_keeps_newer_data_and_replaces_nothing(monkeypatch, change, moment):
    save({"x": [[1]]}, "a.parquet")
    save({"x": [[2]]}, "b.parquet")
    before(monkeypatch, *moment, lambda: change("a.parquet", {"x": [[3]]}))
    command = "enumerate --win 1 a.parquet b.parquet --in-place --threads 1"
    assert "a.parquet changed" in error_of(command, SeqtoolError).reason
    assert contents() == {"a.parquet": {"x": [[3]]}, "b.parquet": {"x": [[2]]}}
    invoke(command)
    assert contents()["a.parquet"] == {"x": [[3]], "windows": [[[3]]]}


def test_a_run_between_anothers_check_and_renaming_is_refused(monkeypatch):
    save({"x": [[1]]})
    second, runs = "enumerate --win 2 -c x --as two in.parquet --in-place", []
    before(monkeypatch, AtomicFile, "publish", lambda: runs.append(process(*second.split())))
    invoke("enumerate --win 1 --as one in.parquet --in-place")
    assert runs[0].returncode == 1
    assert b"in.parquet is locked by another run" in runs[0].stderr
    invoke(second)
    assert contents() == {"in.parquet": {"x": [[1]], "one": [[[1]]], "two": [[[1, 0]]]}}


def test_locks_mind_neither_hard_links_nor_many_files_nor_a_locked_folder():
    for number in range(80):
        save({"x": [[number]]}, f"{number}.parquet")
    os.link("0.parquet", "link.parquet")
    folder = os.open(".", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    run = process(
        *["enumerate", "--win", "1", ".", "--in-place", "--threads", "1"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 60)),
    )
    os.close(folder)
    assert run.returncode == 0, run.stderr
    assert all("windows" in columns for columns in contents().values())


@pytest.mark.parametrize("name", ["b.parquet", "b.arrow"])
@pytest.mark.parametrize("newer", [{"x": [2, 3], "y": [4, 5]}, {"x": [2.0]}, {"z": ["a"]}])
def test_an_input_replaced_after_its_schema_was_read(monkeypatch, name, newer):
    save({"x": [1]}, "a.parquet")
    save({"x": [2]}, name)
    before(monkeypatch, task, "write_all", lambda: replace(name, newer))
    assert f"{name} changed" in error_of(f"cat a.parquet {name}", SeqtoolError).reason


def stopped(command, is_busy):
    """The status of a run that is interrupted once it is busy."""
    with subprocess.Popen(
        [*SEQTOOL, *command.split()],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        try:
            deadline = time.monotonic() + 60
            while not is_busy(run):
                assert time.monotonic() < deadline
                time.sleep(0.01)
            time.sleep(1)
            run.send_signal(signal.SIGINT)
            return run.wait(15)
        finally:
            run.kill()


def test_ctrl_c_does_not_wait_for_a_long_row():
    frames = 600_000  # With a third as many labels, they take minutes.
    logits = pa.FixedSizeListArray.from_arrays(np.zeros(frames * 3, np.float32), 3)
    labels = np.tile([1, 2], frames // 6)
    save({"logits": pa.ListArray.from_arrays([0, frames], logits), "labels": [labels]})
    command = "ctc-loss in.parquet --threads 1 -o out.parquet"
    assert stopped(command, lambda run: list(Path().glob(".out*"))) == 128 + signal.SIGINT
    assert os.listdir() == ["in.parquet"]


def test_ctrl_c_does_not_wait_for_a_full_pipe():
    command = f"cat {save({'n': np.arange(100_000)})} --threads 1"
    assert stopped(command, lambda run: run.stdout.read(1)) == 128 + signal.SIGINT
