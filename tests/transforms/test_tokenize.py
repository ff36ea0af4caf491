import io
import os
import shutil
from pathlib import Path

import huggingface_hub
import pyarrow as pa
import pytest
import sentencepiece
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import seqtool
from seqtool import UsageError
from tests.helpers.running import advice_of, column, error_of, place_of, result, save

WORDS = {"[UNK]": 0, "[CLS]": 1, "a": 2, "b": 3, "c": 4}
RUN = "tokenize in.parquet --tokenizer"


@pytest.fixture(autouse=True)
def asked_of_the_hub(monkeypatch):
    """The hub has the current folder's model/ under any name."""
    names = []

    def download(name, **options):
        names.append(name)
        return os.path.abspath("model")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    tokenizer = Tokenizer(models.WordLevel(WORDS, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", None, [("[CLS]", 1)])
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=9)
    Path("model").mkdir()
    tokenizer.save("model/tokenizer.json")
    save({"id": ["w", "x", "y", "z"], "text": ["a b c d", "", None, "c"]})
    return names


@pytest.mark.parametrize("given", ["model", "model/tokenizer.json"])
@pytest.mark.parametrize("threads", [1, 3])
def test_it_neither_truncates_nor_pads(given, threads, asked_of_the_hub, tiny_batches):
    before = dict(os.environ)
    table = result(f"{RUN} {given} --threads {threads}")
    assert table["input_ids"].to_pylist() == [[2, 3, 4, 0], [], None, [4]]
    assert table["input_ids"].type.value_type == pa.int32()
    assert column(f"{RUN} {given} --special-tokens", "input_ids") == [
        [1, 2, 3, 4, 0],
        [1],
        None,
        [1, 4],
    ]
    assert not asked_of_the_hub
    assert dict(os.environ) == before


def test_sentencepiece_gives_its_own_ids():
    texts, model = ["the cat sat", "a cat ate the hat", "ünknown", ""], io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts[:2] * 9), model_writer=model, vocab_size=13, minloglevel=2
    )
    Path("pieces").mkdir()
    Path("pieces/sp.model").write_bytes(model.getvalue())
    peer = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    save({"text": texts})
    assert column(f"{RUN} pieces", "input_ids") == peer.encode(texts)
    special = peer.encode(texts, add_bos=True, add_eos=True)
    assert column(f"{RUN} pieces --special-tokens", "input_ids") == special
    Path("pieces/config.json").write_text("{}")
    assert "sp.model" in error_of(f"{RUN} pieces").remedy
    assert column(f"{RUN} pieces/sp.model", "input_ids") == peer.encode(texts)


@pytest.mark.parametrize("name", ["gpt2", "owner/name", "hf://model/name"])
def test_a_name_is_downloaded(name, asked_of_the_hub):
    assert column(f"{RUN} {name}", "input_ids")[0] == [2, 3, 4, 0]
    assert asked_of_the_hub == [name.removeprefix("hf://")]


@pytest.mark.parametrize(
    "path", ["tokenizer.json", "sp.model", "./x", "x/", "model/x", "a/b/c", "/x"]
)
def test_a_mistyped_path_is_not_sent_to_the_hub(path, asked_of_the_hub):
    assert error_of(f"{RUN} {path}", UsageError).source == path
    assert not asked_of_the_hub


def test_files_that_are_no_tokenizer():
    Path("vocab.json").write_text('{"a": 0}')
    assert error_of(f"{RUN} vocab.json").source == "vocab.json"
    shutil.move("vocab.json", "model/")
    Path("model/tokenizer.json").unlink()
    for given in ("model", "owner/name"):
        assert "save_pretrained" in error_of(f"{RUN} {given}").remedy


def test_a_text_that_has_no_tokens_is_a_bad_row():
    Tokenizer(models.WordLevel({"c": 0}, unk_token="?")).save("strict.json")
    assert place_of(error_of(f"{RUN} strict.json")) == ("in.parquet", "text", 0)
    assert column(f"{RUN} strict.json --on-error null", "input_ids") == [None, [], None, [0]]


def test_the_column_of_text():
    save({"url": ["a"], "body": pa.array(["b c"]).dictionary_encode(), "n": [1]})
    assert advice_of(error_of(f"{RUN} model", UsageError)) == ["--column"]
    assert column(f"{RUN} model -c body --as ids", "ids") == [[3, 4]]
    assert "'n'" in error_of(f"{RUN} model -c n").reason


def test_a_column_that_counts_characters_is_not_taken_for_a_length():
    table = pa.table({"text": ["a b c"], "input_length": [1], "attention_mask": [[1, 0, 0]]})
    ids = seqtool.apply(seqtool.Tokenize(Path("model")), table)
    assert seqtool.apply(seqtool.Eval("n = len(input_ids)"), ids)["n"].to_pylist() == [3]
