"""Reading language models, and fitting them to a vocabulary."""

import bz2
import gzip
import json
import lzma
import os
import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from seqtool import DataError
from seqtool.formats.model_files.language_models import model_files, read_language_model
from seqtool.kernels.beam.models import NgramModel
from seqtool.storage import locate
from tests.helpers.decoding import decoded, heard, unsure
from tests.helpers.ngrams import (
    LN_10,
    arpa_of,
    log10_of,
    random_model,
    read_arpa,
    save_arpa,
    unigrams,
    weighted,
)
from tests.helpers.running import column, invoke, refused
from tests.helpers.speaking import LETTERS, saying
from tests.support import ROOT, SAMPLES, SHARED, process, read_jsonl

KENLM = ROOT / "tests/data/kenlm"
LAYOUTS = ["probing", "trie", "trie_a", "trie_q", "trie_qa"]
WORDS = ["a", "an", "cat", "cart", "sat", "naïve", "antidisestablishment"]
SPEECH = f"{SAMPLES}/speech.parquet --vocab {SAMPLES}/vocab.json"
SMALL = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-2\tcat\t-0.25
-3\t<unk>

\\2-grams:
-0.125\t<s> cat
-0.5\tcat cat

\\end\\
"""


def load(path):
    return read_language_model(model_files(locate(path))["lm"])


def loaded(content):
    Path("lm").unlink(missing_ok=True)  # An earlier model may still have it mapped.
    Path("lm").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load("lm")


def log10(model, text):
    ids = {word: index for index, word in enumerate(model.words.split("\0"))}
    return model.log10([ids.get(word, 0) for word in text.split()])


def sentences(words, count=200):
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice([*words, "zzz"], rng.integers(0, 9))) for _ in range(count)]


def assert_scores(found, model, tolerance=1e-5):
    for text in sentences([ngram[0] for ngram in model if len(ngram) == 1][3:]):
        assert log10(found, text) == pytest.approx(log10_of(model, text.split()), abs=tolerance)


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize("order", range(1, 7))
def test_arpa_scores_follow_the_definition(order, pruned):
    model = random_model(np.random.default_rng(order), WORDS[:4], order, 300, pruned)
    assert_scores(load(save_arpa(model)), model)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_binary_scores_follow_the_definition(layout):
    # There are more bins than values, but KenLM's quantizing is still not exact.
    tolerance = 0.2 if "q" in layout else 1e-5
    assert_scores(load(KENLM / f"{layout}.bin"), read_arpa(KENLM / "model.arpa"), tolerance)


@pytest.mark.parametrize("name", ["model.arpa", *(f"{layout}.bin" for layout in LAYOUTS)])
def test_scores_are_kenlms(name):
    theirs, ours = pytest.importorskip("kenlm").Model(str(KENLM / name)), load(KENLM / name)
    for text in sentences(ours.words.split("\0")[1:-1], 500):
        assert log10(ours, text) == pytest.approx(theirs.score(text), abs=1e-4)


@pytest.mark.skipif(not SHARED.exists(), reason="needs ../shared/data")
@pytest.mark.parametrize(
    "layout", ["arpa", "probing", "trie", "trie_q8", "trie_a22", "trie_q8_a255"]
)
def test_decoding_gives_kenlms_scores(layout):
    path = SHARED / "lm/kenlm" / ("five.arpa" if layout == "arpa" else f"five.{layout}.bin")
    expected = read_jsonl(path.with_name("expected.jsonl"))
    rows = decoded([saying(each["text"].lower()) for each in expected], lm=path, nbest=1)
    scores = [row["nbest"][0]["lm"] / LN_10 for row in rows]
    assert scores == pytest.approx([each[layout] for each in expected], abs=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", "  ").replace("=", " = "),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: "Made by a toolkit.\n\n" + text,
        lambda text: text.replace("-0.125", "-1.25E-01").replace("-0.25", "-.25" + "0" * 30),
        lambda text: text.replace("<unk>", "<UNK>"),
        lambda text: text.replace("s>", "S>"),
        lambda text: text.replace("cat cat", "cat cat\t0"),
        # Duplicates, counted or not.
        lambda text: text.replace("-3\t", "-7\tcat\n-3\t").replace(
            "cat cat", "cat cat\n-9 cat cat"
        ),
        lambda text: text.replace("2=2", "2=3").replace("cat cat", "cat cat\n-9 cat cat"),
        lambda text: gzip.compress(text[:50].encode()) + gzip.compress(text[50:].encode()),
        lambda text: bz2.compress(text.encode()),
        lambda text: lzma.compress(text.encode()),
    ],
)
def test_ways_to_write_one_model(change):
    assert log10(loaded(change(SMALL)), "cat cat dog") == -0.125 - 0.5 - 0.25 - 3 - 1


def test_parts_may_end_anywhere():
    parts = [bytes([byte]) for byte in SMALL.encode()]
    assert log10(NgramModel.from_arpa(parts, len(SMALL)), "cat") == -0.125 - 0.25 - 1


@pytest.mark.parametrize(
    ("line", "text", "expected"),
    [
        ("-1\t</s>\n", "cat", -0.125),
        ("-99\t<s>\t-0.5\n", "cat", -2 - 0.25 - 1),
        ("-3\t<unk>\n", "dog", -0.5 - 100 - 1),
    ],
)
def test_a_missing_special_word(line, text, expected):
    lacking = SMALL.replace(line, "").replace("1=4", "1=3")
    if "<s>" in line:
        lacking = lacking.replace("2=2", "2=1").replace("-0.125\t<s> cat\n", "")
    assert log10(loaded(lacking), text) == expected


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_an_impossible_word_has_a_finite_score(alpha):
    lm = save_arpa(unigrams({"cat": -np.inf, "dog": -1}))
    [best] = decoded([saying("cat")], lm=lm, alpha=alpha, nbest=1)[0]["nbest"]
    assert best["lm"] == pytest.approx(-99 * LN_10)
    assert best["score"] == pytest.approx(best["acoustic"] + alpha * best["lm"] + 1.5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "hello", "neither an ARPA"),
        ("1=4", "1=5", "5 1-grams.*has 4"),
        ("1=4", "1=1", "1 1-grams.*has more"),
        ("2=2", "2=0", "0 2-grams.*has more"),
        ("2=2", "2=99999999999", "too short"),
        ("ngram 2", "ngram 3", "line 3 .*ngram 2=COUNT"),
        ("2=2\n", "".join(f"{n}=1\nngram " for n in range(2, 7)) + "7=1\n", "above 6"),
        ("\\2-grams:", "\\end\\", r"line 11 .*\\2-grams:"),
        ("-2\tcat", "nan\tcat", "line 8 .*log probability"),
        ("-2\tcat", "2\tcat", "line 8 .*log probability"),
        ("-2\tcat", "-2,5\tcat", "line 8 .*log probability"),
        ("-0.25", "inf", "line 8 .*log probability"),
        ("cat cat", "cat", "line 13 .*log probability.*2-gram"),
        ("cat cat", "cat d\x1bg", r"line 13 has a word that is no unigram: d\\x1bg"),
        ("-2\tcat", "-2\tc\0t", "line 8 .*NUL"),
        ("\\end\\\n", "\\end\\\n\\data\\\n", "line 16 .*second model"),
        pytest.param("-2\tcat", "x" * 3_000_000, "line 8 .*too long", id="long"),
    ],
)
def test_a_bad_arpa_text(old, new, message):
    with pytest.raises(DataError, match=f"^lm: .*{message}"):
        loaded(SMALL.replace(old, new))


@pytest.mark.parametrize("name", ["arpa", "gzip", *LAYOUTS])
def test_every_cut_is_refused(name):
    texts = {"arpa": SMALL.strip().encode(), "gzip": gzip.compress(SMALL.encode())}
    content = texts.get(name) or (KENLM / f"{name}.bin").read_bytes()
    ends = {*range(200), *range(0, len(content), 53), *range(len(content) - 60, len(content))}
    for end in ends & set(range(len(content))):
        with pytest.raises(DataError, match=r"^lm: "):
            loaded(content[:end])


def patched(layout, at, data):
    content = bytearray((KENLM / f"{layout}.bin").read_bytes())
    content[at : at + len(data)] = data
    return bytes(content)


@pytest.mark.parametrize(
    ("at", "data", "message"),
    [
        (49, b"4", "version 5"),
        (34, b"incomplete\n", "did not finish"),
        (60, struct.pack(">f", 1), "stores numbers"),
        (88, b"\7", "above 6"),
        (88, b"\0", "header.*no sense"),
        (92, struct.pack("<f", np.nan), "header.*no sense"),
        (92, struct.pack("<f", 1.25), "words is cut"),
        (96, b"\1", "rest costs"),
        (96, b"\6", "does not know"),
        (100, b"\0", "without.*words"),
        (116, struct.pack("<Q", 1 << 63), "header.*no sense"),
        (116, struct.pack("<Q", 1 << 40), "shorter than"),
    ],
)
def test_a_bad_binary_header(at, data, message):
    with pytest.raises(DataError, match=f"^lm: .*{message}"):
        loaded(patched("probing", at, data))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SMALL.encode("utf-16"), "text in UTF-16"),
        (gzip.compress(SMALL.encode("utf-16-be")), "text in UTF-16"),
        (SMALL.replace("cat", "caté").encode("latin-1"), "not text in UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\n", "a Git LFS pointer"),
    ],
    ids=["utf-16", "compressed", "latin-1", "pointer"],
)
def test_what_a_file_is_instead(content, message):
    Path("lm").write_bytes(content)
    with pytest.raises(DataError, match=f"^lm: .*{message}"):
        heard(saying("cat"), lm="lm")


def test_a_compressed_binary_is_refused_with_advice():
    with pytest.raises(DataError, match="decompress it first"):
        loaded(gzip.compress((KENLM / "trie.bin").read_bytes()))


@pytest.mark.parametrize(("layout", "start"), [("probing", 1000), ("trie", 500)])
def test_damage_within_the_ngrams_stops_the_search(layout, start):
    """It leaves hash tables without an empty slot, and children that are out of range."""
    words = (KENLM / f"{layout}.bin").read_bytes().rindex(b"<unk>")
    Path("lm.bin").write_bytes(patched(layout, start, b"\xff" * (words - start)))
    with pytest.raises(DataError, match=r"lm\.bin: .*damaged.*n-grams"):
        decoded([saying(text) for text in sentences(WORDS[:5], 20)], lm="lm.bin")


class TestFitting:
    CAT = ("c", {"a": 0.4, "o": 0.6}, "t")

    @pytest.mark.parametrize("word", ["cat", "CAT", "Cat"])
    @pytest.mark.parametrize("case", [str.lower, str.upper])
    def test_the_model_takes_the_vocabularys_case(self, word, case):
        tokens, lm = list(map(case, LETTERS)), save_arpa(unigrams({word: -1, "dog": -1}))
        assert heard(unsure(*self.CAT), tokens, lm=lm) == case("cat")

    @pytest.mark.parametrize(
        ("words", "text"),
        [("cat", "Cat"), ("CAT", "Cat"), ("cat a TACO", "Cat"), ("cat Cot", "Cot")],
    )
    def test_a_vocabulary_of_both_cases_keeps_them(self, words, text):
        tokens, lm = [*LETTERS, *"CATO"], save_arpa(unigrams(dict.fromkeys(words.split(), -1)))
        assert heard(unsure("C", *self.CAT[1:], tokens=tokens), tokens, lm=lm) == text

    def test_a_stray_capital_does_not_give_a_model_both_cases(self):
        tokens, words = [*LETTERS, "C"], ["I", "cat", *("o" * n for n in range(1, 40))]
        lm = save_arpa(unigrams(dict.fromkeys(words, -1)))
        assert heard(unsure("C", *self.CAT[1:], tokens=tokens), tokens, lm=lm) == "Cat"

    @pytest.mark.parametrize(
        ("words", "tokens", "text", "expected"),
        [
            ({"US": -3, "us": -2, "Us": -4}, "US", "US", -2),
            ({"a.": -1, "a": -2, "aa": -3}, "A", "A", -2),
            ({"don\u2019t": -2}, "DONT'", "DON'T", -2),
            ({"cafe\u0301": -2}, "CAFÉ", "CAFÉ", -2),
            ({"straße": -2}, "STRAE", "STRASSE", -2),
            ({"\u03a3\u0391\u03a3": -2}, "\u03c3\u03b1\u03c2", "\u03c3\u03b1\u03c2", -2),
            ({"ILIK": -2, "\u0130K\u0130": -3}, "\u0131ilk", "\u0131l\u0131k iki", -5),
        ],
    )
    def test_spelling(self, words, tokens, text, expected):
        tokens = ["<pad>", "|", *tokens]
        logits = unsure(*text.replace(" ", "|"), tokens=tokens)
        [row] = decoded([logits], tokens, lm=save_arpa(unigrams(words)), nbest=1)
        assert row["nbest"][0]["lm"] == pytest.approx(expected * LN_10)

    def test_of_words_that_are_alike_the_context_chooses(self):
        model = unigrams({"<s>": -99, "THE": -1, "CAT": -2, "The": -0.9, "Cat": -1.9})
        model |= {("<s>", "THE"): (-0.25, 0), ("THE", "CAT"): (-0.5, 0)}
        [row] = decoded([unsure(*"the|cat|cat")], lm=save_arpa(model), nbest=1)
        assert row["nbest"][0]["lm"] == pytest.approx(LN_10 * (-0.25 - 0.5 - 1.9))

    @pytest.mark.parametrize("kernel", [None, "reference"])
    @pytest.mark.parametrize(
        ("words", "text", "read"),
        [
            ("at cat", "«at», cat.", "at cat"),
            ("at cat", "at,cat . at", "at cat at"),
            ("at cat", "'cat' cat's", "cat cat's"),
            ("at cat c.a. 'tis", "'cat. c.a., 'tis. ... 'c.a.'", "cat c.a. 'tis c.a."),
            ("at c c.a.", "c. c.t", "c c.t"),
            ("at cat ,", "at, cat.", "at , cat"),
            ("c a t . <space>", "c, a.", "c <space> a ."),
        ],
    )
    def test_punctuation_that_its_words_lack_is_passed_over(self, words, text, read, kernel):
        tokens = ["<pad>", "|", *"catis.,'«»"]
        model = random_model(np.random.default_rng(0), words.split(), 3)
        logits = unsure(*text.replace(" ", "|"), tokens=tokens)
        [row] = decoded([logits], tokens, lm=save_arpa(model), nbest=1, kernel=kernel)
        assert row["hypothesis"] == text
        assert row["nbest"][0]["score"] == pytest.approx(weighted(model, read.split()), abs=1e-5)

    def test_a_model_of_subwords_is_refused(self):
        tokens = ["<blank>", "▁the", "▁c", "at", "s"]
        lm = save_arpa(unigrams(dict.fromkeys(tokens[1:], -1)))
        with pytest.raises(DataError, match="the vocabulary's subwords, such as '▁the'"):
            heard(unsure("▁the", tokens=tokens), tokens, lm=lm)

    def test_a_model_of_other_letters_is_refused(self):
        lm = save_arpa(unigrams({"кот": -1, "дом": -1, "cat": -1, "</s>": -1}))
        with pytest.raises(
            DataError, match=r"lm\.arpa: .* cannot encode 2 of its 3 words, such as 'кот'"
        ):
            heard(saying("cat"), lm=lm)

    @pytest.mark.parametrize(
        ("tokens", "path", "words", "read"),
        [
            ("北 京 市", "北 京 市 <unk> 京", "北 京", "北 京 市 <unk> 京"),
            ("北 京 ▁GO OD ▁A", "北 ▁GO OD 京", "北 京 GOOD", "北 GOOD 京"),
            ("| c a t", "| c a | | t |", "c a t <space>", "c a <space> t"),
            ("| c a t", "c a | t", "c a t", "c a t"),
            ("c a t", "c a t", "c a t", "c a t"),
            ("c a t", "c a t", "cat act", "cat"),
            ("K AE T", "K AE T", "k ae t", "k ae t"),
        ],
    )
    def test_what_the_model_takes_for_words(self, tokens, path, words, read):
        tokens = ["<blank>", "<unk>", *tokens.split()]
        model = random_model(np.random.default_rng(0), words.split(), 3)
        logits = unsure(*path.split(), tokens=tokens)
        [best] = decoded([logits], tokens, lm=save_arpa(model), nbest=1)[0]["nbest"]
        expected = weighted(model, read.replace("<unk>", "?").split())
        assert best["score"] == pytest.approx(expected, abs=1e-5)

    @pytest.mark.parametrize("alpha", [0.5, 2])
    @pytest.mark.parametrize("names", ["cc tt", "tact attacca", "ttccaatt c"])
    def test_joining_unknown_words_is_not_rewarded(self, names, alpha):
        lm = save_arpa(unigrams({"a": -1, "cat": -1, "<unk>": -5, "</s>": -1}))
        tokens, path = ["<blank>", "|", *"cat"], "_".join(f"a {names} cat").replace(" ", "|")
        logits = 9.0 * np.eye(5)[["_|cat".index(each) for each in path]]
        logits[np.array(list(path)) == "|", 0] = 7  # Each space is nearly a blank.
        assert heard(logits, tokens, lm=lm, alpha=alpha) == f"a {names} cat"

    def test_the_text_goes_on_after_a_name_that_starts_like_a_known_word(self):
        lm = save_arpa(
            unigrams({"a": -1, "cat": -1, "catcatcatcatca": -3, "<unk>": -7, "</s>": -1})
        )
        text = "a catcatcatcatct" + " a cat" * 5
        logits = 20.0 * np.eye(5)[["_|cat".index(c) for c in "_".join(text.replace(" ", "|"))]]
        logits[::2, 0] = 17  # Each character may be a blank.
        assert heard(logits, ["<blank>", "|", *"cat"], lm=lm).endswith(" a cat" * 4)

    def test_characters_that_are_split_between_tokens(self):
        tokens = ["<blank>", "▁the", *(f"<0x{byte:02X}>" for byte in range(256))]
        path = [f"<0x{byte:02X}>" for byte in "北京".encode()]
        model = random_model(np.random.default_rng(0), ["北", "京"], 2)
        [row] = decoded([unsure(*path, tokens=tokens)], tokens, lm=save_arpa(model), nbest=1)
        assert row["nbest"][0]["score"] == pytest.approx(weighted(model, "北京"), abs=1e-5)

    @pytest.mark.parametrize("words", [["北京", "上海"], ["กา", "มา"]])
    def test_a_delimiter_is_not_taken_to_stand_between_all_words(self, words):
        tokens = ["<blank>", "|", *dict.fromkeys("".join(words))]
        model = random_model(np.random.default_rng(0), words, 2)
        logits, lm = unsure(*"|".join(words), tokens=tokens), save_arpa(model)
        with pytest.raises(DataError, match="single characters, or `spaced=True`"):
            heard(logits, tokens, lm=lm)
        [row] = decoded([logits], tokens, lm=lm, spaced=True, nbest=1)
        assert row["nbest"][0]["score"] == pytest.approx(weighted(model, words), abs=1e-5)

    def test_words_need_borders(self):
        tokens, lm = ["<blank>", *"北京市"], save_arpa(unigrams({"北京": -1, "市": -1}))
        with pytest.raises(DataError, match="give a model whose words are single characters"):
            heard(unsure("北", tokens=tokens), tokens, lm=lm)


class TestFolder:
    MODEL = random_model(np.random.default_rng(0), WORDS, 3)

    @pytest.fixture(autouse=True)
    def folder(self):
        os.makedirs("model/language_model")
        Path("model/pytorch_model.bin").write_text("weights")
        save_arpa(self.MODEL, "model/language_model/3gram.arpa")
        self.write("unigrams.txt", "")
        self.write("attrs.json", '{"alpha": 0.25, "beta": 2.0, "unk_score_offset": -10.0}')

    def write(self, name, text):
        Path("model/language_model", name).write_text(text)

    def score(self, lm="model", **options):
        return decoded([unsure(*"a|cat")], lm=lm, nbest=1, **options)[0]["nbest"][0]["score"]

    @pytest.mark.parametrize("path", ["model", "model/language_model/"])
    def test_its_weights_hold_unless_others_are_given(self, path):
        words = ["a", "cat"]
        assert self.score(path) == pytest.approx(weighted(self.MODEL, words, 0.25, 2))
        assert self.score(path, beta=0) == pytest.approx(weighted(self.MODEL, words, 0.25, 0))

    def test_a_word_that_it_does_not_list_is_unknown(self):
        self.write("unigrams.txt", "A\nCART\ndog\n")
        self.write("attrs.json", '{"alpha": 1, "unk_score_offset": -4, "score_boundary": false}')
        a, unknown = (LN_10 * log10_of(self.MODEL, [word], False) + 1.5 for word in "a?")
        expected = a + (unknown - 4 * LN_10) * len("cat") / 12
        assert self.score() == pytest.approx(expected)
        assert self.score(kernel="reference") == pytest.approx(expected)

    @pytest.mark.parametrize(
        ("name", "text", "message"),
        [
            ("attrs.json", '{"alpha": "0.5"}', r"attrs\.json: alpha must be from 0"),
            ("attrs.json", "[", r"attrs\.json: it cannot be read as JSON"),
            ("4gram.bin", "", r"it has the models '3gram\.arpa', '4gram\.bin'"),
        ],
    )
    def test_a_bad_one(self, name, text, message):
        self.write(name, text)
        with pytest.raises(DataError, match=message):
            self.score()


class TestAsASideInput:
    def test_it_reaches_another_process_without_its_file(self):
        shutil.copy(KENLM / "trie.bin", "lm.bin")
        sent = pickle.dumps(model_files(locate("lm.bin"))["lm"])
        os.remove("lm.bin")
        assert_scores(read_language_model(pickle.loads(sent)), read_arpa(KENLM / "model.arpa"))

    @pytest.mark.parametrize("most_hashed", [1 << 20, 100])
    def test_another_model_is_another_result(self, most_hashed, monkeypatch):
        monkeypatch.setattr("seqtool.storage.side_inputs._MOST_HASHED", most_hashed)
        monkeypatch.setattr("seqtool.storage.side_inputs._END_BYTES", 10)
        command = f"ctc-decode {SPEECH} --lm lm.arpa --nbest 1 -o out/ --resume"
        times = []
        for probability in (-1, None, -2):
            if probability:
                save_arpa(unigrams({"the": probability, "train": -3}))
            invoke(command)
            times.append(os.stat("out/speech.parquet").st_mtime_ns)
        assert times[0] == times[1] != times[2]

    def test_it_is_not_overwritten(self):
        Path("lm.jsonl").write_text(SMALL)
        invoke(f"ctc-decode {SPEECH} --lm lm.jsonl -o lm.jsonl", 2)
        assert Path("lm.jsonl").read_text() == SMALL

    def test_it_may_be_a_pipe(self):
        arguments = f"ctc-decode {SPEECH} --lm /dev/stdin --keep id --format jsonl".split()
        run = process(*arguments, input=(SAMPLES / "words.arpa").read_bytes())
        expected = column(f"ctc-decode {SPEECH} --lm {SAMPLES}/words.arpa", "hypothesis")
        assert [json.loads(line)["hypothesis"] for line in run.stdout.splitlines()] == expected

    def test_a_bad_one_is_no_bad_row(self):
        Path("lm.arpa").write_text(arpa_of(unigrams({"cat": -1}))[:-9])
        assert "lm.arpa: it is damaged" in refused(
            f"ctc-decode {SPEECH} --lm lm.arpa --on-error null"
        )
