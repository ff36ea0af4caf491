"""An output is compressed as its name says, or refused."""

import bz2
import gzip
import lzma
import os
import threading
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.errors import UsageError
from tests.helpers.running import error_of, invoke, result, save, text
from tests.support import SAMPLES


@pytest.mark.parametrize(
    ("output", "format_"),
    [("x.jsonl.gz", "jsonl"), ("x.TSV.GZ", "tsv"), ("x.gz --format jsonl", "jsonl")],
)
@pytest.mark.parametrize("rows", [0, 50_000])
def test_gzip(output, format_, rows):
    invoke(f"cat {save({'n': np.arange(rows)})} -o {output}")
    written = Path(output.split()[0]).read_bytes()
    assert written.startswith(b"\x1f\x8b")
    assert gzip.decompress(written).decode() == text("cat in.parquet", format_)


def test_zstd():
    invoke(f"cat {save({'n': np.arange(50_000)})} -o x.jsonl.zst")
    assert Path("x.jsonl.zst").read_bytes().startswith(b"\x28\xb5\x2f\xfd")
    assert duckdb.sql("select n from 'x.jsonl.zst'").fetchall() == [(n,) for n in range(50_000)]


def test_ctm():
    command = f"ctc-align {SAMPLES}/speech.parquet --vocab {SAMPLES}/vocab.json --frame-ms 20"
    invoke(f"{command} --text text -o x.ctm.gz")
    plain = text(f"{command} --text text", "ctm")
    assert gzip.decompress(Path("x.ctm.gz").read_bytes()).decode() == plain != ""


def test_a_failed_run_does_not_look_whole(monkeypatch):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 50_000)
    values = np.random.default_rng(0).integers(0, 1 << 60, 50_000).tolist()
    command = f"enumerate --win 1 {save({'x': [[n] for n in [*values, None]]})} --threads 1"
    invoke(f"{command} -o x.tsv.gz", 1)
    assert os.listdir() == ["in.parquet"]
    os.mkfifo("pipe.tsv.gz")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe.tsv.gz").read_bytes()))
    reader.start()
    invoke(f"{command} -o pipe.tsv.gz", 1)
    reader.join()
    with pytest.raises(EOFError):
        gzip.decompress(received[0])


@pytest.mark.parametrize(
    ("output", "advice", "mended"),
    [
        ("x.jsonl.bz2", ".gz or .zst", "x.jsonl.zst"),
        ("x.xz --format jsonl", ".gz or .zst", "x.zst --format jsonl"),
        ("x.parquet.gz", "take that off", "x.parquet"),
        ("x.parquet.xz --format parquet", "take that off", "x.parquet"),
        ("x.arrow.zst --format arrow", "take that off", "x.arrow"),
    ],
)
def test_what_cannot_be_honoured(output, advice, mended):
    assert advice in error_of(f"cat {save({'n': [1]})} -o {output}", UsageError).remedy
    assert os.listdir() == ["in.parquet"]
    invoke(f"cat in.parquet -o {mended}")
    assert len(os.listdir()) == 2


def test_pandas_name_for_parquet():
    invoke(f"cat {save({'n': [1]})} -o x.parquet.gzip")
    assert pq.read_table(pa.OSFile("x.parquet.gzip")).to_pydict() == {"n": [1]}


def test_the_names_of_shards():
    os.mkdir("in")
    names = ["000_0.gz", "a.parquet.gzip", "b.parquet.gz"]
    for name in names:
        save({"n": [1]}, f"in/{name}")
    invoke("cat in -o same/")
    assert [pq.read_table(pa.OSFile(f"same/{name}")).num_rows for name in names] == [1, 1, 1]
    invoke("cat in -o text/ --format jsonl")
    assert sorted(os.listdir("text")) == ["000_0.jsonl", "a.jsonl", "b.jsonl"]


@pytest.mark.parametrize(("output", "folder"), [("--in-place", "."), ("-o out/", "out")])
def test_a_name_that_is_kept_is_honoured(output, folder):
    Path("x.jsonl.gz").write_text('{"n":1}\n')
    invoke(f"cat x.jsonl.gz {output}")
    assert gzip.decompress(Path(folder, "x.jsonl.gz").read_bytes()) == b'{"n":1}\n'


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("zst", "zstd")])
@pytest.mark.parametrize("name", ["x.jsonl.{}", "x.jsonl", "x"])
def test_compressed_json_lines_are_read_and_stay_compressed(suffix, codec, name):
    invoke(f"cat {save({'n': [1, 2], 'm': [3, 4]})} -o made.jsonl.{suffix}")
    name = Path(f"made.jsonl.{suffix}").rename(name.format(suffix))
    invoke(f"cat {name} --drop m --in-place")
    assert pa.input_stream(name, codec).read() == b'{"n":1}\n{"n":2}\n'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pa.compress(b"{}", "lz4", asbytes=True), "compressed with lz4"),
        (bz2.compress(b'{"n":1}\n' * 9)[:-4], "cut short"),
        (lzma.compress(b'{"n":1}\n' * 9)[:-4], "cut short"),
        (gzip.compress(b"PAR1"), "parquet compressed with gzip"),
        (gzip.compress(b'{"n":1}\n' * 9)[:-4], "cut short"),
    ],
    ids=range(5),
)
def test_compressed_input_that_cannot_be_read(content, cause):
    Path("x").write_bytes(content)
    assert cause in error_of("cat x").reason


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
    ],
)
def test_every_reader_of_text_takes_the_same_compression(suffix, compress):
    Path(f"rows.csv.{suffix}").write_bytes(compress(b"id,n\nu1,7\n"))
    Path(f"text.{suffix}").write_bytes(compress(b"u1 good day\n"))
    invoke(f"cat rows.csv.{suffix} --join text.{suffix} -o out/")
    assert result("cat out").to_pylist() == [{"id": "u1", "n": 7, "text": "good day"}]
