"""Spark 3.5, Polars 0.20 and fastparquet read what seqtool writes by default.

Usage: python tests/release/check_readers.py. It needs Java 17, and installs the readers into an
environment of their own, unless READERS_PYTHON names a Python that has them.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

READERS = ["pyspark==3.5.*", "polars==0.20.*", "fastparquet"]
# fastparquet reads nobody's nested lists.
NESTED = ["frames", "windows", "spans"]
ROWS = 30_000  # Several row groups.
LONG_ROW = 2_500_000


def write(folder):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)

    def lists(values):
        cuts = np.sort(rng.integers(0, len(values), ROWS - 1))
        return pa.ListArray.from_arrays([0, *cuts, len(values)], values)

    count = 10 * ROWS
    table = {
        "id": np.arange(ROWS),
        "score": rng.random(ROWS),
        "flag": rng.random(ROWS) < 0.5,
        "text": [f"row {i}" if i % 9 else None for i in range(ROWS)],
        "kind": pa.array(rng.choice(["a", "b"], ROWS)).dictionary_encode(),
        "tokens": lists(rng.integers(0, 1500, count, np.int32)),
        "ids": lists(rng.integers(0, 40_000, count)),
        "bytes": lists(rng.integers(-128, 128, count, np.int8)),
        "mask": lists(rng.integers(0, 2, count)),
        "floats": lists(rng.standard_normal(count, np.float32)),
        "changing": lists(np.append(rng.random(count // 2), np.zeros(count // 2))),
        # Its first row is many times as long as a page usually is.
        "long": pa.ListArray.from_arrays([0] + [LONG_ROW] * ROWS, np.arange(LONG_ROW) % 1000),
        "few": lists(rng.choice(rng.random(20), count)),
        "frames": lists(pa.FixedSizeListArray.from_arrays(rng.random(2 * count), 2)),
        "spans": lists(pa.StructArray.from_arrays([rng.random(ROWS)] * 2, ["start", "end"])),
    }
    pq.write_table(pa.table(table), folder / "in.parquet")
    command = "enumerate --win 2 -c tokens in.parquet -o out.parquet"
    subprocess.run([sys.executable, "-m", "seqtool", *command.split()], cwd=folder, check=True)
    expected = pq.read_table(folder / "out.parquet")
    assert expected.drop_columns("windows").to_pydict() == pa.table(table).to_pydict()
    (folder / "expected.json").write_text(json.dumps(expected.to_pydict()))


def read(folder):
    import fastparquet
    import polars
    from pyspark.sql import SparkSession

    path, expected = str(folder / "out.parquet"), json.loads((folder / "expected.json").read_text())
    assert polars.read_parquet(path).to_dict(as_series=False) == expected
    print("Polars", polars.__version__, "agrees")

    flat = [name for name in expected if name not in NESTED]
    frame = fastparquet.ParquetFile(path).to_pandas(flat).astype(object)
    for name in flat:
        assert frame[name].where(frame[name].notna(), None).tolist() == expected[name], name
    print("fastparquet", fastparquet.__version__, "agrees")

    session = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    spark = session.getOrCreate()
    rows = [row.asDict(recursive=True) for row in spark.read.parquet(path).sort("id").collect()]
    assert {name: [row[name] for row in rows] for name in expected} == expected
    print("Spark", spark.version, "agrees")


def main():
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        if not (python := os.environ.get("READERS_PYTHON")):
            python = f"{folder}/readers/bin/python"
            subprocess.run([sys.executable, "-m", "venv", f"{folder}/readers"], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", *READERS], check=True)
        loopback = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
        script = Path(__file__).resolve()
        subprocess.run([python, script, folder], cwd=folder, env=loopback, check=True)


if __name__ == "__main__":
    read(Path(sys.argv[1])) if sys.argv[1:] else main()
