"""Vocabularies as each toolkit ships them, and the model's own tokenizer."""

import io
import json
import re
import string
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import sentencepiece
import tokenizers

import seqtool
from seqtool.errors import UsageError
from seqtool.layouts.metadata import replace_metadata
from seqtool.layouts.model_metadata import ModelMetadata
from tests.helpers.running import advice_of, column, error_of, invoke, refused, result, save
from tests.helpers.speaking import LETTERS, frames, saying, speaking

ABC = list(string.ascii_lowercase)
HF = [*ABC, "|", "[UNK]", "[PAD]"]
FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>", "|", *ABC]


def ids(tokens):
    return {token: number for number, token in enumerate(tokens)}


def lines(tokens, form="{0}"):
    return "".join(form.format(token, number) + "\n" for number, token in enumerate(tokens))


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))


# The files, the options, and the model's classes, in which _ is the blank and a space ends words.
TOOLKITS = {
    "added tokens": (
        {"m/vocab.json": ids(HF), "m/added_tokens.json": {"<s>": 29, "</s>": 30}},
        "m/vocab.json",
        [*ABC, " ", "?", "_", "?", "?"],
    ),
    "added tokens that the head lacks": (
        {"m/vocab.json": ids(HF), "m/added_tokens.json": {"<s>": 29, "</s>": 30}},
        "m",
        [*ABC, " ", "?", "_"],
    ),
    "a wider head": (
        {"m/vocab.json": ids(HF), "m/config.json": {"vocab_size": 32, "pad_token_id": 28}},
        "m/",
        [*ABC, " ", "?", "_", "?", "?", "?"],
    ),
    "the configured blank and delimiter": (
        {
            "m/vocab.json": ids([*FAIRSEQ, "/"]),
            "m/tokenizer_config.json": {
                "pad_token": {"content": "<s>"},
                "word_delimiter_token": "/",
            },
        },
        "m",
        ["_", *"????", *ABC, " "],
    ),
    "a bar beside an unused space": (
        {"v.json": ids([" ", *HF])},
        "v.json",
        ["?", *ABC, " ", "?", "_"],
    ),
    "languages": (
        {"v.json": {"deu": ids(HF[::-1]), "eng": ids(HF)}},
        "v.json --language eng",
        [*ABC, " ", "?", "_"],
    ),
    "tokens by id": ({"v.json": dict(enumerate(HF))}, "v.json", [*ABC, " ", "?", "_"]),
    "pyctcdecode": (
        {"alphabet.json": {"labels": [*ABC, " ", "\u2047", ""], "is_bpe": False}},
        "alphabet.json",
        [*ABC, " ", "?", "_"],
    ),
    "fairseq": (
        {"d.txt": lines(FAIRSEQ[4:], "{0} 7")},
        "d.txt --blank 0",
        ["_", *"???", " ", *ABC],
    ),
    "Coqui": (
        {"a.txt": "# A comment\n#\n" + lines([" ", "\\#", *ABC]) + "# The end.\n"},
        "a.txt",
        [" ", "#", *ABC, "_"],
    ),
    "PaddleOCR": ({"d.txt": lines(["\u3000", *ABC])}, "d.txt --blank 0", ["_", "?", *ABC, " "]),
    "PaddleOCR with a space": (
        {"d.txt": lines([*ABC, "|", " "])},
        "d.txt --blank 0",
        ["_", *ABC, "?", "?", " "],
    ),
    "an alphabet in one line": (
        {"d.txt": "".join(ABC) + " \n"},
        "d.txt --blank 0",
        ["_", *ABC, " "],
    ),
    "NeMo's characters": ({"v.json": [" ", *ABC]}, "v.json --blank -1", [" ", *ABC, "_"]),
    "stray spaces and lines": (
        {"t.txt": "\n" + lines(HF, " {0} \n") + "  \n"},
        "t.txt",
        [*ABC, " ", "?", "_"],
    ),
    "stray spaces beside ids": (
        {"t.txt": lines(HF, "{0}  {1} \r\n \r")},
        "t.txt",
        [*ABC, " ", "?", "_"],
    ),
    "an empty line that is a class": (
        {"t.txt": lines(["<blk>", "", "|", *ABC])},
        "t.txt",
        ["_", "?", " ", *ABC],
    ),
    "ESPnet": (
        {"u.txt": "".join(f"{t} {i}\n" for i, t in enumerate(["<unk>", "<space>", *ABC], 1))},
        "u.txt",
        ["_", "?", " ", *ABC, "?"],
    ),
    "SpeechBrain": (
        {"l.txt": lines(["<blank>", " ", *ABC], "{0!r} => {1}") + "=====\n'starting_index' => 0\n"},
        "l.txt",
        ["_", " ", *ABC],
    ),
}


