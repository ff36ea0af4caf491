"""The search against brute force, its reference and pyctcdecode's formula."""

import itertools
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import seqtool
from seqtool import DataError, Ragged, UsageError, Vocabulary
from tests.helpers.decoding import decoded, heard, table_of, unsure
from tests.helpers.ngrams import LN_10, log10_of, random_model, save_arpa, unigrams, weighted
from tests.helpers.running import column, invoke, refused, result, save
from tests.helpers.speaking import LETTERS, saying
from tests.support import PEAK_MEMORY, SAMPLES, SEQTOOL, SHARED

CHARACTERS = ["<pad>", "|", "a", "b"]
SUBWORDS = ["<blank>", "▁", "▁a", "b", "▁ab"]
VOCABULARIES = {
    "characters": CHARACTERS,
    "specials": ["<pad>", "<s>", "|", "a", "b"],
    "subwords": SUBWORDS,
    "closing subwords": ["<blank>", "a@@", "b@@", "b", "ab"],
}
WORDS = ["a", "b", "ab", "ba", "abb", "aba"]
HOT = {"ab": 2.0, "a b": 1.5, "b a b": 3.0, "b": -1.0, "bba": 4.0}
SPEECH = f"{SAMPLES}/speech.parquet --vocab {SAMPLES}/vocab.json"


def all_texts(logits, spell):
    """The log-probability of each, by summing every path."""
    logs, sums = logits - np.logaddexp.reduce(logits, 1, keepdims=True), defaultdict(float)
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        labels = tuple(label for label, _ in itertools.groupby(path) if label)
        sums[labels] += np.exp(logs[range(len(path)), path].sum())
    texts = defaultdict(float)
    for text, probability in zip(spell(list(sums)), sums.values(), strict=True):
        texts[text] += probability
    return {text: np.log(probability) for text, probability in texts.items()}


def speller(tokens):
    return lambda rows: Vocabulary(tokens).decode(Ragged.from_sequences(rows, np.int64))


def save_hot(weights):
    Path("hot.txt").write_text("".join(f"{p}\t{w}\n" for p, w in weights.items()), "utf-8")
    return "hot.txt"


def test_without_a_vocabulary_a_wide_beam_sums_every_path():
    logits = np.random.default_rng(0).normal(0, 4, (6, 4))
    [row] = decoded([logits], None, nbest=1000)
    found = {tuple(each["labels"]): each["score"] for each in row["nbest"]}
    assert found == pytest.approx(all_texts(logits, list), abs=1e-9)
    assert tuple(row["decoded"]) == max(found, key=found.get)


@pytest.mark.parametrize("kernel", [None, "reference"])
@pytest.mark.parametrize("name", VOCABULARIES)
def test_a_wide_beam_scores_every_text_by_the_formula(name, kernel):
    rng, tokens = np.random.default_rng(1), VOCABULARIES[name]
    logits, model = rng.normal(0, 3, (5, len(tokens))), random_model(rng, WORDS, 3)
    options = {"lm": save_arpa(model), "hotwords": save_hot(HOT), "alpha": 0.7, "beta": -0.3}
    [row] = decoded([logits], tokens, nbest=2000, kernel=kernel, **options)

    acoustic = all_texts(logits, speller(tokens))
    assert sorted(each["text"] for each in row["nbest"]) == sorted(acoustic)
    for each in row["nbest"]:
        text = each["text"]
        hot = sum(w * len(re.findall(f"(?= {p} )", f" {text} ")) for p, w in HOT.items())
        score = acoustic[text] + weighted(model, text.split(), 0.7, -0.3) + hot
        expected = [score, acoustic[text], LN_10 * log10_of(model, text.split())]
        assert [each["score"], each["acoustic"], each["lm"]] == pytest.approx(expected, abs=1e-5)
    scores = [each["score"] for each in row["nbest"]]
    assert scores == sorted(scores, reverse=True)
    assert row["hypothesis"] == row["nbest"][0]["text"]


def assert_as_the_reference(rows, tokens, **options):
    ours, theirs = (decoded(rows, tokens, kernel=k, **options) for k in (None, "reference"))
    for row, expected in zip(ours, theirs, strict=True):
        assert row["nbest"] == [pytest.approx(each, abs=1e-5) for each in expected["nbest"]]


