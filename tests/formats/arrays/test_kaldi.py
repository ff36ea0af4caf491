"""Kaldi's .ark and .scp, as Kaldi's own code writes and reads them."""

import json
import os
import re
import struct
import subprocess
from pathlib import Path

import kaldi_native_io as kaldi
import numpy as np
import pytest

from tests.helpers.arrays import as_lists, frames, rows
from tests.helpers.running import column, error_of, invoke, refused, result
from tests.support import SEQTOOL

MATRICES = {"b": frames(12), "007": frames(1), "é": frames(0, 0), "a": frames(300)}


def write(arrays, to="ark,scp:x.ark,x.scp", writer=kaldi.FloatMatrixWriter):
    with writer(to) as archive:
        for key, array in arrays.items():
            archive.write(key, array)


def kaldi_reads(source, reader=kaldi.SequentialFloatMatrixReader):
    with reader(source) as archive:
        return {key: np.array(array) for key, array in archive}


@pytest.mark.parametrize("mode", ["", ",t"], ids=["binary", "text"])
@pytest.mark.parametrize(
    ("kind", "name", "arrays"),
    [
        ("FloatMatrix", "logits", MATRICES),
        ("DoubleMatrix", "logits", {"a": np.float64([[0.5, -1e9]])}),
        (
            "FloatVector",
            "values",
            {"a": np.float32([1, 2]), "b": np.float32([1e-9]), "c": np.float32([])},
        ),
        ("DoubleVector", "values", {"a": np.float64([0.25, 3])}),
        ("Int32Vector", "tokens", {"a": [1, -2, 2**31 - 1], "b": [], "c": [0]}),
    ],
)
def test_every_kind_of_archive(kind, name, arrays, mode, tiny_batches):
    write(arrays, f"ark,scp{mode}:x.ark,x.scp", getattr(kaldi, f"{kind}Writer"))
    expected = as_lists(kaldi_reads("ark:x.ark", getattr(kaldi, f"Sequential{kind}Reader")))
    assert result("cat x.ark").schema.names == ["id", name]
    for source in ("x.ark", "x.scp"):
        assert list(rows(f"cat {source}").items()) == list(expected.items())


@pytest.mark.parametrize("method", ["kSpeechFeature", "kTwoByteAuto", "kOneByteAuto"])
def test_compressed_matrices(method):
    with kaldi.CompressedMatrixWriter("ark,scp:x.ark,x.scp") as archive:
        for key in ("a", "b", "007"):
            archive.write(key, MATRICES[key], getattr(kaldi.CompressionMethod, method))
    expected = kaldi_reads("ark:x.ark")
    for source in ("x.ark", "x.scp"):
        found = rows(f"cat {source}")
        assert list(found) == list(expected)
        for key, matrix in expected.items():
            np.testing.assert_allclose(found[key], matrix, atol=1e-6)


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_text_with_other_line_ends(line_end):
    Path("x.ark").write_text("\ufeffa  [\n 1 2\n -inf 4 ]\n\n", newline=line_end)
    assert rows("cat x.ark") == {"a": [[1, 2], [-np.inf, 4]]}
    Path("x.ark").write_text("1 2 3\n4\t5", newline=line_end)
    assert rows("cat x.ark") == {"1": [2, 3], "4": [5]}


