"""JSON Lines and JSON arrays of many blocks."""

import gzip
import json
import math
import pickle
import re
import sqlite3
import subprocess
import sys
import tracemalloc
import wave
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from seqtool.formats.text.foreign import UNKNOWN_KIND
from tests.helpers.running import advice_of, column, error_of, invoke, refused, result, save
from tests.helpers.text_files import piped, written


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("seqtool.formats.text.stream.BLOCK_BYTES", 40)


def lines(usual, last):
    return f'{{"x":{usual}}}\n' * 20 + f'{{"x":{last}}}\n'


@pytest.mark.parametrize(
    ("usual", "last", "type_", "value"),
    [
        ("1", "0.5", pa.float64(), 0.5),
        ("1", "18446744073709551615", pa.uint64(), 2**64 - 1),
        ("1", '"-inf"', pa.float64(), -math.inf),
        ("0.5", "Infinity", pa.float64(), math.inf),
        ("0.5", "-1e30", pa.float64(), -1e30),
        ('"inf"', "2", pa.float64(), 2),
        ('"inf"', '"word"', pa.string(), "word"),
        ('"2020-01-02"', '"2020-01-03"', pa.string(), "2020-01-03"),
        ("null", "[[1]]", pa.list_(pa.list_(pa.int64())), [[1]]),
        ("[]", "[true]", pa.list_(pa.bool_()), [True]),
        ('{"a":1}', '{"b":1}', pa.struct({"a": pa.int64(), "b": pa.int64()}), {"a": None, "b": 1}),
    ],
)
@pytest.mark.parametrize("threads", [1, 3])
def test_the_last_line_has_a_say(usual, last, type_, value, threads):
    found = result(f"cat {written(lines(usual, last), 'in.jsonl')} --threads {threads}")["x"]
    assert (found.type, len(found), found[-1].as_py()) == (type_, 21, value)
    assert found.null_count == (20 if usual == "null" else 0)


@pytest.mark.parametrize(
    ("usual", "last", "message"),
    [
        ("0.5", "9007199254740993", "9007199254740993 is outside"),
        ("9007199254740993", "0.5", "9007199254740993 is outside"),
        ("-1", "18446744073709551615", "one type"),
        ("1", '"a"', "'a' among numbers"),
        ("1", "true", "true or false among"),
        ("0.5", "1e400", "line 21.*float64.*1e400"),
        ("1", '1,"x":2', "line 21.*'x' comes twice"),
        ("1", '1}{"x":2', "line 21 .*not JSON"),
        ("1", "[1", "line 21 .*not JSON"),
    ],
)
def test_a_fault_in_the_last_line(usual, last, message):
    assert re.search(message, error_of(f"cat {written(lines(usual, last), 'in.jsonl')}").reason)


@pytest.mark.parametrize("number", ["1e-400", "12345678901234567.89"])
def test_in_place_the_last_line_loses_no_digits(number):
    assert "line 21: float64" in invoke(f"cat {written(lines(0.5, number), 'x')} --in-place", 1)


@pytest.mark.parametrize("has_room", [True, False])
@pytest.mark.parametrize("compress", [bytes, gzip.compress, lambda d: pa.compress(d, "zstd", True)])
def test_files_and_pipes_whatever_room_there_is(compress, has_room, monkeypatch):
    monkeypatch.setattr("seqtool.storage.temporary.MOST_IN_MEMORY", 10)
    monkeypatch.setattr("seqtool.formats.text.stream._START_BYTES", 50)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=has_room * 10**9))
    content = compress((lines([1], [2]) + '{"new":"key"}').encode())
    expected = {"x": [[1]] * 20 + [[2], None], "new": [None] * 21 + ["key"]}
    assert result(f"cat {written(content, 'in')}").to_pydict() == expected
    assert result(f"cat {piped(content)}").to_pydict() == expected


