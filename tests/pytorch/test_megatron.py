"""Megatron's own writer and reader, against seqtool's."""

from importlib import import_module

import numpy as np
import pytest
import torch

from tests.helpers.running import column, invoke, result


@pytest.fixture(scope="module")
def indexed():
    """Megatron lets `torch.load` unpickle more, which must not reach the other tests."""
    import_module("torch._dynamo")
    allowed = torch.serialization.get_safe_globals()
    yield pytest.importorskip("megatron.core.datasets.indexed_dataset")
    torch.serialization.clear_safe_globals()
    torch.serialization.add_safe_globals(allowed)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("multimodal", [False, True])
@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.int64, np.uint8, np.float32])
def test_each_reads_what_the_other_wrote(indexed, tmp_path, monkeypatch, dtype, multimodal):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    documents = [[rng.integers(0, 99, rng.integers(1, 9)) for _ in range(n)] for n in (2, 1, 3)]
    builder = indexed.IndexedDatasetBuilder("x.bin", dtype, multimodal)
    for document in documents:
        for mode, sequence in enumerate(document):
            builder.add_item(torch.from_numpy(sequence), mode)
        builder.end_document()
    builder.finalize("x.idx")
    sequences = [sequence.tolist() for document in documents for sequence in document]
    expected = {"tokens": sequences, "document": [0, 0, 1, 2, 2, 2]}
    modes = {"mode": [0, 1, 0, 0, 1, 2]} if multimodal else {}
    assert result("cat x.idx").to_pydict() == expected | modes
    if dtype != np.float32:
        windows = [[[*row, 0, 0][i : i + 3] for i in range(len(row))] for row in sequences]
        assert column("enumerate --win 3 x.idx", "windows") == windows

    invoke("cat x.idx --where 'document != 1' -o y.idx")
    written = indexed.IndexedDataset("y", multimodal)
    items = [written[i][0] if multimodal else written[i] for i in range(len(written))]
    assert [item.tolist() for item in items] == sequences[:2] + sequences[3:]
    assert (items[0].dtype, written.document_indices.tolist()) == (dtype, [0, 2, 5])