@pytest.mark.parametrize("ranges", ["2:5", "0:0", "10:13", "1:3,1:2", ":,0:1"])
def test_ranges(ranges):
    write(MATRICES)
    place = Path("x.scp").read_text().split()[1]
    Path("part.scp").write_text(f"part {place}[{ranges}]\n")
    assert rows("cat part.scp") == as_lists(kaldi_reads("scp:part.scp"))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("a touch ran |", "line 1 .*a command"),
        ("a | touch ran", "line 1 .*a command"),
        ("a", "line 1 .*not a key"),
        ("a gone.ark:2", "gone.ark.*no such file"),
        ("a x.ark:99999", "line 1, x.ark.*cut short"),
        ("a x.ark:5", "line 1, x.ark.*'a' is no matrix"),
        *((f"a x.ark:2[{r}]", r"not fit.*\(12, 4\)") for r in ("0:20", "3:2", "0:1,0:4", "x")),
    ],
)
def test_bad_scripts(line, said):
    write(MATRICES)
    Path("bad.scp").write_text(line)
    assert re.search(said, error_of("cat bad.scp").reason)
    assert not os.path.exists("ran")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"a PKLcos\nmkdir\n(Vran\ntR.", "is a pickle"),
        (b"a RIFF\0\0", "no matrix"),
        (b"a \0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 2**31 - 1), "beyond the limit"),
        (b"a \0BFM " + struct.pack("<bibi", 4, -1, 4, 2), "damaged"),
        (b"a \0BCM " + struct.pack("<ffii", 0, 1, 10**6, 40), "cut short"),
        (b"a  [\n 1 2\n 3 ]\n", "1 to 2 numbers"),
        (b"a  [\n 1 2\n 3 4\n", "cut short"),
        (b"a 1 2 9999999999\n", "key 'a'.*32 bits"),
        (b"a HELLO WORLD\n", "no matrix"),
        (b"\n", "no arrays"),
    ],
)
def test_bad_archives(content, said):
    Path("x.ark").write_bytes(content)
    assert re.search(said, str(error_of("cat x.ark")))
    assert not os.path.exists("ran")


def test_an_archive_that_is_cut_within_an_array_is_refused():
    write({"a": frames(1, 2)})
    whole = Path("x.ark").read_bytes()
    for size in range(len(whole)):
        Path("x.ark").write_bytes(whole[:size])
        assert "x.ark" in refused("cat x.ark")


@pytest.mark.parametrize(("mode", "name"), [("", "x.ark"), (",t", "x.ark"), ("", "x.scp")])
def test_known_by_content_and_from_a_pipe(mode, name):
    write({"a": np.float32([[1, 0.5]])}, f"ark,scp{mode}:x.ark,x.scp")
    Path("feats").write_bytes(content := Path(name).read_bytes())
    assert rows("cat feats") == {"a": [[1, 0.5]]}
    piped = subprocess.run(
        [*SEQTOOL, "cat", "--format", "jsonl"], input=content, capture_output=True
    )
    assert json.loads(piped.stdout) == {"id": "a", "logits": [[1, 0.5]]}


def test_where_a_relative_path_leads(monkeypatch):
    os.makedirs("recipe/data")
    np.save("recipe/data/n.npy", frames(2))
    monkeypatch.chdir("recipe")
    write(MATRICES, "ark,scp:x y.ark,data/x.scp")
    with open("data/x.scp", "a") as script:
        script.write("\r\nn n.npy\r\n")
    expected = as_lists(MATRICES | {"n": frames(2)})
    assert rows("cat data/x.scp") == expected
    monkeypatch.chdir("..")
    assert rows("cat recipe/data/x.scp") == expected
    np.save("n.npy", frames(3))
    assert "could mean" in refused("cat recipe/data/x.scp")


def test_an_archive_is_read_once_beside_its_script():
    os.makedirs("in")
    os.makedirs("data")
    write(MATRICES, "ark,scp:in/x.ark,in/x.scp")
    assert column("cat in", "id") == list(MATRICES)
    assert re.search("also has.*'b'", error_of("cat in/x.ark in/x.scp").reason)
    os.rename("in/x.scp", "data/feats.scp")
    Path("data/wav.scp").write_text("b sox b.sph -t wav - |\n")
    assert column("cat data", "id") == list(MATRICES)


def test_the_archive_of_a_script_is_an_input_too():
    write(MATRICES)
    assert "also an input" in invoke("cat x.scp -o x.ark --format parquet", 2)
    invoke("cat x.scp -o out/")
    assert "1 shard skipped" in invoke("cat x.scp -o out/ --resume")
    changed = {key: -matrix for key, matrix in MATRICES.items()}
    write(changed, "ark:x.ark")
    invoke("cat x.scp -o out/ --resume")
    assert rows("cat out/x.parquet") == as_lists(changed)
