import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEQTOOL_DEBUG", "1")


@pytest.fixture
def tiny_batches(monkeypatch):
    """One row a batch."""
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 1)
