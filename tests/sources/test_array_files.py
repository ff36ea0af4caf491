"""Files of arrays, and folders of them, as tables."""

import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import save_file

import seqtool
from seqtool.errors import UsageError
from seqtool.formats.options import ReadOptions
from seqtool.run.jobs import Destination
from seqtool.run.runner import Request, run
from tests.helpers.arrays import as_lists, frames, rows
from tests.helpers.running import column, error_of, invoke, place_of, refused, result, save
from tests.support import SEQTOOL

WRITERS = {
    ".npy": lambda path, arrays: np.save(path, *arrays.values()),
    ".npz": lambda path, arrays: np.savez(path, **arrays),
    ".z.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    ".safetensors": lambda path, arrays: save_file(arrays, path, {"note": "x"}),
}


def folder(arrays, extension=".npy", name="in"):
    for key, array in arrays.items():
        path = Path(name, key + extension)
        path.parent.mkdir(parents=True, exist_ok=True)
        WRITERS[extension](path, {"logits": array})


@pytest.mark.parametrize("extension", [".npy", ".npz", ".safetensors"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_folder_has_a_row_for_each_file(extension, dtype):
    lengths = {"007": 2, "_x": 1, "_y/a": 4, "k=v/a.b": 3, "none": 0, "u2": 5, "u10": 6}
    arrays = {key: frames(count, dtype=dtype) for key, count in lengths.items()}
    folder(arrays, extension)
    for stray in ("README", "text", "vocab.json", ".DS_Store", f"._u2{extension}", "u2.wav"):
        Path("in", stray).write_text("{}")
    Path("in/1").touch()
    table = result("cat in")
    assert table.schema.names == ["id", "logits"]
    assert table["logits"].type.value_type.value_type == pa.from_numpy_dtype(dtype)
    assert list(rows("cat in").items()) == list(as_lists(arrays).items())
    assert rows(f"cat in/k=v/a.b{extension}") == {"a.b": arrays["k=v/a.b"].tolist()}
    best = {key: array.argmax(1) for key, array in arrays.items()}
    decoded = [
        [c for t, c in enumerate(p) if c and (not t or c != p[t - 1])] for p in best.values()
    ]
    assert result("ctc-decode in").columns[-1].to_pylist() == decoded


@pytest.mark.parametrize("extension", [".npz", ".z.npz", ".safetensors"])
def test_a_file_of_many_has_a_row_for_each_key(extension, tiny_batches):
    arrays = {"a": frames(3, dtype="f2"), "b/1": frames(0), "c": frames(2)[None]}
    WRITERS[extension](f"all{extension}", arrays)
    assert list(rows(f"cat all{extension}").items()) == [
        ("a", arrays["a"].tolist()),
        ("b/1", []),
        ("c", frames(2).tolist()),
    ]


@pytest.mark.parametrize("extension", WRITERS)
def test_content_decides_and_pipes_work(extension):
    WRITERS[extension](f"x{extension}", {"x": np.arange(3)})
    os.rename(f"x{extension}", "x.bin")
    assert rows("cat x.bin") == {"x": [0, 1, 2]}
    command = [*SEQTOOL, "cat", "--format", "jsonl"]
    piped = subprocess.run(command, input=Path("x.bin").read_bytes(), capture_output=True)
    assert json.loads(piped.stdout) == {"id": "stdin", "tokens": [0, 1, 2]}


@pytest.mark.parametrize(
    ("arrays", "name", "expected"),
    [
        (
            [np.int16([1, 2]), np.int64([[2**62 + 1]]), np.array([])],
            "tokens",
            [[1, 2], [2**62 + 1], []],
        ),
        ([np.uint8([200]), np.int8([-1])], "tokens", [[200], [-1]]),
        ([np.int64([[1, 2]]), np.int64([[3, 4]])], "tokens", [[1, 2], [3, 4]]),
        ([np.int64([[1, 2]]), np.int64([[3, 4], [5, 6]])], "values", [[[1, 2]], [[3, 4], [5, 6]]]),
        ([np.float16([0.5]), np.float64([0.1])], "values", [[0.5], [0.1]]),
        ([np.float32([[1, 2]]), np.float32([[3]])], "values", [[1, 2], [3]]),
        ([np.float32([[1, 2]]), np.float32([[[3, 4]]])], "logits", [[[1, 2]], [[3, 4]]]),
        (
            [np.asfortranarray(frames(3)), frames(2).astype(">f4")],
            "logits",
            [frames(3).tolist(), frames(2).tolist()],
        ),
        ([np.asfortranarray(frames(3)[None].astype(">f8"))], "logits", [frames(3).tolist()]),
        ([frames(0)], "logits", [[]]),
        ([np.array(1.5), np.array(2.5)], "values", [1.5, 2.5]),
        ([np.array([True, False])], "values", [[True, False]]),
    ],
)
def test_the_column_follows_from_the_arrays(arrays, name, expected):
    folder({str(index): array for index, array in enumerate(arrays)})
    assert column("cat in", name) == expected


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (frames(7, 3), r"\(7, 3\).*in/a.npy.*float32.*\(5, 4\)"),
        (frames(7).T, r"\(4, 7\).*in/a.npy.*float32.*\(5, 4\)"),
        (np.zeros((2, 5, 4)), r"shape is \(2, 5, 4\)"),
        (np.zeros((1, 1, 5, 4)), r"shape is \(1, 1, 5, 4\)"),
        (np.zeros((10**8, 0)), r"shape is \(100000000, 0\)"),
        (np.zeros(4), r"float64.*\(4,\)"),
        (np.zeros((5, 4), int), r"int64.*\(5, 4\)"),
        (np.zeros((5, 4), complex), "complex128"),
        (np.array(["a"]), "<U1"),
    ],
)
def test_what_could_be_misread_is_refused(other, said):
    folder({"a": frames(5), "b": other})
    error = error_of("cat in")
    assert error.source == "in/b.npy"
    assert re.search(said, error.reason)


