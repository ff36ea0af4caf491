"""Normalising, aligning and the bootstrap, against peers and plain definitions."""

import re
import shutil
import subprocess
import sys
import unicodedata

import jiwer
import numpy as np
import pyarrow as pa
import pytest

from seqtool import Wer, apply
from seqtool.text.scoring import edits
from seqtool.text.scoring.bootstrap import intervals
from seqtool.text.scoring.folding import folded
from seqtool.text.scoring.normalisers import NORMALISERS
from seqtool.text.vocabulary.punctuation import closed_up, spaced_out
from tests.helpers.texts import COUNTS, random_texts


def scored(references, hypotheses, **options):
    return apply(Wer(**options), pa.table({"text": references, "hypothesis": hypotheses}))


def normalised(name, texts):
    return NORMALISERS[name](pa.array(texts, pa.large_string()))


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("Wait\u2014no, and/or STOP!", "wait no and or stop"),
        ("\u2018Don\u2019t,\u2019 I said. I\u00b4m 'here'", "don't i said i'm here"),
        ("In 1984, 3.5 % & $1,000", "in 1984 3.5 % & $1,000"),
        ("Acme\u2122 \ufb01nds \uff21\uff22 \uff13\uff0e\uff15", "acme finds ab 3.5"),
        ("1\u00bd cups, 10\u00b2 m\u00b2", "1 1/2 cups 10 2 m2"),
        ("a \u00a8 b\u00af c", "a b c"),
        ("Stra\u00dfe \u0130zmir cafe\u0301 \u0390", "strasse izmir caf\u00e9 \u0390"),
        ("c<unk>t [UNK] unk \u2047", "c\ufffdt \ufffd unk \ufffd"),
        ("\u4f60\u597d\uff0cOK\u3002", "\u4f60 \u597d ok"),
        (" ... \t", ""),
        ("-5, \u22125 or \u2013.5; $.99 (-$3)", "-5 -5 or -.5 $.99 -$3"),
        ("a != b, x^2 * y, 5-3 1/2 1e-5, x - 1 ~7", "a != b x^2 * y 5-3 1/2 1e-5 x - 1 ~7"),
        (
            "\u662f-5, y = -x, 2\u00b73 \u0663\u066b\u0665",
            "\u662f -5 y = -x 2\u00b73 \u0663\u066b\u0665",
        ),
        ("- Yes! COVID-19 *sighs* well - I think...5", "yes covid 19 sighs well i think 5"),
        ("<|en|><|0.00|> Hel<pad>lo</s><s>you [SEP]<|endoftext|> <i>a</i> <p>", "hello you a <p>"),
        ("\u05db\u05bc\u05b8\u05ea\u05be\u0643\u064e\u0640\u062a", "\u05db\u05ea \u0643\u062a"),
        ("\u0915\u093f\u0924\u093e\u092c", "\u0915\u093f\u0924\u093e\u092c"),
    ],
)
def test_basic(written, words):
    assert normalised("basic", [written]).words.to_pylist() == [words.split()]


def test_the_table_of_characters_agrees_with_folding_each_text():
    tricky = (
        "aAbn1 '\u2019\u2018`.,:-<[]>\0\1\n\"\u00df\u03c2\u0301\u4f60\uff0c\u1100\u1161\u00bd\u0663"
    )
    known = [
        chr(c)
        for c in (*range(0x3400), *range(0xFB00, 0x10000))
        if unicodedata.category(chr(c)) != "Cn"
    ]
    texts = random_texts(
        0,
        8000,
        [
            *tricky,
            "unk",
            "tis",
            "aa",
            " - ",
            " / ",
            "1e",
            *"/*^~!=+$(\u00b7\u2013\u2212\u05b8",
            *"\u044f\u0e01\u0e31\ufe0f\uff1a\uff08",
        ],
        6,
        "",
    )
    texts += [form.format(c) for c in known for form in ("{}", "1{}1", "e{}'s", "e'{}")]
    found = normalised("basic", texts)
    for text, words, characters in zip(texts, *(part.to_pylist() for part in found), strict=True):
        plain = folded(text)
        assert (words, characters) == (spaced_out(plain).split(), closed_up(plain)), ascii(text)


def test_none_splits_at_any_white_space():
    spaces = [chr(c) for c in range(0x3001) if chr(c).isspace()]
    texts = random_texts(0, 500, [*spaces, *"aB,\u200b\0" * 5], 8, "")
    assert normalised("none", texts).words.to_pylist() == [text.split() for text in texts]


@pytest.mark.parametrize(
    ("reference", "hypothesis", "wer", "cer"),
    [
        ("cat", "c<unk>t", 1, 1 / 3),
        ("unk", "[UNK]", 1, 1),
        ("a b", "ab", 1, 1 / 3),
        ("\u4f60\u597d\u5417\uff1f", "\u4f60 \u597d", 1 / 3, 1 / 3),
    ],
)
def test_what_counts_as_a_word_and_a_character(reference, hypothesis, wer, cer):
    [row] = scored([reference], [hypothesis]).to_pylist()
    assert (row["wer"], row["cer"]) == (wer, cer)


