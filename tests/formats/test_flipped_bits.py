"""One flipped bit in an .npz file or in Arrow data."""

import io
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

from seqtool.cli import cli
from tests.helpers.damage import flipped
from tests.helpers.running import advice_of, column, error_of, invoke, save

TABLE = pa.table(
    {
        "id": [f"row {i}" for i in range(12)],
        "tokens": [[i] * (i % 4) for i in range(12)],
        "kind": pa.array(["x", "y", None] * 4).dictionary_encode(),
        "record": [{"score": i / 2} for i in range(12)],
    }
)


def arrow_bytes(new, compression=None, table=TABLE):
    data = io.BytesIO()
    with new(data, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=4)
    return data.getvalue()


def npz_bytes(write):
    # Larger than zipfile's buffer, so that a reader can stop before the checksum.
    values = np.arange(4 * 3 * 300, dtype=np.int32).reshape(4, 3, 300) % 7
    data = io.BytesIO()
    write(data, values=values, lengths=[3, 0, 2, 1], id=list("abcd"))
    return data.getvalue()


def outcome(data):
    """The table that is read, or None after a refusal that names the file."""
    Path("in.data").write_bytes(data)
    command = ["cat", "in.data", "-o", "out.arrows", "--threads", "1"]
    run = CliRunner().invoke(cli, command, catch_exceptions=False)
    if run.exit_code:
        assert "in.data" in run.stderr
        return None
    return pa.ipc.open_stream(Path("out.arrows").read_bytes()).read_all()


def some_bits(data, count):
    """From the start, from the end and from anywhere."""
    rng, bits = random.Random(0), range(8 * len(data))
    return [bit for part in (bits[:1400], bits[-2400:], bits) for bit in rng.sample(part, count)]


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_npz_is_right_or_refused(write):
    data = npz_bytes(write)
    right = outcome(data)
    assert right["id"].to_pylist() == list("abcd")
    for bit in some_bits(data, 60):
        assert outcome(flipped(data, bit)) in (None, right), bit


def test_an_npz_header_that_claims_less_is_refused():
    assert outcome(npz_bytes(np.savez).replace(b"3, 300)", b"3, 100)")) is None


def test_an_npz_member_cannot_hide_the_next():
    data = npz_bytes(np.savez)
    comment_size = data.rindex(b"lengths.npy") - 14
    assert outcome(flipped(data, 8 * comment_size + 6)) is None


def test_a_damaged_npz_comment_is_right_or_refused():
    invoke(f"pad {save({'x': [[1, 2], [3]]})} --layout tnc -o in.npz")
    data = Path("in.npz").read_bytes()
    for bit in range(8 * data.rindex(b"seqtool "), 8 * len(data), 5):
        table = outcome(flipped(data, bit))
        assert table is None or table[0].to_pylist() == [[1, 2], [3]], bit


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_is_whole_or_refused(new, compression):
    """Arrow has no checksum, so a flipped value cannot be told."""
    data = arrow_bytes(new, compression)
    assert outcome(data).equals(TABLE)
    for bit in some_bits(data, 40):
        table = outcome(flipped(data, bit))
        assert table is None or len(table) == len(TABLE), bit
        assert table is None or new is pa.ipc.new_stream or table.schema == TABLE.schema, bit


@pytest.mark.parametrize("listed", [0, 1, 2])
def test_an_arrow_footer_that_lists_too_few_batches(listed):
    data = arrow_bytes(pa.ipc.new_file, table=TABLE.select(["id"]))
    first = data.index(b"\xff" * 4, 12)
    count = data.rindex((3).to_bytes(4, "little") + first.to_bytes(8, "little"))
    damaged = data[:count] + bytes([listed]) + data[count + 1 :]
    assert pa.ipc.open_file(damaged).num_record_batches == listed
    assert outcome(damaged) is None


def test_joined_streams_can_be_given_apart():
    data = arrow_bytes(pa.ipc.new_stream)
    for name, content in {"both": data * 2, "a": data, "b": data}.items():
        Path(name).write_bytes(content)
    assert "own input" in error_of("cat both").remedy
    assert column("cat a b", "id") == TABLE["id"].to_pylist() * 2


def test_advice_on_an_npz_layout():
    np.savez("square.npz", values=[[1, 2], [3, 4]], lengths=[2, 1])
    error = error_of("unpad square.npz")
    assert "ntc or tnc" in error.reason
    assert advice_of(error) == ["seqtool unpad --layout"]
    assert column("unpad square.npz --layout ntc", "values") == [[1, 2], [3]]
    assert column("unpad square.npz --layout tnc", "values") == [[1, 3], [2]]
    invoke(f"pad {save({'x': [[1, 2], [3]]})} --layout tnc -o noted.npz")
    error = error_of("unpad noted.npz --layout ntc")
    assert "tnc, not ntc" in error.reason
    assert advice_of(error) == ["--layout"]
    assert column("unpad noted.npz", "x") == [[1, 2], [3]]