def test_integers_are_not_made_floats():
    folder({"a": np.uint64([2**63 + 1]), "b": np.int8([-1])})
    error = error_of("cat in")
    assert error.source == "in/b.npy"
    assert "is int8" in error.reason


def test_the_advice_on_shapes_works():
    arrays = {"a": frames(5), "b": frames(7)}
    for wrong, advice, mend in [
        (lambda x: x.T, "[classes, frames] transposed", lambda x: x.T),
        (lambda x: x[:, None], "save array.squeeze(1)", lambda x: x.squeeze(1)),
    ]:
        folder({key: wrong(array) for key, array in arrays.items()})
        assert advice in refused("cat in")
        folder({key: mend(np.load(f"in/{key}.npy")) for key in arrays})
        assert rows("cat in") == as_lists(arrays)


def test_bfloat16_is_widened():
    values = np.float32([[1.5, -2], [3e38, -np.inf]]).view("u4") & 0xFFFF0000
    header = json.dumps({"x": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]}}).encode()
    data = values.view("u2")[:, 1::2].tobytes()
    Path("x.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    assert rows("cat x.safetensors") == {"x": values.view("f4").tolist()}


class _MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("extension", [".npy", ".npz"])
def test_a_pickle_is_not_loaded(extension):
    WRITERS[extension](f"x{extension}", {"x": np.array([_MakesAFolder()])})
    assert "pickled Python objects" in refused(f"cat x{extension}")
    assert not os.path.exists("ran")


@pytest.mark.parametrize("extension", WRITERS)
def test_a_cut_file_is_refused(extension):
    folder({"a": frames(3), "b": frames(3)}, extension)
    path = Path(f"in/b{extension}")
    whole = path.read_bytes()
    for size in (0, 3, 9, 40, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:size])
        assert str(path) in refused("cat in")
        assert str(path) in refused(f"cat {path}")


