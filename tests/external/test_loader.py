"""Finding the libraries, and doing without them. These tests need none of the three."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from seqtool.errors import SeqtoolError
from seqtool.kernels.external.loader import once, open_library
from tests.external.providers import reason_given
from tests.support import SAMPLES, process

VARIABLE = "SEQTOOL_SMALL_LIB"
SYSTEM_NAME = "libSystem.dylib" if sys.platform == "darwin" else "libc.so.6"


def opened(*names):
    return open_library("small", VARIABLE, names, "int abs(int); int answer(void);")


def test_the_variable_comes_before_the_search_path(monkeypatch, shared_library):
    library = opened("libabsent.so", SYSTEM_NAME)
    assert (library.path, library.functions.abs(-3)) == (SYSTEM_NAME, 3)
    monkeypatch.setenv(VARIABLE, shared_library("int answer(void) { return 42; }"))
    assert opened(SYSTEM_NAME).functions.answer() == 42


def test_a_wrong_variable_is_not_passed_over(monkeypatch):
    monkeypatch.setenv(VARIABLE, "/nowhere/libsmall.so")
    with pytest.raises(SeqtoolError, match=f"from {VARIABLE}=/nowhere/libsmall.so"):
        opened(SYSTEM_NAME)


def test_the_error_says_what_was_tried():
    with pytest.raises(SeqtoolError, match=f"tried libabsent.so, libgone.so on .* set {VARIABLE}"):
        opened("libabsent.so", "libgone.so")


@pytest.mark.parametrize("fails", [False, True])
def test_many_threads_load_once(fails):
    attempts = []

    @once
    def library():
        attempts.append(opened(SYSTEM_NAME))
        if fails:
            raise SeqtoolError("too old")
        return "loaded"

    with ThreadPoolExecutor(8) as threads:
        calls = [threads.submit(library) for _ in range(32)]
    outcomes = {str(call.exception() or call.result()) for call in calls}
    assert (outcomes, len(attempts)) == ({"too old" if fails else "loaded"}, 1)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("int get_warpctc_version(void) { return 1; }", "warp-ctc 1, and only version 2"),
        ("int get_warpctc_version(void) { return 2; }", "has no get_workspace_size_double"),
        ("int other(void) { return 2; }", "has no get_warpctc_version"),
    ],
)
def test_a_library_that_is_not_our_warpctc(shared_library, source, cause):
    assert cause in reason_given("warpctc", SEQTOOL_WARPCTC_LIB=shared_library(source))


def test_a_missing_library_stops_the_command(tmp_path):
    arguments = SAMPLES / "speech.parquet", "--kernel", "warpctc", "-o", tmp_path / "out.parquet"
    run = process("ctc-loss", *arguments, env=os.environ | {"SEQTOOL_WARPCTC_LIB": "/nowhere.so"})
    assert run.returncode == 1
    assert b"SEQTOOL_WARPCTC_LIB=/nowhere.so" in run.stderr
    assert not os.listdir(tmp_path)


def test_an_ordinary_run_imports_none_of_it():
    script = (
        "import sys, seqtool as s; s.activate(s.Ragged([1.], [0, 1]), 'exp'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in modules if "kernels.external" in name] == ["seqtool.kernels.external"]
    assert not {"cffi", "pycparser", "ctypes.util", "openvino"} & set(modules)