@pytest.mark.parametrize("seed", range(24))
def test_pruning_follows_the_definition(seed, monkeypatch):
    monkeypatch.setattr("seqtool.ops.ctc.beam_search.THINNING_FRAMES", 3)
    monkeypatch.setattr("seqtool.ops.ctc.beam_search.ENDING_LABELS", 3)
    rng = np.random.default_rng(seed)
    tokens = list(VOCABULARIES.values())[seed % 4]
    rows = [rng.normal(0, spread, (20, len(tokens))) for spread in (1, 3, 8)]
    options = {
        "beam": (width := int(rng.choice([1, 3, 10]))),
        "nbest": int(rng.integers(width)) + 1,
    }
    if seed % 3:
        words = ["a", "b", "<space>"] if seed % 5 == 0 else WORDS
        model = random_model(rng, words, int(rng.integers(1, 7)), pruned=True)
        options |= {"lm": save_arpa(model), "alpha": rng.uniform(0, 1), "beta": rng.normal(0, 2)}
    if seed % 8 > 3:
        options["hotwords"] = save_hot(HOT)
    assert_as_the_reference(rows, tokens, **options)


@pytest.mark.parametrize("seed", range(16))
def test_punctuation_and_case_follow_the_definition(seed):
    rng, tokens = np.random.default_rng(seed), [*CHARACTERS, ".", ",", "\u2019", "a."]
    words = [*WORDS, "A", "AB", "a.b.", "\u2019b", *[","] * (seed % 2), *[".."] * (seed % 3 == 0)]
    rows = [rng.normal(0, spread, (14, len(tokens))) for spread in (1, 3)]
    options = {"lm": save_arpa(random_model(rng, words, 3)), "beta": rng.normal(0, 2)}
    if seed % 4 > 1:
        options["hotwords"] = save_hot(HOT | {"b.a": 12})
    assert_as_the_reference(rows, tokens, beam=8, nbest=8, **options)


def test_a_long_row_scores_as_its_text_does():
    """It is long enough for old labels and histories to be forgotten several times."""
    rng = np.random.default_rng(2)
    logits, model = rng.normal(0, 2, (3000, 4)), random_model(rng, WORDS, 4)
    [row] = decoded([logits], CHARACTERS, lm=save_arpa(model), nbest=3)
    for each in row["nbest"]:
        expected = each["acoustic"] + weighted(model, each["text"].split())
        assert each["score"] == pytest.approx(expected, abs=1e-3)


def test_old_doubts_do_not_crowd_out_new_ones():
    """Eight texts that differ in their first words would fill the beam, and "ba" needs a place."""
    doubts = [{"a": 0.5, "b": 0.5}, "|"] * 3
    logits = unsure(*doubts, *"a|" * 30, {"a": 0.9, "b": 0.1}, "a", tokens=CHARACTERS)
    lm = save_arpa(unigrams({"a": -1, "b": -1, "aa": -5, "ba": -1}))
    assert heard(logits, CHARACTERS, lm=lm, beam=8).endswith(" a ba")


def test_paths_add_up_where_greedy_takes_one():
    logits = np.log([[0.6, 0.4], [0.6, 0.4]])
    assert decoded([logits], None)[0]["decoded"] == []
    assert decoded([logits], None, beam=2)[0]["decoded"] == [1]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_any_blank_and_probabilities(dtype):
    probs = np.array([[0.25, 0.125, 0.625], [0.5, 0.0, 0.5]], dtype)
    [row] = decoded([probs], None, nbest=1, blank=-1, from_="probs")
    assert row["decoded"] == [0]
    assert row["nbest"][0]["acoustic"] == pytest.approx(np.log(0.25 + 0.625 * 0.5))


def test_a_blank_that_has_no_token():
    vocab = Vocabulary(["a", "b"], blank=-1)
    table = table_of([np.eye(3)[[0, 2, 0, 1]] * 20])
    assert (
        seqtool.apply(seqtool.CtcDecode(vocab=vocab, beam=5), table)["hypothesis"][0].as_py()
        == "aab"
    )


def test_empty_null_and_bad_rows():
    rows = [saying("hi"), [], None, [[np.nan] * len(LETTERS)], [[0.0] * len(LETTERS)] * 9]
    save({"logits": rows})
    Path("vocab.json").write_text(json.dumps(LETTERS))
    save_arpa(unigrams({"hi": -1, "ho": -1, "</s>": -2}))
    command = "ctc-decode in.parquet --vocab vocab.json --lm lm.arpa --nbest 1 --words"
    assert "row 3: frame 0 holds NaN" in refused(command)
    table = result(f"{command} --on-error null")
    assert table["hypothesis"].to_pylist()[:4] == ["hi", "", None, None]
    empty = {"text": "", "score": -LN_10, "acoustic": 0, "lm": -2 * LN_10}
    assert table["nbest"][1].as_py() == [pytest.approx(empty)]
    assert table["words"][1].as_py() == []