@pytest.mark.parametrize("toolkit", TOOLKITS)
def test_toolkits(toolkit):
    files, options, classes = TOOLKITS[toolkit]
    write(files)
    logits = speaking(map(classes.index, "all ok"), len(classes), classes.index("_"))
    save({"logits": [[], logits], "text": ["", "All OK!"]})
    assert column(f"ctc-decode in.parquet --vocab {options}", "hypothesis") == ["", "all ok"]
    assert column(f"ctc-loss in.parquet --vocab {options}", "loss")[1] < 0.01


@pytest.mark.parametrize(("blank", "winner"), [(0, "class 0 wins 5"), (-1, "the last wins 5")])
def test_an_open_blank_is_offered_in_both_places(blank, winner):
    write({"d.txt": lines(ABC)})
    labels = [ABC.index(letter) + (blank == 0) for letter in "hellos"]
    save({"logits": [speaking(labels, 27, blank)]})
    error = error_of("ctc-decode in.parquet --vocab d.txt", UsageError)
    assert advice_of(error) == ["--blank 0", "--blank -1"]
    assert re.search(f"blank=0.*before.*blank=-1.*after.*{winner}", error.remedy)
    command = "ctc-decode in.parquet --vocab d.txt --blank"
    assert column(f"{command} {blank}", "hypothesis") == ["hellos"]
    assert advice_of(error_of(f"{command} {-1 - blank}", UsageError)) == [f"--blank {blank}"]
    [entry] = seqtool.apply(seqtool.Inspect(), "in.parquet").to_pylist()
    assert (entry["top_class"], entry["top_class_share"]) == (blank % 27, 7 / 13)


def test_a_configuration_that_names_the_wrong_blank():
    write({"m/vocab.json": ids(FAIRSEQ), "m/tokenizer_config.json": {"pad_token": "<pad>"}})
    save({"logits": [speaking(range(5, 12), 31)], "text": ["abcdefg"]})
    assert "give --blank 0" in refused("ctc-loss in.parquet --vocab m", 2)
    assert column("ctc-loss in.parquet --vocab m --blank 0", "loss")[0] < 0.01


def test_a_list_with_a_blank_is_never_shifted():
    write({"v.json": ids(LETTERS)})
    save({"logits": [speaking([5, 6], len(LETTERS) + 1)]})
    for blank in ("", "--blank 0"):
        assert re.search(
            "29 tokens.*30 classes",
            error_of(f"ctc-decode in.parquet --vocab v.json {blank}").reason,
        )


def test_transposed_logits_are_named():
    write({"v.json": ids(LETTERS)})
    save({"logits": [np.transpose(saying("all is well here now")).tolist()]})
    error = error_of("ctc-decode in.parquet --vocab v.json")
    assert "[29, 41]" in error.reason
    assert "transposed" in error.remedy


@pytest.mark.parametrize(
    ("name", "options", "before", "after", "skipped_lines"),
    [
        ("paddleocr_en_dict.txt", "--blank 0", ["_"], [" "], ""),
        ("paddleocr_v5_dict.txt", "--blank 0", ["_"], [" "], ""),
        ("easyocr_en_char.txt", "--blank 0", ["_"], [], ""),
        ("coqui_alphabet.txt", "", [], ["_"], "#"),
    ],
)
def test_real_dictionaries(shared, name, options, before, after, skipped_lines):
    path = shared / "vocabularies" / name
    listed = path.read_text().split("\n")[:-1]
    classes = [*before, *(t for t in listed if not skipped_lines or t[0] != skipped_lines), *after]
    text = "be kind" if " " in classes else "bekind"
    labels = [ids(classes)[character] for character in text]
    logits = np.full((2 * len(text), len(classes)), -30, "f4")
    logits[np.arange(len(logits)), np.ravel([(x, 0 if before else -1) for x in labels])] = 0
    save({"logits": seqtool.Ragged.from_sequences([logits]).to_arrow(), "text": [text]})
    assert column(f"ctc-decode in.parquet --vocab {path} {options}", "hypothesis") == [text]
    assert column(f"ctc-loss in.parquet --vocab {path} {options}", "loss")[0] < 0.01


