import json
import string

import pytest

import seqtool
from seqtool import Ragged, Vocabulary

TOKENS = ["<pad>", "<unk>", "|", "A", "B", "É", "'", "S"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("vocab.json", json.dumps({token: i for i, token in reversed(list(enumerate(TOKENS)))})),
        ("labels.json", json.dumps(TOKENS, ensure_ascii=False)),
        ("tokens.txt", "".join(f"{token} {i}\n" for i, token in enumerate([*TOKENS, "#0", "#1"]))),
        ("tabs.txt", "".join(f"{token}\t{i}\n" for i, token in enumerate(TOKENS))),
        ("lines.txt", "\n".join(TOKENS) + "\n\n"),
    ],
    ids=lambda value: value if "." in value else "",
)
@pytest.mark.parametrize("on_windows", [False, True])
def test_files(tmp_path, name, text, on_windows):
    text = "\ufeff" + text.replace("\n", "\r\n") if on_windows else text
    (tmp_path / name).write_bytes(text.encode())
    vocabulary = seqtool.read_vocabulary(tmp_path / name)
    assert (vocabulary.tokens, vocabulary.blank, vocabulary.delimiter) == (TOKENS, 0, 2)


@pytest.mark.parametrize("text", ["<blk> 0\n  1\n7 2\n", "<blk> 0\n1\n7 2\n", "<blk>\n \n7\n"])
def test_a_space_and_a_digit_as_tokens(tmp_path, text):
    (tmp_path / "tokens.txt").write_text(text)
    assert seqtool.read_vocabulary(tmp_path / "tokens.txt").tokens == ["<blk>", " ", "7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("| 94802\nE 51860\n", "`blank=0` or `blank=1`"),
        ("<blk> 0\nE 5\n", "'E' has 5"),
        ('{"<pad>": 0, "A": 2}', "'A' has 2"),
        ('{"A": [0]}', "map each token to its id"),
        ('{"eng": {"A": 0}, "deu": {"B": 0}}', "`language=` one of 'eng', 'deu'"),
        ('{"A": 0,', "cannot be read"),
        ("", "fewer than two"),
        ("a\nb\n", "names no blank"),
        ("<s>\n<pad>\n</s>\n<unk>\n|\nE\n", "`blank=0` or `blank=1`"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "vocab").write_text(text)
    with pytest.raises(seqtool.SeqtoolError, match=message):
        seqtool.read_vocabulary(tmp_path / "vocab")


@pytest.mark.parametrize(
    "text",
    ["AB É'S", "ab é's", " Ab\t\n e\u0301\u2019s ", "\ufeff\uff21B\u00a0É'S", "AB | É'S|"],
)
def test_text_as_people_type_it(text):
    assert Vocabulary(TOKENS).encode([text]).to_list() == [[3, 4, 2, 5, 6, 7]]


def test_case_folds_only_to_a_single_case_vocabulary():
    assert Vocabulary(["<b>", "a", "ß"]).normalise(["Aß"]) == ["aß"]
    assert Vocabulary(["<b>", "A", "ß"]).normalise(["aß"]) == ["Aß"]
    assert Vocabulary(TOKENS).normalise(["aß"]) == ["ASS"]
    assert Vocabulary(["<b>", "a", "A"]).normalise(["aA"]) == ["aA"]
    assert Vocabulary(["<b>", "a", "É"]).normalise(["Aé"]) == ["aÉ"]


def test_letters_that_normalising_would_change():
    greek = Vocabulary(["<b>", "\u1f71", "\u03ac", "\u03c3", "\u03c2"])
    assert greek.encode(["\u03ac\u1f71", "\u03a3\u0386\u03a3"]).to_list() == [[2, 1], [3, 2, 4]]
    hindi = Vocabulary(["<b>", "\u0958", "\u0915"])
    assert hindi.encode(["\u0958\u0915\u093c\u0915"]).to_list() == [[1, 1, 2]]


def test_the_turkish_i_is_not_guessed():
    turkish = Vocabulary(["<b>", "i", "\u0131", "k"])
    assert turkish.normalise(["\u0130K\u0131"]) == ["ik\u0131"]
    with pytest.raises(seqtool.BadRowsError, match="dotted or the dotless"):
        turkish.normalise(["IK"], skip_unknown=True)
    for language, spelt in (("tr", "\u0131k"), ("en", "ik")):
        assert Vocabulary(turkish.tokens, language=language).normalise(["IK"]) == [spelt]


def test_unknown_characters():
    with pytest.raises(seqtool.BadRowsError, match=r"row 1: the character '5' \(U\+0035\)"):
        Vocabulary(TOKENS).encode(["A", "A 5 B"])
    assert Vocabulary(TOKENS).encode(["A 5 B%", "$"], True, close=True).to_list() == [
        [3, 2, 4, 2],
        [2],
    ]
    assert Vocabulary(["<b>", "a", "#"]).encode(["a a"]).to_list() == [[1, 1]]
    assert Vocabulary(["<b>", "a", "#"], delimiter="#").encode(["a a"]).to_list() == [[1, 2, 1]]


ENGLISH = Vocabulary(["<pad>", "|", "'", *string.ascii_uppercase])


@pytest.mark.parametrize(
    ("written", "spelt"),
    [
        ("Wait\u2014no, well-known and/or (so).", "WAIT NO WELL KNOWN AND OR SO"),
        ("wait...no\u2026yes,sir -- U.S. *now*", "WAIT NO YES SIR US NOW"),
        ("\u2018Who\u2019s there?\u2019 \u201che\u201d said", "WHO'S THERE HE SAID"),
        ("'Go home,' he said 'now'", "GO HOME HE SAID NOW"),
        ("\u201anein\u2018 sagte er", "NEIN SAGTE ER"),
        ("the dogs' bowl", "THE DOGS' BOWL"),
        ("'tis the dogs' rock 'n' roll", "'TIS THE DOGS' ROCK 'N' ROLL"),
        ("come 'ere, it`s o\u00b4clock", "COME 'ERE IT'S O'CLOCK"),
        ("\ufb01ne \uff2f\uff2b soft\u00adware\u200b Brand\u2122 \u266a", "FINE OK SOFTWARE BRAND"),
        ("$5 is 3.14% & caf\u00e9", "$5 IS 3.14% & CAF\u00c9"),
    ],
)
def test_text_as_people_write_it(written, spelt):
    assert ENGLISH.normalise([written]) == [spelt]


def test_punctuation_that_the_vocabulary_has_is_spelt():
    printed = Vocabulary(["<b>", " ", *"ab12.,-'\"{|"])
    assert printed.normalise(["\u201cA-b,\u201d \u2018a|b\u2019; 1.2\uff0c"]) == [
        "\"a-b,\" 'a|b' 1.2,"
    ]
    assert Vocabulary(["<b>", " ", "a", "s"]).normalise(["a's"]) == ["as"]
    assert Vocabulary(["<b>", " ", "a", "s", "\u2019"]).normalise(["a's"]) == ["a\u2019s"]


def test_a_noise_in_the_text_is_its_token():
    noisy = Vocabulary(["<blk>", "|", "a", "[noise]", "<unk>"])
    assert noisy.encode(["a [NOISE] <unk>"]).to_list() == [[2, 1, 3, 1, 4]]
    assert noisy.references(["a [noise] <unk>"]) == ["a <unk>"]


@pytest.mark.parametrize(
    ("tokens", "text", "labels"),
    [
        (["<blank>", "a", "b", "|", " "], "a b|", [1, 4, 2, 3]),
        (["<blank>", "a", " ", "b", " ", "a"], "a b", [5, 4, 3]),
        (["<blank>", "a", "\U0001f1fa\U0001f1f8", " "], "a \U0001f1fa\U0001f1f8", [1, 3, 2]),
        (["<pad>", "|", "t\u0283", "t", "a\u02d0", "a"], "t\u0283a\u02d0 ta", [2, 4, 1, 3, 5]),
        (["<b>", "|", "a", "-"], "a--a-a", [2, 1, 2, 3, 2]),
        (["<b>", "\u0643", "\u062a"], "\u0643\u064e\u0640\u062a", [1, 2]),
        (["<eps>", "SIL", "AH", "K", "T"], "k AH  T", [3, 2, 4]),
        (["<blank>", "我", "们", "去", "▁OK", "ING"], "我们, ok 去。", [1, 2, 4, 3]),
        (["<blank>", " ", "我", "们"], "我\uff0c们\n我 们", [2, 3, 2, 1, 3]),
    ],
)
def test_units(tokens, text, labels):
    assert Vocabulary(tokens).encode([text]).to_list() == [labels]


def test_phones_stay_apart_beside_a_delimiter():
    phones = [
        "aa",
        "ae",
        "ah",
        "ao",
        "aw",
        "ay",
        "ch",
        "dh",
        "eh",
        "er",
        "ey",
        "hh",
        "sh",
        "h",
        "s",
    ]
    vocabulary = Vocabulary(["[PAD]", "|", *phones])
    labels = vocabulary.encode(["s hh | sh aa"])
    assert labels.to_list() == [[16, 13, 1, 14, 2]]
    assert vocabulary.decode(labels) == vocabulary.references(["s hh | sh aa"]) == ["s hh sh aa"]
    assert Vocabulary(["_", "k", "a"], units="tokens").decode(Ragged([1, 2], [0, 2])) == ["k a"]


def test_the_blank():
    assert Vocabulary(["a", "[UNK]", "[PAD]"]).blank == 2
    assert Vocabulary(["<pad>", "a", "<blank>"]).blank == 2
    assert Vocabulary(["-", "|", "a"]).blank == 0
    assert Vocabulary({"a": 1, "<pad>": 0, "|": 2}).tokens == ["<pad>", "a", "|"]
    for tokens, blank in (
        (["a", " "], -1),
        (["a", " "], 2),
        (["a", "-"], -1),
        (["a", " ", "_"], -1),
    ):
        Vocabulary(tokens, blank).check_classes(3)
    with pytest.raises(seqtool.DataError, match="2 tokens and a blank"):
        Vocabulary(["a", "b"], -1).check_classes(2)
    with pytest.raises(seqtool.DataError, match="8 tokens, but the logits have 9 classes"):
        Vocabulary(TOKENS).check_classes(9)


@pytest.mark.parametrize(
    "pieces",
    [
        ["▁the", "▁ca", "f", "<0xC3>", "<0xA9>"],
        ["the", "ca", "##f", "##é", "[SEP]"],
        ["the", "ca@@", "f@@", "é", "</s>"],
    ],
)
def test_subwords_decode_but_do_not_encode(pieces):
    vocabulary = Vocabulary(["<blk>", *pieces])
    assert vocabulary.decode(Ragged([1, 2, 3, 4, 5], [0, 5])) == ["the café"]
    assert vocabulary.normalise(["The  Café"]) == ["the café"]
    with pytest.raises(seqtool.UsageError, match=r"\.model file or its tokenizer\.json"):
        vocabulary.encode(["the"])
