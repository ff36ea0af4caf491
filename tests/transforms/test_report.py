"""The report's choice of rows. The page is tested in formats/report."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import seqtool
from seqtool.errors import UsageError
from tests.helpers.alignments import recording, said, save_rows
from tests.helpers.running import advice_of, error_of, invoke, save
from tests.support import SEQTOOL

REPORT = "report in.parquet -o page.html"


@pytest.mark.parametrize("batch_bytes", [100, 1 << 20])
def test_the_worst_rows_and_the_histogram_are_those_of_all_rows(batch_bytes, monkeypatch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", batch_bytes)
    gaps = np.random.default_rng(0).lognormal(1, 2, 300).round().tolist()
    gaps[5], gaps[70], gaps[71], gaps[200], gaps[201] = None, np.nan, None, np.inf, -1e-9
    [found] = seqtool.apply(
        seqtool.Report(top=40), pa.table({"id": range(300), "path_gap": gaps})
    ).to_pylist()
    aligned = [row for row in range(300) if row not in (5, 70, 71)]
    assert [int(row["id"]) for row in found["worst"]] == sorted(aligned, key=lambda r: -gaps[r])[
        :40
    ]
    assert [row["id"] for row in found["first_unaligned"]] == ["5", "70", "71"]
    assert found["unaligned"] == 3
    for each in found["histogram"]:
        inside = [each["from"] <= np.clip(gaps[row], 0, 1e300) < each["to"] for row in aligned]
        assert each["rows"] == sum(inside)
    assert sum(each["rows"] for each in found["histogram"]) == 297
    assert found["rows_from_gap"][1:] == [
        sum(gaps[r] >= k for r in aligned) for k in range(1, 1001)
    ]


def test_a_pipe_in_and_out():
    save_rows(recording(said("Hello.", 0), id="a"))
    invoke(REPORT)
    table = subprocess.run([*SEQTOOL, "cat", "in.parquet"], capture_output=True, check=True).stdout
    page = subprocess.run([*SEQTOOL, "report"], input=table, capture_output=True, check=True).stdout
    from_file = Path("page.html").read_text().replace("in.parquet", "standard input")
    assert page.decode().partition("<main>")[2] == from_file.partition("<main>")[2] != ""


def test_wrong_calls():
    save({"id": ["a"]})
    error = error_of(REPORT, UsageError)
    assert "'path_gap'" in error.reason
    assert advice_of(error) == ["seqtool ctc-align"]
    assert "seqtool report" in invoke("cat in.parquet -o page.html", 2)
    save_rows(recording(said("Hello.", 0), wav=["a"]))
    assert "-o FILE.html" in invoke("report in.parquet -o x.parquet", 2)
    assert "no column 'sound'" in invoke(f"{REPORT} --audio sound", 2)
    assert re.search("'wav'.*not paths", error_of(f"{REPORT} --audio wav", UsageError).reason)
    assert os.listdir() == ["in.parquet"]


def test_no_rows():
    save({"path_gap": pa.array([], "float64")})
    invoke(REPORT)
    assert ">0 aligned rows" in Path("page.html").read_text()