def test_results_do_not_depend_on_threads_or_batches(request):
    command = f"ctc-decode {SPEECH} --lm {SAMPLES}/words.arpa --nbest 5 --words"
    whole = result(f"{command} --threads 1")
    request.getfixturevalue("tiny_batches")
    assert result(f"{command} --threads 3").equals(whole)


def test_an_hour_in_one_row_stays_small():
    logits = np.random.default_rng(3).normal(0, 5, (180_000, 4)).astype(np.float32)
    np.save("hour.npy", logits)
    Path("vocab.json").write_text(json.dumps(CHARACTERS))
    save_arpa(random_model(np.random.default_rng(3), WORDS, 3))
    command = "ctc-decode hour.npy --vocab vocab.json --lm lm.arpa --frame-ms 20 -o out.ctm"
    run = [sys.executable, "-c", PEAK_MEMORY, *SEQTOOL, *command.split()]
    status, peak = map(int, subprocess.check_output(run).split())
    assert status == 0
    assert peak < 400e6
    assert float(Path("out.ctm").read_text().splitlines()[-1].split()[2]) > 3590


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--beam 5 --device cuda", "beam search runs only on the CPU; give --device cpu"),
        ("--spaced", "--spaced needs --lm"),
        ("--alpha 1", "--alpha needs --lm"),
        ("--beam 2 --nbest 3", "give --beam 3 or more"),
        ("--lm x --alpha -1", "alpha must be from 0"),
        ("--lm x --beta nan", "beta must be from"),
        ("--lm missing.arpa", "missing.arpa: No such file"),
    ],
)
def test_wrong_calls(options, message):
    assert message in refused(f"ctc-decode {SPEECH} {options}", 2)


def test_text_needs_a_vocabulary():
    with pytest.raises(UsageError, match="`lm=` needs the model's `vocab=`"):
        decoded([saying("a")], None, lm=SAMPLES / "words.arpa")


