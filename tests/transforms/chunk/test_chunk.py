import os
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

import seqtool
from seqtool import Chunk, apply
from seqtool.arrow import sizing
from seqtool.errors import UsageError
from tests.helpers.layouts import LAYOUTS, SEQUENCES, in_layout
from tests.helpers.running import (
    advice_of,
    column,
    error_of,
    invoke,
    place_of,
    result,
    save,
)

DOCUMENTS = st.lists(st.none() | st.lists(st.integers(0, 99), max_size=12), min_size=1, max_size=6)


def starts_of(sequence, size, stride):
    starts = [0]
    while starts[-1] + max(size, stride) < len(sequence):
        starts.append(starts[-1] + stride)
    return starts


def table_of(documents):
    words = [each and list(map(str, each)) for each in documents]
    return pa.table(
        {
            "id": range(len(documents)),
            "tokens": pa.array(documents, pa.list_(pa.int16())),
            "words": pa.array(words, pa.list_(pa.string())),
        }
    )


def applied(transform, table, batch_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizing, "BATCH_BYTES", batch_bytes)
        return apply(transform, table)


@given(DOCUMENTS, st.integers(1, 5), st.integers(1, 7), st.sampled_from([1, 100, 10**6]))
def test_pieces_equal_slicing(documents, size, stride, batch_bytes):
    expected = []
    for number, tokens in enumerate(documents):
        for start in [None] if tokens is None else starts_of(tokens, size, stride):
            piece = tokens and tokens[start : start + size]
            expected.append([number, piece, piece and list(map(str, piece)), start])
    pieces = applied(Chunk(size, stride=stride), table_of(documents), batch_bytes)
    assert [list(row.values()) for row in pieces.to_pylist()] == expected


@given(DOCUMENTS, st.integers(1, 9), st.data(), st.sampled_from([None, 0, 100]))
def test_blocks_equal_slicing(documents, size, data, eos):
    stride, batch_bytes = data.draw(st.integers(1, size)), data.draw(st.sampled_from([1, 10**6]))
    present, ends = [each for each in documents if each is not None], int(eos is not None)
    joined = {
        "tokens": [token for each in present for token in each + [eos] * ends],
        "words": [word for each in present for word in [*map(str, each), *[None] * ends]],
    }
    chunk = Chunk(size, stride=stride, concat=True, eos=eos, column="tokens,words")
    assert applied(chunk, table_of(documents), batch_bytes).to_pydict() == {
        name: [steps[start : start + size] for start in starts_of(steps, size, stride) if steps]
        for name, steps in joined.items()
    }


@LAYOUTS
def test_no_piece_holds_padding_or_crosses_an_offset(layout):
    columns = in_layout(layout, SEQUENCES)
    stored = columns["input_ids"].to_pylist()
    save(columns | {"labels": [[-token for token in row] for row in stored]})
    expected = [each[i : i + 3] for each in SEQUENCES for i in starts_of(each, 3, 2)]
    blocks = [[1, 2, 3, 1, 2], [3, 4, 0, 0, 3], [4, 0, 9, 1, 2], [0]]
    for options, pieces in [
        ("--size 3 --stride 2", expected),
        ("--size 5 --concat --eos 0", blocks),
    ]:
        invoke(f"chunk in.parquet {options} -o out.parquet")
        table = result("cat out.parquet").to_pydict()
        assert table["input_ids"] == pieces
        assert column("enumerate --win 1 out.parquet", "windows") == [
            [[t] for t in p] for p in pieces
        ]
        end = -100 if "--eos" in options else 0
        assert table["labels"] == [[-token or end for token in piece] for piece in pieces]
        assert "offsets" not in table
        if layout == "lengths":
            assert table["lengths"] == list(map(len, pieces))
        if layout == "left mask":
            assert table["attention_mask"] == [[1] * len(piece) for piece in pieces]


@LAYOUTS
def test_earlier_results_are_cut_or_repeated(layout):
    table = apply(seqtool.Enumerate(2, column="input_ids"), pa.table(in_layout(layout, SEQUENCES)))
    table = apply(seqtool.Overlap(2, repeats=True), table)
    pieces = apply(Chunk(4), table).to_pydict()
    assert [[window[0] for window in piece] for piece in pieces["windows"]] == pieces["input_ids"]
    assert pieces["matches"] == [2, 2, 0, 0, 0]


def test_paddle_ids_beside_their_sequences_names():
    save({"values": [[[1], [2], [3], [4]], []], "lod": [[0, 3, 4], [0]], "id": [["a", "b"], []]})
    assert result("chunk in.parquet --size 2").to_pydict() == {
        "values": [[1, 2], [3], [4], None],
        "id": ["a", "a", "b", None],
        "chunk_start": [0, 2, 0, None],
    }


def test_the_mask_may_be_dropped():
    save({"input_ids": [[0, 1, 2]], "attention_mask": [[0, 1, 1]], "token_type_ids": [[0, 3, 4]]})
    blocks = result("chunk in.parquet --size 9 --concat --drop attention_mask")
    assert blocks.to_pylist() == [{"input_ids": [1, 2], "token_type_ids": [3, 4]}]


def test_frames_are_steps():
    save({"logits": [np.arange(8.0)], "logits_shape": [[4, 2]], "lengths": [3], "labels": [[1]]})
    assert result("chunk in.parquet --size 2").to_pydict() == {
        "logits": [[[0, 1], [2, 3]], [[4, 5]]],
        "lengths": [2, 1],
        "labels": [[1], [1]],
        "chunk_start": [0, 2],
    }


