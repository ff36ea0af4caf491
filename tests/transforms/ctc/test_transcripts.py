"""Text as people write it, replacements, padding, and error rates that count what is there."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st

from seqtool import BadRowsError, Vocabulary
from seqtool.errors import UsageError
from seqtool.text.alignment.sentences import sentence_starts
from seqtool.text.alignment.transcripts import EncodingError, Transcriber
from seqtool.text.vocabulary.replacements import Replacements
from tests.helpers.running import (
    advice_of,
    column,
    error_of,
    invoke,
    place_of,
    refused,
    result,
    save,
)
from tests.helpers.speaking import LETTERS, saying, speaking

IN = "in.parquet --vocab v.json"


@pytest.fixture(autouse=True)
def vocabulary(in_an_empty_folder):
    Path("v.json").write_text(json.dumps(LETTERS))


@pytest.mark.parametrize("name", ["text", "sentence", "transcript", "Text"])
def test_the_text_is_found_by_its_name(name):
    save({"logits": [saying("wait no")], name: ["Wait\u2014no!"]})
    assert column(f"ctc-loss {IN}", "loss")[0] < 0.01
    assert advice_of(error_of("ctc-loss in.parquet", UsageError)) == ["--vocab"]


def test_a_decoders_output_is_not_taken_for_the_transcript():
    save({"logits": [saying("yes")], "text": ["no"]})
    invoke(f"ctc-decode {IN} -o decoded.parquet")
    assert column("ctc-loss decoded.parquet --vocab v.json", "loss")[0] > 10


@pytest.mark.parametrize("options", ["", "--unknown skip"])
def test_a_loss_reads_numbers_out(options):
    save({"logits": [saying("paid five dollars")] * 2, "text": ["Paid $5.", "Paid $9."]})
    right, wrong = column(f"ctc-loss {IN} {options}", "loss")
    assert right < 0.01 < 10 < wrong


def test_replacing_follows_the_advice():
    save({"logits": [saying("a beta test")], "text": ["A \u03b2 test."]})
    assert "--replace" in advice_of(error_of(f"ctc-loss {IN}"))
    save({"logits": [saying("doctor who paid five dollars")], "text": ["Dr. Who paid $5."]})
    Path("r.tsv").write_text("\ufeffdr.\tdoctor\r\n\r\n$5\tfive dollars\r\n")
    assert column(f"ctc-loss {IN} --replace r.tsv", "loss")[0] < 0.01
    assert column(f"ctc-decode {IN} --replace r.tsv --ref text", "wer") == [0]
    [words] = column(f"ctc-align {IN} --replace r.tsv", "words")
    assert [(w["word"], w["text"]) for w in words] == [
        *[("doctor", "Dr."), ("who", "Who"), ("paid", "paid"), ("five", "$5."), ("dollars", "")]
    ]


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("5% of 55, 5.5 or a5", "five percent of 55, 5.5 or a5"),
        ("R&D, US and us", "R and D, u s and ours"),
        ("don't, Don's don", "don't, donald's donald"),
        ("New York is new", "the city is old"),
        ("5年 uh", "five年 "),
    ],
)
def test_replacements_take_whole_words(written, spoken):
    table = {"5": "five", "%": "percent", "&": "and", "US": "u s", "us": "ours", "uh": ""}
    table |= {"don": "donald", "new": "old", "new york": "the city"}
    assert Replacements(table).applied(written)[0] == spoken


@pytest.mark.parametrize(
    ("content", "message"), [("5 five", "line 1 is not"), ("5\tfive\n5\tsix", "second reading")]
)
def test_bad_replacements(content, message):
    save({"logits": [saying("a")], "text": ["a"]})
    Path("r.tsv").write_text(content)
    assert message in refused(f"ctc-loss {IN} --replace r.tsv")


PARTS = [*"abA  .,-'\"(\n5%我们。é", "e\u0301", "\u2019", "[x]", ". A", "\n\n"]
VOCABULARIES = [
    Vocabulary(["<b>", "|", "a", "b", "'", "é", "[x]"]),
    Vocabulary(["<b>", "a", "b", "我", "们", "。"]),
    Vocabulary(["<b>", " ", "a", "A", ".", "-", "我"]),
]


@settings(max_examples=300)
@example('("a (b)")', VOCABULARIES[0])
@given(st.lists(st.sampled_from(PARTS), max_size=24).map("".join), st.sampled_from(VOCABULARIES))
def test_words_keep_all_that_is_written_and_encode_the_same_labels(text, vocabulary):
    starts = sentence_starts(text, "auto", None)
    for replacements in (None, Replacements({"5": "a b", "%": "", "a.": "b"})):
        try:
            script = Transcriber(vocabulary, replacements, "wildcard", None).transcript(
                text, starts
            )
        except EncodingError as error:
            assert "most of its words" in error.fault.reason
            continue
        words = list(zip(script.written, script.word_sentences, strict=True))
        for number, sentence in enumerate(script.sentences):
            written = "".join(word for word, own in words if own == number)
            assert written.replace(" ", "") == sentence.replace(" ", "")
    try:
        labels = Transcriber(vocabulary, None, "error", None).transcript(text, starts).labels
    except EncodingError:
        with pytest.raises(BadRowsError):
            vocabulary.encode([text])
    else:
        assert [labels] == vocabulary.encode([text], close=True).to_list()


@pytest.mark.parametrize(
    ("tokens", "heard", "reference", "hypothesis", "wer", "cer"),
    [
        (["_", "|", "a", "b"], [2, 1, 3], "a 1984 b", "a b", 1 / 3, 5 / 8),
        (["_", "我", "们", "去"], [1, 2, 3], "我们去颐和。", "我们去", 2 / 5, 2 / 5),
        (["_", "我", "们", "去"], [1, 2, 3], "我们 去", "我们去", 0, 0),
        (["[PAD]", "|", "c", "t", "[UNK]"], [2, 4, 3], "cat", "c[UNK]t", 1, 1 / 3),
        (["<eps>", "AH", "K", "T"], [2, 1, 3], "K AE T", "K AH T", 1 / 3, 1 / 3),
        (["-", "a", "b"], [1, 2, 2, 2, 1], "ab ab a", "abbba", 1, 3 / 7),
    ],
)
def test_what_a_reference_counts(tokens, heard, reference, hypothesis, wer, cer):
    Path("v.json").write_text(json.dumps(tokens))
    save({"logits": [speaking(heard, len(tokens))], "text": [reference]})
    [row] = result(f"ctc-decode {IN} --ref text --unknown skip").to_pylist()
    assert (row["hypothesis"], row["wer"], row["cer"]) == (hypothesis, wer, cer)


@pytest.mark.parametrize("reference", [None, "", "..."])
def test_there_is_no_rate_of_no_words(reference):
    save({"logits": [saying("a")], "text": [reference]})
    said = invoke(f"ctc-decode {IN} --ref text -o out.parquet")
    assert "no WER" in said
    assert "%" not in said


def test_the_gap_of_labels_leaves_the_closing_delimiter_open():
    labels = [LETTERS.index(letter) for letter in "ok"]
    save({"logits": [saying("ok "), saying("ok")] * 2, "labels": [labels] * 2 + [[*labels, 1]] * 2})
    table = result(f"ctc-loss {IN} --scores").to_pydict()
    assert table["gap"] == [0] * 4
    assert table["loss"] == column("ctc-loss in.parquet", "loss")
    assert table["loss"][0] > 5
    assert column(f"ctc-align {IN}", "path_gap")[:3] == [0] * 3


def test_closing_frames_of_minus_100_are_padding():
    spoken, padding = saying("ok"), [[-100.0] * len(LETTERS)] * 3
    masked = [[-100.0, *frame[1:]] for frame in spoken[1:2]]
    save({"logits": [spoken + padding, spoken, padding, masked], "text": ["ok", "ok", "", "o"]})
    table = result(f"ctc-loss {IN} --scores --grad").to_pydict()
    assert table["loss_per_frame"][0] == table["loss_per_frame"][1]
    assert table["loss"][2] == 0 < table["loss"][3] < 0.01
    assert table["grad"][0] == table["grad"][1] + np.zeros_like(padding).tolist()
    invoke("activate log-softmax in.parquet -o normalised.parquet")
    for name in ("in.parquet", "normalised.parquet"):
        heard = column(f"ctc-decode {name} --vocab v.json --blank 0", "hypothesis")
        assert heard == ["ok", "ok", "", "o"]


@pytest.mark.parametrize("share", [1.0, 0.6])
def test_a_length_that_may_be_a_fraction(share):
    save({"logits": [saying("ok")] * 2, "lengths": [5.0, share]})
    error = error_of(f"ctc-decode {IN}")
    assert place_of(error) == ("in.parquet", "logits", 1)
    assert "the length" in error.reason
    assert "round(length * steps)" in error.remedy
    save({"logits": [saying("ok")] * 2, "lengths": [1, round(share * 5)]})
    assert column(f"ctc-decode {IN}", "hypothesis") == ["", "ok" if share == 1 else "o"]