class TestHotWords:
    NEW_YORK = unsure(*"new|", {"y": 0.1, "f": 0.9}, *"ork")

    def test_a_phrase_counts_only_as_a_whole(self):
        Path("hot.txt").write_text("\ufeffNew York!\r\n\r\n")
        [row] = decoded([self.NEW_YORK], hotwords="hot.txt", nbest=1)
        assert row["hypothesis"] == "new york"
        assert row["nbest"][0]["score"] == pytest.approx(10 + np.log(0.1))
        assert heard(self.NEW_YORK[8:], hotwords="hot.txt") == "fork"

    @pytest.mark.parametrize(
        ("weights", "text"),
        [
            ({"york": 2.1}, "fork"),
            ({"york": 2.3}, "york"),
            ({"fork": -3}, "york"),
            ({"yor": 9}, "fork"),
        ],
    )
    def test_weights(self, weights, text):
        assert heard(self.NEW_YORK, hotwords=save_hot(weights)) == f"new {text}"

    def test_a_start_keeps_a_word_that_the_model_lacks_in_a_narrow_beam(self):
        lm = save_arpa(unigrams({"new": -1, "fork": -1}))
        assert heard(self.NEW_YORK, lm=lm, beam=1, hotwords=save_hot({"york": 30})) == "new york"

    @pytest.mark.parametrize("kernel", [None, "reference"])
    @pytest.mark.parametrize("beam", [1, 2, 100])
    def test_a_start_that_comes_to_nothing_changes_nothing(self, beam, kernel):
        logits = unsure(*"the|c", {"a": 0.98, "u": 0.02}, *"t|sat")
        hot = save_hot({"cutler": 30, "the cut sits": 90})
        assert heard(logits, hotwords=hot, beam=beam, kernel=kernel) == "the cat sat"

    @pytest.mark.parametrize("seed", range(8))
    def test_phrases_that_cannot_end_leave_the_best_text_its_score(self, seed):
        rng, tokens = np.random.default_rng(seed), [*CHARACTERS, "z"]
        logits = rng.normal(0, 4, (40, 5))
        logits[:, 4] = -np.inf
        hot = save_hot({f"{word}z": 30 for word in WORDS})
        plain, tempted = (
            decoded([logits], tokens, nbest=1, hotwords=each)[0]["nbest"][0] for each in (None, hot)
        )
        assert tempted["score"] == pytest.approx(plain["score"], abs=0.05)

    def test_a_start_is_kept_beyond_the_margin(self):
        logits = unsure(*({right: 0.01, "x": 0.99} for right in "york"))
        assert heard(logits, hotwords=save_hot({"york": 30, "xxxxy": 60})) == "york"

    @pytest.mark.parametrize("phrases", [["cat"], ["cat", "a.b, (c)"]])
    @pytest.mark.parametrize("text", ["c_t.", "(c_t), a", "a,c_t", "'c_t'", "\u00abc_t\u00bb"])
    def test_punctuation_ends_a_word(self, text, phrases):
        tokens = ["<pad>", "|", *"abcut.,()'\u00ab\u00bb"]
        frames = [{"_": {"a": 0.4, "u": 0.6}, " ": "|"}.get(c, c) for c in text]
        hot = save_hot(dict.fromkeys(phrases, 1))
        assert heard(unsure(*frames, tokens=tokens), tokens, hotwords=hot) == text.replace("_", "a")

    def test_a_phrase_may_need_its_punctuation(self):
        tokens = ["<pad>", "|", *"ab.,"]
        logits = unsure("a", {".": 0.2, ",": 0.4, "|": 0.4}, "b", tokens=tokens)
        assert heard(logits, tokens, hotwords=save_hot({"a.b": 1})) == "a.b"

    @pytest.mark.parametrize(
        "line",
        [
            *('["york", "dog"]', "[", '{"york": 3}', "york, dog", "york;dog", "york_york"),
            *("// york", "; york", "york # a town", "- york"),
            *("york 20", "york,20", "york:-2", "york :2.5"),
        ],
    )
    def test_a_line_that_is_hardly_a_phrase(self, line):
        Path("hot.txt").write_text(f"new\n{line}\n")
        with pytest.raises(DataError, match=r"hot\.txt: line 2: .*more than one phrase"):
            heard(self.NEW_YORK, hotwords="hot.txt", unknown="skip")

    def test_a_weight_says_that_it_is_one(self):
        assert heard(self.NEW_YORK, hotwords=save_hot({"new, york": 10})) == "new york"

    def test_the_summary_counts_them(self, request):
        request.getfixturevalue("tiny_batches")
        Path("hot.txt").write_text("# towns, and so on\nYork\nyork\t3\nLeeds\nB2B\n")
        said = invoke(f"ctc-decode {SPEECH} --hotwords hot.txt --unknown skip -o out.parquet")
        assert "2 hot phrases loaded (1 left out" in said

    def test_they_are_found_within_text_that_has_no_spaces(self):
        tokens = ["<blank>", *"去北背京了"]
        logits = unsure("去", {"北": 0.2, "背": 0.8}, "京", "了", tokens=tokens)
        assert heard(logits, tokens, hotwords=save_hot({"北京": 3})) == "去北京了"

    def test_what_cannot_be_spelt_is_refused_or_replaced_or_skipped(self):
        Path("hot.txt").write_text("york\nnew 4k\t20\n")
        with pytest.raises(DataError, match=r"hot\.txt: line 2: .* cannot encode 'new 4k'"):
            heard(self.NEW_YORK, hotwords="hot.txt")
        assert heard(self.NEW_YORK, hotwords="hot.txt", unknown="skip") == "new york"
        Path("spoken.tsv").write_text("4k\tfork\n")
        assert heard(self.NEW_YORK, hotwords="hot.txt", replace="spoken.tsv") == "new fork"

    @pytest.mark.parametrize("weight", ["high", "inf", "nan", "1,5", "1\t2"])
    def test_a_bad_weight(self, weight):
        with pytest.raises(DataError, match=r"hot\.txt: line 1: .* is not a weight"):
            heard(self.NEW_YORK, hotwords=save_hot({"york": weight}))

    def test_none(self):
        assert heard(self.NEW_YORK, hotwords=save_hot({})) == "new fork"


@pytest.mark.skipif(not SHARED.exists(), reason="needs ../shared/data")
def test_real_speech():
    speech = f"{SHARED}/speech/speech.parquet --vocab {SHARED}/speech/vocab.json"
    save(result(f"ctc-decode {speech} --lm {SHARED}/lm/english.arpa.gz --keep text"))
    assert column("wer in.parquet --summary", "wer")[0] <= 53 / 498
