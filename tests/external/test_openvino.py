"""OpenVINO is imported late, and never reports home. Each test has a process of its own."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.external

# Any use of a socket is recorded, and stopped before it happens.
PROLOGUE = """
import os, sys
seen = []

def watch(event, arguments):
    if event.startswith("socket.") or event == "urllib.Request":
        seen.append(event)
        raise OSError("no network in this test")
    if event == "import" and arguments[0] == "openvino._pyopenvino" and not seen:
        seen.append("optout=" + os.environ["OPENVINO_TELEMETRY_OPTOUT"])

sys.addaudithook(watch)
from seqtool.kernels import pool
from seqtool.kernels.graph import Node
wanted = "graph", "float32", pool.Target(provider="openvino")
graph = Node("exp", (Node("input"),))
"""


def printed(script, home):
    # Without CI's variables, which by themselves keep the sender quiet.
    kept = {
        name: os.environ[name]
        for name in ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
        if name in os.environ
    }
    environment = kept | {"HOME": str(home), "OPENVINO_TELEMETRY_OPTOUT": "0"}
    command = [sys.executable, "-c", PROLOGUE + script]
    return subprocess.check_output(command, env=environment, text=True, timeout=120).split()


def test_asking_whether_it_can_serve_does_not_import_it(tmp_path):
    script = "print(pool.choose(*wanted, graph=graph).name, 'openvino' in sys.modules)"
    assert printed(script, tmp_path) == ["openvino", "False"]


def test_telemetry_is_off_before_the_import(tmp_path):
    script = """
import numpy as np
pool.load(*wanted, graph=graph)(np.empty(3, np.float32), np.ones(3, np.float32))
print(*seen, *(name for name in sys.modules if name.startswith("openvino_telemetry")))
import openvino_telemetry
print(openvino_telemetry.Telemetry.opted_out_by_env())
"""
    assert printed(script, tmp_path) == ["optout=1", "True"]
    assert not os.listdir(tmp_path), "the sender keeps an id there"
