import json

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
        ("| 94802\nE 51860\n", "if these are counts"),
        ('{"<pad>": 0, "A": 2}', "'A' has 2"),
        ('{"eng": {"A": 0}}', "map each token to its id"),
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


def test_unknown_characters():
    with pytest.raises(seqtool.BadRowsError, match=r"row 1: the character ',' \(U\+002C\)"):
        Vocabulary(TOKENS).encode(["A", "A, B"])
    assert Vocabulary(TOKENS).encode(["A , B.", "?"], True, close=True).to_list() == [
        [3, 2, 4, 2],
        [2],
    ]
    with pytest.raises(seqtool.BadRowsError, match="`delimiter=`"):
        Vocabulary(["<b>", "a", "#"]).encode(["a a"])
    assert Vocabulary(["<b>", "a", "#"], delimiter="#").encode(["a a"]).to_list() == [[1, 2, 1]]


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
    with pytest.raises(seqtool.UsageError, match="`labels=`"):
        vocabulary.encode(["the"])
