"""What torch.save writes, as a table."""

import os
import zipfile
from pathlib import Path

import pytest
import safetensors.torch
import torch

import seqtool
from seqtool.errors import DataError
from tests.support import process


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(path):
    return dict(zip(*seqtool.apply(seqtool.Cat(), path).to_pydict().values(), strict=True))


def zipped_anew(path, change=lambda name, data: data, **options):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", **options) as archive:
        for name, data in members.items():
            archive.writestr(name, change(name, data))


def save(saved, path, style):
    torch.save(saved, path, _use_new_zipfile_serialization=style != "legacy")
    if style in ("stored", "deflated"):
        zipped_anew(path, compression=getattr(zipfile, f"ZIP_{style.upper()}"))


@pytest.mark.parametrize("style", ["zip", "legacy", "stored", "deflated"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_a_folder_and_a_dict(dtype, style):
    whole = torch.randn(9, 6).to(dtype)
    tensors = {
        "a": torch.randn(1, 5, 3, dtype=dtype, requires_grad=True),
        "b": whole[2:7, 1::2],
        "c": whole[4:7].T,
        "d": whole[0, :3].expand(2, 3),
        "e": torch.zeros(0, 3, dtype=dtype),
        "f": torch.nn.Parameter(torch.randn(2, 3, dtype=dtype)),
    }
    expected = {key: tensor.reshape(-1, 3).tolist() for key, tensor in tensors.items()}
    os.mkdir("in")
    for key, tensor in tensors.items():
        save({"logits": tensor, "rate": 50} if key == "b" else tensor, f"in/{key}.pt", style)
    save(tensors, "all.pt", style)
    assert rows("in") == rows("all.pt") == expected


def test_a_list_and_another_name():
    torch.save([torch.tensor([[1, 2]]), torch.tensor([3])], "x.bin")
    assert seqtool.apply(seqtool.Cat(), "x.bin").to_pydict() == {
        "id": ["0", "1"],
        "tokens": [[1, 2], [3]],
    }


def test_views_of_one_storage():
    whole = torch.arange(6)
    torch.save({"a": whole[:2], "b": torch.arange(2), "c": whole[3:]}, "x.pt")
    assert rows("x.pt") == {"a": [0, 1], "b": [0, 1], "c": [3, 4, 5]}


@pytest.mark.parametrize("style", ["zip", "legacy"])
def test_saved_from_a_gpu(style, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
        save(torch.tensor([1, 2]), "x.pt", style)
    assert b"cuda:3" in Path("x.pt").read_bytes()
    assert rows("x.pt") == {"x": [1, 2]}


def test_saved_on_a_big_endian_machine():
    def swapped(name, data):
        return b"big" if name.endswith("byteorder") else data[::-1] if "/data/" in name else data

    torch.save(torch.tensor([7]), "x.pt")
    zipped_anew("x.pt", swapped)
    assert rows("x.pt") == {"x": [7]}


def test_bfloat16_in_safetensors():
    tensors = {"a": torch.randn(4, 3).bfloat16(), "b": torch.randn(2, 3).half()}
    safetensors.torch.save_file(tensors, "x.safetensors")
    assert rows("x.safetensors") == {key: tensor.tolist() for key, tensor in tensors.items()}


class _MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("style", ["zip", "legacy"])
@pytest.mark.parametrize(
    ("saved", "said"),
    [
        (_MakesAFolder(), "could run code"),
        (torch.zeros(2).numpy(), "could run code"),
        ({"a": torch.zeros(2), "b": None}, "'b' is a NoneType"),
        ({"a": {"logits": torch.zeros(2)}}, "'a' is a dict"),
        ("text", "no tensors"),
        (torch.eye(2).to_sparse(), "sparse"),
        (torch.zeros(2, dtype=torch.complex64), "complex64"),
        (torch.zeros(2, device="meta"), "no values"),
        (torch.zeros(1).expand(10**6, 10**6), "beyond the limit"),
        (torch.zeros(5, 1, 3), r"shape is \(5, 1, 3\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(saved, said, style):
    save(saved, "x.pt", style)
    with pytest.raises(DataError, match=f"x.pt: .*{said}"):
        rows("x.pt")
    assert not os.path.exists("ran")


@pytest.mark.parametrize("style", ["zip", "legacy"])
def test_a_cut_file_is_refused(style):
    save(torch.randn(50, 3), "x.pt", style)
    whole = Path("x.pt").read_bytes()
    for size in range(0, len(whole) - 30, 61):
        Path("x.pt").write_bytes(whole[:size])
        with pytest.raises(DataError, match=r"x\.pt"):
            rows("x.pt")


@pytest.mark.parametrize("style", ["zip", "legacy"])
@pytest.mark.parametrize("length", [2, torch.tensor(2), torch.tensor([2])])
def test_padding_is_cut_off(style, length):
    logits = torch.randn(5, 3)
    save({"logits": logits, "length": length, "text_length": 1}, "a.pt", style)
    assert rows("a.pt") == {"a": logits[:2].tolist()}


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_nested_tensors(layout):
    def nested(rows):
        return torch.nested.nested_tensor(list(map(torch.tensor, rows)), layout=layout)

    logits, labels = [[[0.0, 9.0], [9.0, 0.0]], [[1.0, 2.0]]], [[1, 1], [1]]
    torch.save(nested(labels), "one.pt")
    torch.save({"logits": nested(logits), "labels": nested(labels), "n": torch.arange(2)}, "all.pt")
    assert seqtool.apply(seqtool.Cat(), "one.pt").to_pydict() == {"tokens": labels}
    table = seqtool.apply(seqtool.Cat(), "all.pt")
    assert table.to_pydict() == {"logits": logits, "labels": labels, "n": [0, 1]}
    # The command line hides pandas, for which PyTorch then looks.
    assert process("cat", "one.pt", "--format", "tsv").stdout == b"tokens\n[1,1]\n[1]\n"


@pytest.mark.parametrize("companion", [{"cu_seqlens": [0, 2, 3]}, {"lengths": [2, 1]}])
def test_values_with_their_companion(companion):
    torch.save({k: torch.tensor(v) for k, v in {"values": [1, 2, 3], **companion}.items()}, "x.pt")
    windows = seqtool.apply(seqtool.Enumerate(2), "x.pt")["windows"]
    assert windows.to_pylist() == [[[1, 2], [2, 0], [3, 0]]]