CORPUS = [
    "the winter was long and the ships were late",
    "he had come to the island with books and a dog",
    "nobody answered when the keeper called",
    "the gulls wheeled above the rocks like lost children",
]


def sentencepiece_model(**settings):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS * 4), model_writer=model, minloglevel=2, **settings
    )
    Path("t.model").write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return "t.model", processor.encode, processor.get_piece_size()


def tokenizer_json(kind):
    models, splitters, trainers = tokenizers.models, tokenizers.pre_tokenizers, tokenizers.trainers
    settings = {"vocab_size": 70, "special_tokens": ["<unk>"], "show_progress": False}
    if kind == "wordpiece":
        tokenizer, splitter = models.WordPiece(unk_token="<unk>"), splitters.Whitespace()
        trainer = trainers.WordPieceTrainer(**settings)
    elif kind == "unigram":
        tokenizer, splitter = models.Unigram(), splitters.Metaspace()
        trainer = trainers.UnigramTrainer(unk_token="<unk>", **settings)
    else:
        tokenizer, splitter = models.BPE(), splitters.ByteLevel(add_prefix_space=False)
        settings |= {"vocab_size": 300, "initial_alphabet": splitters.ByteLevel.alphabet()}
        trainer = trainers.BpeTrainer(**settings)
    tokenizer = tokenizers.Tokenizer(tokenizer)
    tokenizer.pre_tokenizer = splitter
    tokenizer.train_from_iterator(CORPUS * 4, trainer)
    tokenizer.enable_truncation(3)
    tokenizer.save("tokenizer.json")
    tokenizer.no_truncation()
    return "tokenizer.json", lambda text: tokenizer.encode(text).ids, tokenizer.get_vocab_size()


TOKENIZERS = {
    "sentencepiece bpe": lambda: sentencepiece_model(model_type="bpe", vocab_size=60),
    "sentencepiece bytes": lambda: sentencepiece_model(
        model_type="bpe", vocab_size=320, byte_fallback=True
    ),
    "sentencepiece characters": lambda: sentencepiece_model(model_type="char", vocab_size=30),
    **{kind: lambda k=kind: tokenizer_json(k) for kind in ("wordpiece", "unigram", "bytes")},
}


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_subwords_with_their_tokenizer(kind):
    name, encode, size = TOKENIZERS[kind]()
    spoken = "the keeper wheeled a lost dog the winter was l" + ("é" if "bytes" in kind else "o")
    written = "The keeper\u2014wheeled a \u201clost\u201d dog. The winter was " + spoken[-2:] + "!"
    labels = encode(spoken)
    noise = np.random.default_rng(0).normal(size=(2 * len(labels) + 1, size + 1))
    logits = (noise + speaking(labels, size + 1, size)).tolist()
    save({"logits": [logits], "text": [written], "labels": [labels]})
    options = f"in.parquet --vocab {name} --blank -1"
    assert column(f"ctc-loss {options} --text text", "loss") == column(
        "ctc-loss in.parquet --blank -1", "loss"
    )
    assert result(f"ctc-decode {options} --ref text")["cer"].to_pylist() == [0]
    counts = [len(encode(" ".join(spoken.split()[: n + 1]))) for n in range(len(spoken.split()))]
    for how in ("--text text", "--text text --strict", "--labels labels"):
        [words] = column(f"ctc-align {options} {how} --peaks", "words")
        assert [w["word"] for w in words] == [w["heard"] for w in words] == spoken.split()
        assert [w["end"] for w in words] == [2 * count for count in counts]