def test_a_second_text_of_the_same_padded_length_is_repeated():
    second = {"neg_input_ids": [[7, 8, 9]], "neg_attention_mask": [[1, 0, 0]]}
    save({"input_ids": [[1, 2, 0]], "attention_mask": [[1, 1, 0]], **second})
    pieces = result("chunk in.parquet --size 1").to_pydict()
    assert pieces["input_ids"] == [[1], [2]]
    assert {name: pieces[name] for name in second} == {name: 2 * second[name] for name in second}


def test_all_shards_cut_the_same_columns():
    os.mkdir("in")
    save({"tokens": [[1, 2]], "tags": [["a", "b"]], "scores": [[0.5, 1]]}, "in/0.parquet")
    save({"tokens": [[3], [4]], "tags": [["c", "d"], []], "scores": [None, [2.0]]}, "in/1.parquet")
    assert re.search("'tags'.*each step", error_of("chunk in --size 1 -o out/").reason)
    assert "cutting 'scores' with 'tokens'" in invoke("chunk in --size 1 --drop tags -o out/")
    assert column("cat out", "scores") == [[0.5], [1], None, [2]]


def test_a_column_that_fits_all_but_a_row():
    save({"tokens": [[1, 2], [3], [4]], "labels": [[5, 6], [7], [8, 9]]})
    error = error_of("chunk in.parquet --size 1")
    assert "2 of 3 rows" in error.reason
    assert advice_of(error) == ["--column"]
    assert column("chunk in.parquet --size 1 -c tokens", "labels") == [[5, 6], [5, 6], [7], [8, 9]]
    assert place_of(error_of("chunk in.parquet --size 1 -c tokens,labels")) == (
        "in.parquet",
        "labels",
        2,
    )


def test_each_shard_ends_in_its_own_short_block():
    os.mkdir("in")
    save({"tokens": [[1, 2, 3], None], "id": ["a", "b"]}, "in/0.parquet")
    save({"tokens": [[4]], "id": ["c"]}, "in/1.parquet")
    command = "chunk in --size 3 --concat --eos 0"
    assert column(command, "tokens") == [[1, 2, 3], [0, 4, 0]]
    said = invoke(f"{command} -o out/")
    assert column("cat out", "tokens") == [[1, 2, 3], [0], [4, 0]]
    for words in ("2 blocks of fewer than 3 steps", "leave out 'id'", "1 row had a null"):
        assert words in said


def test_steps_between_pieces_are_counted():
    save({"tokens": [list(range(10))]})
    assert "4 steps left out" in invoke("chunk in.parquet --size 2 --stride 4 -o out.parquet")


@pytest.mark.parametrize("concat", [False, True])
def test_one_long_row_comes_out_in_small_batches(concat, monkeypatch):
    monkeypatch.setattr(sizing, "BATCH_BYTES", 10_000)
    table = pa.table({"tokens": [np.arange(1000)], "text": ["x" * 5000]})
    pieces = apply(Chunk(100, stride=1, concat=concat), table)
    assert pieces.num_rows == 901
    assert max(map(sizing.batch_bytes, pieces.to_batches())) < 20_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--eos 0", "needs `concat="),
        ("--concat --eos 256", "not fit uint8"),
        ("--concat --stride 3", "would be lost"),
        ("--concat --keep id", "'id' has no entry"),
        ("--drop tokens", "cannot be dropped"),
        ("-c id", "not lists"),
    ],
)
def test_wrong_calls(options, message):
    save({"tokens": pa.array([[1]], pa.list_(pa.uint8())), "id": ["a"]})
    assert message in str(error_of(f"chunk in.parquet --size 2 {options}", UsageError))


def test_in_place_nothing_is_erased():
    save({"tokens": [[1, 2, 3]], "id": ["a"]})
    for options in ("--concat", "--stride 3"):
        assert "would erase" in invoke(f"chunk in.parquet --size 2 {options} --in-place", 2)


def test_blocks_are_ready_for_training():
    columns = {
        "input_ids": ([[5, 6], [7, 8], []], [5, 6, 300, 7, 8, 300, 300]),
        "labels": ([[-100, 6], [7, -100], []], [-100, 6, 300, 7, -100, -100, -100]),
        "ner_tags": ([[0, 1], [2, 0], []], [0, 1, -100, 2, 0, -100, -100]),
        "loss_mask": ([[False, True], [True, False], []], [0, 1, 1, 1, 0, 0, 0]),
        "special_tokens_mask": ([[1, 0], [1, 0], []], [1, 0, 1, 1, 0, 1, 1]),
        "token_type_ids": ([[0, 1], [0, 0], []], [0, 1, 1, 0, 0, 0, 0]),
        "position_ids": ([[0, 1], [2, 3], []], [0, 1, 2, 2, 3, 4, 0]),
    }
    save({name: rows for name, (rows, _) in columns.items()})
    blocks = result("chunk in.parquet --size 9 --concat --eos 300")
    assert blocks.to_pylist() == [{name: block for name, (_, block) in columns.items()}]


@pytest.mark.parametrize("type_", [pa.uint8(), pa.int8(), pa.int64()])
def test_classes_do_not_get_the_end_id(type_):
    save({"input_ids": [[5, 6]], "labels": pa.array([[0, 1]], pa.list_(type_))})
    assert column("chunk in.parquet --size 9 --concat --eos 50256", "labels") == [[0, 1, -100]]


def test_a_length_is_the_pieces():
    save({"input_ids": [[1, 2, 3]], "length": [3], "n_tokens": [7], "doc_length": [3]})
    pieces = result("chunk in.parquet --size 2").to_pydict()
    assert [pieces[n] for n in ("length", "n_tokens", "doc_length")] == [[2, 1], [7, 7], [3, 3]]
