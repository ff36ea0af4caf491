"""Damaged input is an error that names the file and the cause."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.cli.running import column, invoke, refused, save

ENUMERATE = "enumerate --win 2"


def random_tokens(rows):
    values = np.random.default_rng(0).integers(0, 1 << 30, rows * 10)
    return pa.table({"tokens": pa.ListArray.from_arrays(np.arange(rows + 1) * 10, values)})


def test_a_flipped_bit_is_caught_in_what_we_wrote():
    invoke(f"cat {save(random_tokens(1000))} -o ours.parquet")
    data = bytearray(Path("ours.parquet").read_bytes())
    data[len(data) // 2] ^= 1
    Path("ours.parquet").write_bytes(data)
    said = refused("cat ours.parquet")
    assert "ours.parquet is damaged" in said
    assert "checksum" in said


def test_a_column_that_is_not_wanted_is_not_read():
    save(random_tokens(1000).append_column("id", [range(1000)]), write_page_checksum=True)
    with open("in.parquet", "r+b") as file:
        file.seek(500)
        file.write(bytes(50))
    assert column("cat in.parquet --keep id", "id") == list(range(1000))


@pytest.mark.parametrize("name", ["in.parquet", "in.arrow"])
@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_truncated_files(name, share):
    save(random_tokens(1000), name)
    os.truncate(name, int(os.path.getsize(name) * share))
    assert f"{name} is damaged or cut short" in refused(f"cat {name}")


def test_arrow_offsets_beyond_their_values():
    save({"tokens": [[1, 2, 3], [4, 5]]}, "in.arrow")
    good, bad = (np.array([0, middle, 5], "<i4").tobytes() for middle in (3, 1 << 30))
    Path("in.arrow").write_bytes(Path("in.arrow").read_bytes().replace(good, bad))
    assert "in.arrow is damaged" in refused(f"{ENUMERATE} in.arrow")