def test_a_list_of_pieces_names_the_file_to_give():
    _, encode, size = TOKENIZERS["sentencepiece bpe"]()
    pieces = seqtool.read_vocabulary("t.model", -1).tokens[:size]
    write({"t.vocab": lines(pieces, "{0}\t-{1}"), "m/tokens.txt": lines(pieces[::-1], "{0} {1}")})
    save({"logits": [speaking(encode("the dog"), size + 1, size)], "text": ["the dog"]})
    assert column("ctc-decode in.parquet --vocab t.vocab --blank -1", "hypothesis") == ["the dog"]
    assert "SentencePiece .model file" in refused(
        "ctc-loss in.parquet --vocab t.vocab --blank -1", 2
    )
    assert column("ctc-loss in.parquet --vocab t.model --blank -1", "loss")[0] < 0.01
    # A list beside the model gives the classes' order.
    Path("t.model").rename("m/bpe.model")
    labels = [size - 1 - label for label in encode("the dog")]
    save({"logits": [speaking(labels, size + 1, size)], "text": ["the dog"]})
    for given in ("m", "m/bpe.model"):
        assert column(f"ctc-loss in.parquet --vocab {given} --blank -1", "loss")[0] < 0.01


def test_nemos_list_lacks_the_unknown_token():
    write({"vocab.txt": "the\n##s\ncat\n"})
    save({"logits": [speaking([1, 3, 2], 5, 4)]})
    assert column("ctc-decode in.parquet --vocab vocab.txt --blank -1", "hypothesis") == [
        "the cats"
    ]


def test_the_models_metadata_serves_for_the_options_and_lasts():
    note = ModelMetadata((*ABC, "/", "~"), 27, 26, 40.0).own_metadata()
    logits = pa.array([speaking([0, 26, 1], 28, 27)])
    schema = pa.schema(
        [replace_metadata(pa.field("logits", logits.type), note), ("sentence", "string")]
    )
    save(pa.table([logits, ["A b."]], schema=schema))
    invoke("activate log-softmax in.parquet -o a.arrow")
    invoke("quantize a.arrow -o q.parquet")
    [words] = column("ctc-align q.parquet --peaks", "words")
    assert [(w["word"], w["start_s"]) for w in words] == [("a", 0.04), ("b", 0.2)]


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ('{"version": 2}', "newer seqtool"),
        ('{"version": 1, "tokens": ["a"], "blank": 1}', "damaged"),
    ],
)
def test_metadata_that_cannot_be_read(metadata, message):
    logits = pa.array([frames([0], 2)])
    field = replace_metadata(pa.field("logits", logits.type), {"model": metadata})
    save(pa.table([logits], schema=pa.schema([field])))
    assert message in refused("ctc-decode in.parquet")


def test_the_files_beside_a_vocabulary_count_for_resuming_and_are_not_overwritten():
    write({"m/vocab.json": ids(HF), "m/config.json": {"pad_token_id": 28}})
    save({"logits": [speaking([0], 29, 28)]})
    command = "ctc-decode in.parquet --vocab m -o out/ --resume"
    invoke(command)
    assert "skipped" in invoke(command)
    write({"m/config.json": {"pad_token_id": 27}})
    assert "skipped" not in invoke(command)
    assert "also an input" in invoke(
        "ctc-decode in.parquet --vocab m --format jsonl -o m/config.json", 2
    )


def test_a_tokenizers_library_with_another_interface(monkeypatch):
    _, _, size = tokenizer_json("unigram")
    save({"logits": [speaking([], size + 1, size)], "text": ["the"]})
    monkeypatch.setattr(tokenizers, "__version__", "1.0.1")
    assert "extra `subwords`" in refused("ctc-loss in.parquet --vocab tokenizer.json --blank -1")


def test_paddleocrs_dictionary_may_start_with_a_space():
    Path("dict.txt").write_text(" \n!\na\nb\n")
    save({"logits": [speaking([3, 5, 4, 1, 2], 6)], "text": ["a b"]})
    assert column("ctc-decode in.parquet --vocab dict.txt --blank 0", "hypothesis") == ["a b !"]


def test_a_model_that_has_digits_checks_those_beside_an_unknown_sign():
    Path("dict.txt").write_text("1\n2\n5\na\nb\n")
    line = speaking([4, 5, 6, 1, 2, 3, 6, 5, 4], 7)
    save({"logits": [line] * 3, "text": ["ab 222 ba", "ab \u00a3222 ba", "ab \u00a3125 ba"]})
    plain, wrong, right = column("ctc-align in.parquet --vocab dict.txt --blank 0", "worst_gap")
    assert plain > 10
    assert wrong == plain + right  # An unknown sign adds the same to both.
