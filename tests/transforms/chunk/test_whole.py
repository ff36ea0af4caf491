import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

import seqtool
from seqtool import UsageError
from seqtool.kernels.blocks import best_fit
from seqtool.transforms.chunk import whole
from tests.helpers.layouts import LAYOUTS, SEQUENCES, in_layout
from tests.helpers.running import advice_of, column, error_of, invoke, place_of, result, save


def examples_of(table, name="input_ids"):
    return [
        part.tolist()
        for block in table.to_pylist()
        for part in np.split(np.array(block[name]), np.cumsum(block["seq_lengths"])[:-1])
    ]


@given(st.lists(st.integers(1, 12), max_size=40))
def test_best_fit_equals_its_definition(lengths):
    rooms, expected = [], {}
    for index in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        fitting = [(room, block) for block, room in enumerate(rooms) if room >= lengths[index]]
        expected[index] = block = min(fitting)[1] if fitting else len(rooms)
        rooms += [] if fitting else [12]
        rooms[block] -= lengths[index]
    assert dict(enumerate(best_fit(np.array(lengths, int), 12).tolist())) == expected


@given(st.lists(st.integers(0, 7), max_size=90), st.sampled_from([None, 0]))
def test_every_sequence_is_in_one_block_whatever_the_batches(lengths, eos):
    rows = [list(range(10 * i + 1, 10 * i + 1 + n)) for i, n in enumerate(lengths)]
    ids = pa.array(rows, pa.list_(pa.int64()))
    table, transform = (
        pa.table({"input_ids": ids, "labels": ids}),
        seqtool.Chunk(8, whole=True, eos=eos),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(whole, "_MOST_BLOCKS", 8)
        blocks = seqtool.apply(transform, table, threads=1)
        patch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 1)
        assert seqtool.apply(transform, table, threads=3).to_pylist() == blocks.to_pylist()
    expected = [row if eos is None else [*row, eos] for row in rows]
    assert sorted(examples_of(blocks)) == sorted(filter(None, expected))
    assert examples_of(blocks, "position_ids") == [list(range(len(x))) for x in examples_of(blocks)]
    assert all(0 < len(block) <= 8 for block in blocks["input_ids"].to_pylist())
    if any(lengths):
        assert [x[:1] for x in examples_of(blocks, "labels") if x != [-100]] == [
            x[:1] for x in examples_of(blocks) if x != [0]
        ]


@pytest.mark.parametrize(
    ("mean", "spread", "size"), [(5.3, 0.8, 1024), (6.0, 0.7, 2048), (4.5, 0.4, 512)]
)
def test_blocks_are_nearly_full(mean, spread, size):
    lengths = np.random.default_rng(0).lognormal(mean, spread, 20_000).astype(int).clip(1, size)
    ids = seqtool.Ragged(np.zeros(lengths.sum(), np.uint8), np.append(0, lengths.cumsum()))
    blocks = seqtool.apply(seqtool.Chunk(size, whole=True), pa.table({"input_ids": ids.to_arrow()}))
    assert lengths.sum() / (len(blocks) * size) >= 0.99


@LAYOUTS
def test_any_layout_gives_blocks_that_later_commands_read_as_sequences(layout):
    said = invoke(f"chunk {save(in_layout(layout, SEQUENCES))} --size 7 --whole -o blocks.parquet")
    assert "1 empty sequence" in said
    assert result("cat blocks.parquet").to_pydict() == {
        "input_ids": [[1, 2, 3, 1, 2, 3, 4], [3, 4, 9, 1, 2]],
        "seq_lengths": [[7], [2, 3]],
        "position_ids": [list(range(7)), [0, 1, 0, 1, 2]],
    }
    assert column("pack blocks.parquet", "input_ids") == list(filter(None, SEQUENCES))
    assert column("chunk blocks.parquet --size 12 --whole", "seq_lengths") == [[7, 2, 3]]


def test_a_mask_is_written_only_if_it_is_asked_for():
    save(in_layout("left mask", [[1, 2], [3]]))
    invoke("chunk in.parquet --size 3 --whole --keep attention_mask -o blocks.parquet")
    assert column("cat blocks.parquet", "attention_mask") == [[1, 1, 1]]
    assert column("eval 'n = len(input_ids)' blocks.parquet", "n") == [[2, 1]]


@pytest.mark.parametrize("eos", ["", "--eos 0"])
def test_the_advice_for_a_sequence_that_is_too_long(eos):
    save({"input_ids": [[1, 2], [3, 4, 5, 6, 7]]})
    error = error_of(f"chunk in.parquet --size 4 --whole {eos}")
    assert place_of(error) == ("in.parquet", "input_ids", 1)
    _, *commands = advice_of(error)
    for command, expected in zip(commands, ([1, 2, 3, 4, 5, 6, 7], [1, 2]), strict=True):
        invoke(f"{command.removeprefix('seqtool')} in.parquet -o shorter.parquet")
        blocks = column(f"chunk shorter.parquet --size 4 --whole {eos}", "input_ids")
        assert sorted(token for block in blocks for token in block if token) == expected


@pytest.mark.parametrize("mode", ["--whole", "--concat"])
def test_a_sequence_gets_no_second_end_id(mode):
    save({"input_ids": [[1, 9], [9, 2], []], "labels": [[1, 9], [9, 2], []]})
    blocks = result(f"chunk in.parquet --size 9 --eos 9 {mode}")
    assert blocks["input_ids"].to_pylist() == [[1, 9, 9, 2, 9, 9]]
    assert blocks["labels"].to_pylist() == [[1, 9, 9, 2, 9, -100]]


@pytest.mark.parametrize("options", ["--concat", "--stride 2", "--in-place"])
def test_options_that_do_not_go_with_it(options):
    error_of(f"chunk {save({'tokens': [[1]]})} --size 4 --whole {options}", UsageError)