def test_a_list_of_nulls_beside_a_member_that_widens():
    content = lines('{"a":[null,null],"b":1}', '{"a":[],"b":0.5}')
    expected = [{"a": [None, None], "b": 1}] * 20 + [{"a": [], "b": 0.5}]
    assert column(f"cat {written(content, 'in.jsonl')}", "x") == expected


def test_a_row_has_a_limit(monkeypatch):
    monkeypatch.setattr("seqtool.formats.text.stream.MAX_ROW_BYTES", 1000)
    content = lines([1], [1] * 1000)
    assert re.search("line 21 .*over 1 kB", error_of(f"cat {written(content, 'in.jsonl')}").reason)


_TEXTS = st.text(st.sampled_from('[]{},"\\\n é'))
_ROWS = st.fixed_dictionaries({"text": _TEXTS, "x": st.lists(st.lists(st.integers(0, 9)))})


@settings(max_examples=30)
@given(rows=st.lists(_ROWS, min_size=1, max_size=5), indent=st.sampled_from([None, 2]))
def test_a_json_array(rows, indent):
    Path("in.json").write_text(json.dumps(rows, indent=indent))
    assert result("cat in.json").to_pylist() == rows
    invoke("cat in.json --in-place")
    assert json.loads(Path("in.json").read_text()) == rows


def test_an_array_of_no_rows_is_written():
    invoke(f"cat {save({'n': [1]})} --head 0 -o out.json")
    assert json.loads(Path("out.json").read_text()) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"a":1},\n{"a":2}', "cut short"),
        ('[{"a":1},{"a":2}{"a":3}]', "item 2 .*not JSON"),
        ('[{"a":1}]\n[{"a":2}]', "more follows"),
        ("[]", "no rows"),
        ('{\n  "data": [{"a": 1}]\n}', "spans lines"),
    ],
)
def test_bad_json(content, message):
    assert re.search(message, error_of(f"cat {written(content, 'in.json')}").reason)


def test_what_is_not_read_is_named():
    with wave.open("sound", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(20))
    assert "seqtool infer" in advice_of(error_of("cat sound"))
    database = sqlite3.connect("rows")
    database.execute("create table rows (n)")
    database.close()
    assert UNKNOWN_KIND[0] in refused("cat rows")
    for content, kind in [
        (pickle.dumps([1]), UNKNOWN_KIND[0]),
        (gzip.compress(pickle.dumps([1])), UNKNOWN_KIND[0]),
        (b"\x89HDF\r\n\x1a\n", UNKNOWN_KIND[0]),
        ("id,text\n1,a\n".encode("utf-16"), "UTF-16"),
        ('{"a":1}'.encode("utf-16-be"), "UTF-16"),
        (bytes(100), UNKNOWN_KIND[0]),
    ]:
        assert kind in refused(f"cat {written(content)}")


def test_several_files():
    names = [written(lines(1, n), f"{n}.jsonl") for n in (2, 3)]
    assert column(f"cat {' '.join(names)}", "x") == [1] * 20 + [2] + [1] * 20 + [3]


@pytest.mark.parametrize("content", ['{"id":"a","x":[1]}', "id,x,y\na,[1],0.5\n"])
def test_a_small_file_does_not_wait_for_pandas(content):
    command = ["-X", "importtime", "-m", "seqtool", "cat", written(content), "-o", "out.arrow"]
    run = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert "pyarrow" in run.stderr
    assert "pandas" not in run.stderr


@pytest.mark.parametrize("start", [b'{"x":"', b'[{"x":"'])
def test_a_row_over_the_limit_is_refused_in_no_more_memory_than_the_limit(monkeypatch, start):
    limit = 8 << 20
    monkeypatch.setattr("seqtool.formats.text.stream.BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr("seqtool.formats.text.stream.MAX_ROW_BYTES", limit)
    Path("in.json").write_bytes(start + b"a" * (2 * limit))
    tracemalloc.start()
    said, peak = refused("cat in.json"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "row of over" in said
    assert peak < 1.5 * limit