def test_other_damage_is_refused():
    for shape, said in [
        ((10**15, 4), "beyond the limit"),
        ((10**8, 4), "cut short"),
        ((-1,), "(-1,)"),
    ]:
        with open("x.npy", "wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        assert said in refused("cat x.npy")
    with open("x.npy", "wb") as file:
        np.save(file, frames(2))
        np.save(file, frames(3))
    assert "more bytes" in error_of("cat x.npy").reason
    Path("x.safetensors").write_bytes((2**60).to_bytes(8, "little") + b"{}")
    assert "damaged" in refused("cat x.safetensors")
    np.savez("x.npz", a=frames(3), b=frames(900))
    flipped = bytearray(Path("x.npz").read_bytes())
    flipped[9000] ^= 1
    Path("x.npz").write_bytes(flipped)
    error = error_of("cat x.npz")
    assert error.source == "x.npz, key 'b'"
    assert "damaged" in error.reason


def test_a_workbook_is_not_taken_for_an_npz():
    with zipfile.ZipFile("x.xlsx", "w") as archive:
        for name in ("[Content_Types].xml", "xl/workbook.xml"):
            archive.writestr(name, "")
    assert "spreadsheet as CSV" in refused("cat x.xlsx")


def test_two_files_with_one_id_are_refused():
    folder({"a": frames(2), "b": frames(2)})
    folder({"a": frames(2)}, name="other")
    assert column("cat in other", "id") == ["a", "b", "a"]
    folder({"a": frames(2)}, ".npz")
    for inputs in ("in", "in/a.npy in/a.npz"):
        error = error_of(f"cat {inputs}")
        assert error.source == "in/a.npz"
        assert re.search("in/a.npy also has.*'a'", error.reason)
    assert "both be written" in error_of("cat in -o out/", UsageError).reason


def test_parquet_in_a_folder_comes_first():
    folder({"a": frames(2)})
    save({"x": [1]}, "in/part-0")
    assert result("cat in").to_pylist() == [{"x": 1}]


def test_arrays_go_with_other_tables():
    folder({"a": np.int64([1]), "b": np.int64([2])})
    save({"id": ["p"], "tokens": [[3]]})
    assert column("cat in/a.npy in.parquet in/b.npy", "tokens") == [[1], [3], [2]]


def test_a_bad_row_is_named_by_its_file_or_key():
    arrays = {"a": frames(2), "b": frames(3) * np.nan}
    folder(arrays)
    np.savez("all.npz", **arrays)
    assert place_of(error_of("ctc-decode in")) == ("in/b.npy", "logits", None)
    assert "in/b.npy" in invoke("ctc-decode in --on-error null -o out.parquet")
    assert place_of(error_of("ctc-decode all.npz")) == ("all.npz, key 'b'", "logits", None)


def test_small_files_share_batches_and_ids_need_no_values(monkeypatch):
    folder({f"u{index}": frames(2) for index in range(50)})
    assert seqtool.apply(seqtool.Cat(), "in")["logits"].num_chunks == 1
    monkeypatch.delattr("seqtool.sources.array_files._values")
    assert column("cat in --keep id", "id") == [f"u{index}" for index in range(50)]


def test_an_output_for_each_file():
    folder({"a": frames(2), "sub/b": frames(3)})
    np.savez("in/many.npz", c=frames(1), d=frames(4))
    invoke("cat in -o out/")
    assert pq.read_table("out/sub/b.parquet")["id"].to_pylist() == ["sub/b"]
    assert rows("cat out") == rows("cat in")
    folder({"a": frames(5)})
    assert "2 shards skipped" in invoke("cat in -o out/ --resume")
    assert rows("cat out") == rows("cat in")
    assert "only read" in invoke("activate relu in --in-place", 2)


class ListAudio(seqtool.Cat):
    def read_options(self):
        return ReadOptions(wants_audio=True)


def test_audio_is_listed_by_name():
    os.makedirs("in/_x")
    for name in ("a.WAV", "_x/b.flac", "c.m4a", "._a.wav", "text"):
        Path("in", name).touch()
    os.symlink("gone", "in/d.mp3")
    names = {"_x/b": "_x/b.flac", "a": "a.WAV", "c": "c.m4a", "d": "d.mp3"}
    expected = [{"id": key, "audio": os.path.abspath(f"in/{name}")} for key, name in names.items()]
    assert seqtool.apply(ListAudio(), "in").to_pylist() == expected
    assert seqtool.apply(ListAudio(), "in/a.WAV").to_pylist() == [expected[1]]
    assert "seqtool infer" in refused("cat in")
    for _ in range(2):
        run(ListAudio(), Request(("in",), Destination("out/", None), resume=True), "", str)
    assert [pq.read_table(f"out/{key}.parquet").to_pylist()[0] for key in names] == expected


@pytest.mark.parametrize("extension", [".npz", ".safetensors"])
@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ([["10", "11"], ["1"]], ["10", "11", "1"]),
        ([["x"], ["x"], ["y"]], ["0", "1", "2"]),
        ([["logits"], ["arr_0"]], ["0", "1"]),
        ([["a", "b"], ["logits"]], ["a", "b", "1"]),
    ],
)
def test_a_file_of_one_array_is_named_by_the_file(extension, keys, ids):
    os.mkdir("in")
    for number, own in enumerate(keys):
        WRITERS[extension](f"in/{number}{extension}", dict.fromkeys(own, frames(2)))
    invoke("cat in -o out/")
    assert column("cat in", "id") == column("cat out", "id") == ids


@pytest.mark.parametrize("name", ["length", "logits_len", "num_frames"])
def test_an_array_is_cut_to_the_length_beside_it(name):
    os.mkdir("in")
    np.savez("in/a.npz", logits=frames(5), **{name: 3})
    np.savez("in/b.npz", **{name: [1]}, logits=frames(6)[None])
    assert rows("cat in") == {"a": frames(5)[:3].tolist(), "b": frames(6)[:1].tolist()}
    for length in (6, -1, 1.0):
        np.savez("in/a.npz", logits=frames(5), **{name: length})
        error = error_of("cat in")
        assert error.source == "in/a.npz"
        assert re.search(f"{name} = {length},.*not fit", error.reason)


def test_files_of_logits_and_labels():
    os.mkdir("in")
    np.savez("in/a.npz", logits=frames(5), labels=[1])
    np.savez("in/b.npz", log_probs=frames(6), targets=[2, 3, 0], length=4, target_length=2)
    assert result("cat in").to_pydict() == {
        "id": ["a", "b"],
        "logits": [frames(5).tolist(), frames(6)[:4].tolist()],
        "labels": [[1], [2, 3]],
    }
    np.save("in/c.npy", frames(2))
    error = error_of("cat in")
    assert error.source == "in/c.npy"
    assert "no labels" in error.reason


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
@pytest.mark.parametrize("first", [["u1", "u2"], ["u1"]])
def test_a_lone_key_that_may_be_an_id_is_refused_with_advice_that_works(first, output):
    os.mkdir("in")
    np.savez("in/0.npz", **{key: [1] for key in first})
    np.savez("in/1.npz", u3=[1])
    assert "rename the file" in invoke(f"cat in -o {output}", 1)
    os.rename("in/0.npz", "in/u1.npz")
    os.rename("in/1.npz", "in/u3.npz")
    invoke(f"cat in -o {output}")
    assert column(f"cat {output}", "id") == [*first, "u3"]
