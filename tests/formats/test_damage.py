"""Damaged input is an error that names the file and the cause."""

import base64
import os
import re
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from seqtool.cli import cli
from seqtool.errors import DamagedError
from seqtool.formats.parquet import thrift
from seqtool.formats.parquet.footer import FileField, GroupField, MetaField, PageField
from tests.helpers.damage import chunk, first_group
from tests.helpers.running import column, error_of, invoke, refused, result, save
from tests.support import process

ENUMERATE = "enumerate --win 2"


def random_tokens(rows):
    values = np.random.default_rng(0).integers(0, 1 << 30, rows * 10)
    return pa.table({"tokens": pa.ListArray.from_arrays(np.arange(rows + 1) * 10, values)})


def test_a_flipped_bit_is_caught_in_what_we_wrote():
    invoke(f"cat {save(random_tokens(1000))} -o ours.parquet")
    data = bytearray(Path("ours.parquet").read_bytes())
    data[len(data) // 2] ^= 1
    Path("ours.parquet").write_bytes(data)
    error = error_of("cat ours.parquet")
    assert error.source == "ours.parquet"
    assert re.search("damaged.*checksum", error.reason)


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
    error = error_of(f"cat {name}", DamagedError)
    assert error.source == name
    assert "cut short" in error.reason


def test_arrow_offsets_beyond_their_values():
    save({"tokens": [[1, 2, 3], [4, 5]]}, "in.arrow")
    good, bad = (np.array([0, middle, 5], "<i4").tobytes() for middle in (3, 1 << 30))
    Path("in.arrow").write_bytes(Path("in.arrow").read_bytes().replace(good, bad))
    assert "in.arrow is damaged" in refused(f"{ENUMERATE} in.arrow")


def rewrite_footer(name, change):
    """As a writer with a fault would: `change` edits the decoded footer."""
    data = Path(name).read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = thrift.Decoder(data[start:]).struct()
    change(footer)
    encoded = thrift.encode(footer)
    Path(name).write_bytes(data[:start] + encoded + len(encoded).to_bytes(4, "little") + b"PAR1")


MISCOUNTS = {
    "file": lambda footer: footer.update({FileField.ROWS: thrift.i64(2999)}),
    "group": lambda footer: first_group(footer).update({GroupField.ROWS: thrift.i64(952)}),
    "no groups": lambda footer: footer.update({FileField.ROW_GROUPS: thrift.structs([])}),
    "negative": lambda footer: chunk(footer, 0).update({MetaField.VALUES: thrift.i64(-30_001)}),
    "half": lambda footer: chunk(footer, 0).update({MetaField.VALUES: thrift.i64(15_000)}),
    "no pages": lambda footer: chunk(footer, 0).update({MetaField.STORED_BYTES: thrift.i64(0)}),
    "name": lambda footer: thrift.items(footer, FileField.SCHEMA)[-1].update({4: (8, b"ie")}),
    "statistics": lambda footer: chunk(footer, 0)[16][1].update({3: (9, (6, [1]))}),
}


@pytest.mark.parametrize("fault", MISCOUNTS)
@pytest.mark.parametrize(("version", "batch"), [("1.0", 1 << 22), ("1.0", 9000), ("2.0", 9000)])
def test_a_footer_that_disagrees_with_the_pages(monkeypatch, fault, version, batch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", batch)
    table = random_tokens(3000).append_column("id", [range(3000)])
    save(table, data_page_version=version, max_rows_per_page=100)
    rewrite_footer("in.parquet", MISCOUNTS[fault])
    before = Path("in.parquet").read_bytes()
    commands = ["cat in.parquet --threads 1", "cat in.parquet --threads 2"]
    commands += [f"{ENUMERATE} in.parquet --keep ''"] * (fault != "name")
    for command in commands:
        error = error_of(command)
        assert error.source == "in.parquet"
        assert "damaged" in error.reason
    invoke("cat in.parquet --in-place", 1)
    assert (os.listdir(), Path("in.parquet").read_bytes()) == (["in.parquet"], before)


def test_a_page_header_that_cuts_the_last_row_short():
    save({"tokens": [[1, 2], [3, 4, 5]]}, data_page_version="1.0", use_dictionary=False)
    five, four = (b"\x2c\x15" + bytes([2 * count]) for count in (5, 4))
    Path("in.parquet").write_bytes(Path("in.parquet").read_bytes().replace(five, four, 1))
    assert pq.read_table("in.parquet")["tokens"].to_pylist() == [[1, 2], [3, 4]]
    assert "5 values hold 4" in error_of("cat in.parquet").reason


def test_a_page_that_claims_a_gigabyte(monkeypatch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 9000)
    save(random_tokens(3000), data_page_version="1.0", use_dictionary=False)
    data = bytearray(Path("in.parquet").read_bytes())
    header = thrift.Decoder(bytes(data[4:])).struct() | {
        PageField.STORED_BYTES: thrift.i32(1 << 30)
    }
    encoded = thrift.encode(header)
    data[4 : 4 + len(encoded)] = encoded
    Path("in.parquet").write_bytes(data)
    assert re.search("'tokens'.*larger", error_of("cat in.parquet").reason)


def test_compressed_pages_that_the_footer_calls_plain():
    save({"x": np.random.default_rng(0).random(100)})
    rewrite_footer("in.parquet", lambda f: chunk(f, 0).update({MetaField.CODEC: thrift.i32(0)}))
    assert re.search("'x' is compressed.*footer", error_of("cat in.parquet").reason)


def test_a_fixed_size_that_the_values_cannot_fill():
    def stored(size):
        return base64.b64encode(pa.schema({"x": pa.list_(pa.float32(), size)}).serialize())

    save({"x": pa.array([None, [1, 2]], pa.list_(pa.float32(), 2))})
    Path("bad").write_bytes(Path("in.parquet").read_bytes().replace(stored(2), stored(1 << 27)))
    error = error_of("cat bad")
    assert error.source == "bad"
    assert re.search("damaged.*footer.*'x'.*too few values", error.reason)


def save_encrypted(name, plaintext_footer):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class Keys(encryption.KmsClient):
        def wrap_key(self, key, name):
            return key.hex()

    settings = encryption.EncryptionConfiguration(
        footer_key="f", column_keys={"c": ["secret"]}, plaintext_footer=plaintext_footer
    )
    properties = encryption.CryptoFactory(lambda _: Keys()).file_encryption_properties(
        encryption.KmsConnectionConfig(), settings
    )
    save({"id": [1], "secret": [2], "n": [3]}, name, encryption_properties=properties)


def test_encryption_is_named():
    os.mkdir("in")
    save_encrypted("in/a.parquet", plaintext_footer=True)
    save_encrypted("in/b.parquet", plaintext_footer=False)
    save({"id": [4]}, "in/c.parquet")
    run = process("cat", "in", "-o", "out/")
    assert run.returncode == 1
    assert b"a.parquet: column 'secret' is encrypted" in run.stderr
    assert b"b.parquet: it is encrypted" in run.stderr
    assert os.listdir("out") == ["c.parquet"]
    assert result("cat in/a.parquet --drop secret").to_pydict() == {"id": [1], "n": [3]}


@pytest.mark.parametrize("format_", ["parquet", "arrow", "jsonl", "tsv", "table"])
def test_text_that_is_not_utf8(format_):
    bad = pa.array([b"ok", b"\xff"]).view(pa.string())
    kinds = pa.DictionaryArray.from_arrays([0, 1], bad)
    for texts in (bad, kinds, pa.ListArray.from_arrays([0, 1, 2], bad)):
        error = error_of(f"cat {save({'id': texts})} --format {format_}")
        assert error.source == "in.parquet"
        assert re.search("'id'.*not UTF-8", error.reason)


def test_our_footer_has_a_checksum_that_a_rewrite_drops():
    invoke(f"cat {save({'speaker': [1, 2]})} -o ours.parquet")
    Path("renamed").write_bytes(Path("ours.parquet").read_bytes().replace(b"speaker", b"sneaker"))
    assert re.search("footer.*checksum", error_of("cat renamed").reason)
    save(pq.read_table("ours.parquet")[:1])
    assert column("cat in.parquet", "speaker") == [1]
    rewrite_footer("ours.parquet", lambda footer: footer.update({6: (8, b"another program")}))
    assert column("cat ours.parquet", "speaker") == [1, 2]


def test_nothing_follows_our_footer_but_an_earlier_versions_trailer_is_still_checked():
    invoke(f"cat {save({'speaker': [1, 2]})} -o ours.parquet")
    whole = Path("ours.parquet").read_bytes()
    footer = whole[-8 - int.from_bytes(whole[-8:-4], "little") : -8]
    (decoder := thrift.Decoder(footer)).struct()
    assert decoder.position == len(footer)

    old = Path("in.parquet").read_bytes()
    size = int.from_bytes(old[-8:-4], "little")
    trailer = zlib.crc32(old[-8 - size : -8]).to_bytes(4, "little") + b"SQT1"
    old = old[:-8] + trailer + (size + 8).to_bytes(4, "little") + b"PAR1"
    Path("old").write_bytes(old)
    assert column("cat old", "speaker") == [1, 2]
    Path("old").write_bytes(old.replace(b"speaker", b"sneaker"))
    assert re.search("footer.*checksum", error_of("cat old").reason)


@pytest.mark.parametrize("writer", ["seqtool", "pyarrow"])
def test_flipped_bits_give_the_right_rows_or_a_refusal(monkeypatch, writer):
    rng = np.random.default_rng(0)
    table = pa.table(
        {
            "id": [f"row {i % 40}" for i in range(60)],
            "tokens": [rng.integers(0, 999, i % 9).tolist() for i in range(60)],
            "x": [rng.random(i % 4 * 4).tolist() if i % 7 else None for i in range(60)],
        }
    )
    save(table, write_page_checksum=True, max_rows_per_page=20)
    if writer == "seqtool":
        invoke("cat in.parquet --in-place")
    whole, refusals = Path("in.parquet").read_bytes(), 0
    footer = int.from_bytes(whole[-8:-4], "little") + 8
    for back in np.append(rng.integers(0, footer, 200), rng.integers(0, len(whole), 150)):
        data = bytearray(whole)
        data[-1 - back] ^= 1 << rng.integers(8)
        Path("bad.parquet").write_bytes(data)
        monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", rng.choice([400, 1 << 22]))
        command = ["cat", "bad.parquet", "-o", "out.arrow", "--threads", str(rng.integers(1, 3))]
        run = CliRunner().invoke(cli, command, catch_exceptions=False)
        if run.exit_code:
            assert run.exit_code == 1
            assert "bad.parquet" in run.stderr
            refusals += 1
        else:
            assert pa.ipc.open_file("out.arrow").read_all().to_pylist() == table.to_pylist()
    assert refusals > 100
    assert sorted(os.listdir())[0] == "bad.parquet"  # No hidden, temporary file.