def test_english_is_whispers():
    peer = pytest.importorskip("transformers.models.whisper.english_normalizer")
    from whisper_normalizer.english import EnglishSpellingNormalizer

    whisper = peer.EnglishTextNormalizer(EnglishSpellingNormalizer().mapping)
    words = "the cause kinda sorta dunno Mr. won't it's colour twenty one hundred and $ 1,000.5 um"
    texts = random_texts(0, 300, [*words.split(), "(laughs)", "<unk>", "caf\u00e9", "per cent"], 9)
    assert normalised("english", texts).words.to_pylist() == [whisper(t).split() for t in texts]


def test_english_spells_numbers_and_words_alike():
    texts = ["Mr. Grey's colour won't cost twenty-one dollars", "the cause"]
    expected = ["mister gray is color will not cost $21", "the cause"]
    assert normalised("english", texts).characters.to_pylist() == expected


@pytest.mark.parametrize(("count", "longest"), [(1500, 12), (30, 300), (2, 6000)])
def test_each_row_equals_jiwers(count, longest):
    words = ["a", "A", "b,", "\u00e9", "\U0001f600", " c"]
    references, hypotheses = (random_texts(seed, count, words, longest) for seed in (1, 2))
    for row in scored(references, hypotheses, normalize="none").to_pylist():
        peer = jiwer.process_words(row["text"], row["hypothesis"])
        assert [row[name] for name in COUNTS] == [getattr(peer, name) for name in COUNTS]
        rates = (peer.wer, jiwer.cer(row["text"], row["hypothesis"]))
        assert (row["wer"], row["cer"]) == (rates if row["text"] else (None, None))


def test_more_words_than_unicode_has_characters():
    numbers = np.array([0, 0xD7FF, 0xDBFF, sys.maxunicode - 1, 0])
    assert list(map(ord, edits._as_characters(numbers))) == list(numbers + 1)
    assert edits._as_characters(numbers + 1) == list(numbers + 1)


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs sclite, from the package sctk")
def test_sclite_differs_only_where_its_weights_prefer_more_errors(tmp_path):
    references = [*random_texts(1, 1000, "abcdefgh", 12), "a b c d e"]
    hypotheses = [*random_texts(2, 1000, "abcdefgh", 12), "x y z a b"]
    for name, texts in (("ref", references), ("hyp", hypotheses)):
        (tmp_path / name).write_text("".join(f"{t} (s_{i:04})\n" for i, t in enumerate(texts)))
    command = "sctk sclite -r ref trn -h hyp trn -i spu_id -o pra stdout"
    report = subprocess.check_output(command.split(), cwd=tmp_path, text=True)
    theirs = np.array([line.split() for line in re.findall(r"#I\) (.*)", report)], int)
    table = scored(references, hypotheses)
    ours = np.array([table[name] for name in COUNTS]).T

    np.testing.assert_array_equal(ours @ [1, 1, 1, 0], theirs @ [1, 1, 1, 0])
    extra_errors = (theirs - ours) @ [0, 1, 1, 1]
    assert (extra_errors >= 0).all()
    assert (extra_errors == 0).mean() > 0.97
    assert ((theirs - ours) @ [0, 4, 3, 3] <= 0).all()
    assert (ours[-1].tolist(), theirs[-1].tolist()) == ([0, 5, 0, 0], [2, 0, 3, 3])


def random_rows(rng, rows, longest):
    """Words and errors. Rows differ in difficulty, about a rate of 0.2."""
    words = rng.integers(1, longest + 1, rows)
    return np.stack([words, rng.binomial(words, rng.beta(2, 8, rows))], 1)


@pytest.mark.parametrize(("rows", "longest"), [(40, 30), (600, 4)])
def test_an_interval_is_that_of_plain_resampling(rows, longest):
    rng = np.random.default_rng(1)
    sample = random_rows(rng, rows, longest)
    sums = sample[rng.integers(rows, size=(10_000, rows))].sum(1)
    rates = sums[:, 1] / sums[:, 0]
    kinds, counts = np.unique(sample, axis=0, return_counts=True)
    [[found]] = intervals(kinds, counts, np.array([0, len(kinds)]))
    np.testing.assert_allclose(found, np.quantile(rates, [0.025, 0.975]), atol=rates.std() / 5)


def test_intervals_hold_the_true_rate_95_times_in_100():
    groups, rows = 2000, 200
    sample = random_rows(np.random.default_rng(2), groups * rows, 30)
    low, high = intervals(sample, np.ones(len(sample), int), np.arange(groups + 1) * rows)[:, 0].T
    assert 0.93 < ((low < 0.2) & (high > 0.2)).mean() < 0.965
