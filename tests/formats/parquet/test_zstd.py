"""The blocks that seqtool writes itself, as the zstd library and other readers see them."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given, settings, strategies as st

from seqtool.formats.parquet import methods
from seqtool.formats.parquet.zstd import can_write_windows, compressed_windows
from tests.helpers.running import invoke, result, save


@settings(max_examples=200)
@given(step=st.integers(1, 3), steps=st.integers(2, 35), seed=st.integers(0, 1 << 30))
def test_any_bytes_come_back(step, steps, seed):
    assume(can_write_windows(step, steps))
    rng, parts = np.random.default_rng(seed), [np.zeros(0, np.uint8)]
    for extra in rng.choice([0, 1, 2, 127, 128, 129, 2500], rng.integers(6)):
        x = rng.integers(0, rng.choice([2, 256]), (steps + extra, step), np.uint8)
        windows = x[np.arange(extra + 1)[:, None] + np.arange(steps)]
        parts.append((windows if rng.random() < 0.8 else x).ravel())
    data = np.concatenate(parts)[: -rng.integers(3) or None]
    before = rng.integers(0, rng.choice([1, 3, 256]), rng.choice([1, 300, 300_000]), np.uint8)
    frame = b"".join(part.tobytes() for part in compressed_windows(before, data, step, steps))
    expected = before.tobytes() + data.tobytes()
    assert pa.decompress(frame, len(expected), "zstd", asbytes=True) == expected


@pytest.mark.parametrize(("kinds", "win"), [(200, 5), (5000, 3), (70_000, 4), (5000, 13)])
def test_four_readers_get_the_windows_back(kinds, win, monkeypatch):
    calls = []
    spy = lambda *given: calls.append(len(given[1])) or compressed_windows(*given)  # noqa: E731
    monkeypatch.setattr(methods, "compressed_windows", spy)
    monkeypatch.setattr(methods, "_WINDOW_TOLERANCE", 2)
    rows = np.random.default_rng(0).integers(0, kinds, (600, 200), np.int32).tolist()
    save({"tokens": pa.array([*rows, None, []], pa.list_(pa.int32()))})
    invoke(f"enumerate --win {win} in.parquet --drop tokens -o out.parquet")
    assert max(calls) >= 50_000 * win
    expected = [[(row[i : i + win] + [0] * win)[:win] for i in range(200)] for row in rows]
    for found in (
        pq.read_table("out.parquet")["windows"].to_pylist(),
        pl.read_parquet("out.parquet")["windows"].to_list(),
        duckdb.read_parquet("out.parquet").to_arrow_table()["windows"].to_pylist(),
        result("cat out.parquet")["windows"].to_pylist(),
    ):
        assert found == [*expected, None, []]
