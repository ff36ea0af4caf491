"""Shards on a real Ray cluster of two nodes, on loopback."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers.running import invoke, save
from tests.services.servers import (
    KEY,
    SECRET,
    failing_proxy,
    free_port,
    kill_session,
    on_ray,
    tables,
    wait_until,
)
from tests.support import ROOT, SAMPLES, SEQTOOL

pytest.importorskip("ray")


def without_times(summary):
    return re.sub(r" in [0-9.]+ s", "", summary)


@pytest.fixture
def speech():
    os.mkdir("in")
    table = pq.read_table(SAMPLES / "speech.parquet")
    for start in range(0, 12, 3):
        save(table[start : start + 3], f"in/{start}.parquet")


@pytest.mark.usefixtures("speech")
@pytest.mark.parametrize(
    "command",
    [
        f"ctc-decode --vocab {SAMPLES}/vocab.json --ref text",
        "quantize --per channel",
        "unpack -c labels --keep id",
    ],
    ids=lambda command: command.split()[0],
)
def test_output_and_summary_equal_a_local_run(cluster, command):
    said = on_ray(f"{command} in -o there/", cluster[0])
    assert without_times(said) == without_times(invoke(f"{command} in -o here/"))
    assert tables("there") == tables("here")


@pytest.mark.usefixtures("speech")
@pytest.mark.parametrize("model", [SAMPLES / "words.arpa", ROOT / "tests/data/kenlm/trie.bin"])
def test_a_language_model_reaches_the_workers(cluster, model):
    Path("hot.txt").write_text("towards\n")
    command = (
        f"ctc-decode in --vocab {SAMPLES}/vocab.json --lm {model} --hotwords hot.txt --nbest 3"
    )
    on_ray(f"{command} -o there/", cluster[0])
    invoke(f"{command} -o here/")
    assert tables("there") == tables("here")


def test_files_of_arrays(cluster):
    os.mkdir("in")
    np.save("in/a.npy", [1, 2])
    Path("b.txt").write_text("3 4\n")
    Path("in/b.scp").write_text("b b.txt\n")
    on_ray("cat in -o out/", cluster[0])
    assert pq.read_table("out/a.parquet").to_pylist() == [{"id": "a", "tokens": [1, 2]}]
    assert pq.read_table("out/b.parquet").to_pylist() == [{"id": "b", "tokens": [3, 4]}]
    assert "2 shards skipped" in invoke("cat in -o out/ --resume")


@pytest.mark.usefixtures("speech")
def test_bad_shards_resume_and_missing_resources(cluster):
    Path("in/bad.parquet").write_bytes(b"PAR1")
    said = on_ray("ctc-loss in -o out/", cluster[0], 1)
    assert "bad.parquet is damaged" in said
    assert "1 of 5 shards failed" in said
    os.remove("in/bad.parquet")
    assert "4 shards skipped" in invoke("ctc-loss in -o out/ --resume")
    assert "1 GPU that a task needs" in on_ray("ctc-loss in -o out/ --device cuda", cluster[0], 1)
    assert "change --threads" in on_ray("ctc-loss in -o out/ --threads 2", cluster[0], 1)
    assert "4 shards skipped" in on_ray("ctc-loss in -o out/ --threads 1 --resume", cluster[0])
    assert "cannot reach Ray" in on_ray("ctc-loss in -o out/", f"127.0.0.1:{free_port()}", 1)


def test_a_store_error_is_retried_and_bad_data_is_not(cluster, store):
    for name in ("opening", "reading", "writing", "always", "bad", "damaged"):
        tokens = [[None]] if name == "bad" else [list(range(1000))]
        data = bytearray(Path(save({"tokens": tokens}, write_page_checksum=True)).read_bytes())
        data[100] ^= name == "damaged"
        with store.open_output_stream(f"bucket/in/{name}.parquet") as file:
            file.write(data)
    requests = Counter()
    failing = {("HEAD", "in/opening"): 1, ("GET", "in/reading"): 2, ("PUT", "out/writing"): 1}

    def should_fail(method, path):
        request = method, path.removeprefix("/bucket/").partition(".")[0]
        requests[request] += 1
        return request == ("POST", "out/always") or requests[request] == failing.get(request)

    with failing_proxy(os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"), should_fail) as at:
        uri = f"s3://{KEY}:{SECRET}@bucket/%s/?endpoint_override={at}&scheme=http&region=us-east-1"
        said = on_ray(f"enumerate --win 1 {uri % 'in'} -o {uri % 'out'}", cluster[0], 1)
    assert "3 of 6 shards failed" in said
    assert "cannot write s3://bucket/out/always.parquet" in said
    assert SECRET not in said
    assert all(requests[request] > number for request, number in failing.items())
    # Each try starts one upload.
    assert [requests["POST", f"out/{name}"] for name in ("always", "bad", "damaged")] == [4, 1, 1]
    windows = pq.read_table("bucket/out", filesystem=store)["windows"].to_pylist()
    assert windows == [[[token] for token in range(1000)]] * 3


def writer_of_a_temporary_file(session=None):
    """A process that is in the middle of a shard."""
    for link in Path("/proc").glob("[0-9]*/fd/*"):
        try:
            target, pid = os.readlink(link), int(link.parts[2])
            if target.startswith(f"{os.getcwd()}/there/.") and session in (None, os.getsid(pid)):
                return pid
        except OSError:
            continue
    return None


@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker through /proc")
@pytest.mark.parametrize("victim", ["worker", "node"])
def test_a_kill_midway_changes_nothing(cluster, victim):
    os.mkdir("in")
    for number in range(4):
        values = np.random.default_rng(number).integers(0, 1000, 300_000, np.int16)
        save(
            {"tokens": pa.ListArray.from_arrays(np.arange(0, 300_001, 100), values)},
            f"in/{number}.parquet",
        )
    address, second = cluster
    command = "enumerate --win 64 in"
    with subprocess.Popen([*SEQTOOL, *command.split(), "-o", "there/", "--ray", address]) as run:
        if victim == "worker":
            os.kill(wait_until(writer_of_a_temporary_file), signal.SIGKILL)
        else:
            wait_until(lambda: writer_of_a_temporary_file(second.pid))
            kill_session(second)
        assert run.wait(180) == 0
    invoke(f"{command} -o here/")
    assert tables("there") == tables("here")


@pytest.mark.usefixtures("speech")
def test_a_cluster_of_its_own(monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    on_ray("ctc-loss in -o there/", "local")
    invoke("ctc-loss in -o here/")
    assert tables("there") == tables("here")
