"""Memory follows neither the size of a file nor how well it is compressed."""

import os
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.cli.running import save
from tests.support import PEAK_MEMORY, SEQTOOL


def test_memory_does_not_follow_the_size_of_a_row_group():
    rows = 150_000
    values = pa.array(np.random.default_rng(0).random(rows * 400))
    table = pa.table({"x": pa.ListArray.from_arrays(np.arange(rows + 1) * 400, values)})
    save(table, use_dictionary=False, compression="none")
    assert pq.read_metadata("in.parquet").num_row_groups == 1
    command = [*SEQTOOL, "activate", "tanh", "in.parquet", "-o", "out.parquet", "--threads", "2"]
    status, peak = subprocess.check_output([SEQTOOL[0], "-c", PEAK_MEMORY, *command]).split()
    assert int(status) == 0
    assert int(peak) < 400e6 < os.path.getsize("in.parquet")


def test_memory_does_not_follow_repeated_text():
    codes = pa.array(np.zeros(300_000, np.int32))
    save({"text": pa.DictionaryArray.from_arrays(codes, ["x" * 3000])}, store_schema=False)
    command = [*SEQTOOL, "cat", "in.parquet", "-o", "out.parquet", "--threads", "2"]
    status, peak = subprocess.check_output([SEQTOOL[0], "-c", PEAK_MEMORY, *command]).split()
    assert int(status) == 0
    assert int(peak) < 400e6
