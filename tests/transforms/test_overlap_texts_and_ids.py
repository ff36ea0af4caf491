import json
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

import seqtool
from seqtool import UsageError
from tests.helpers.running import advice_of, column, error_of, invoke, result, save
from tests.helpers.windows import matched, searched

SEQUENCES = st.lists(st.lists(st.integers(0, 2), max_size=14), max_size=6)
QUESTION = "If Ann has 5 - 3 apples, how many doesn't she have?"


@settings(max_examples=150)
@given(sequences=SEQUENCES, against=SEQUENCES, win=st.integers(1, 9), as_text=st.booleans())
def test_equals_brute_force(sequences, against, win, as_text):
    def table(rows):
        texts = [" ".join(["a", "Bee,", "sea"][token] for token in row) for row in rows]
        own = (
            {"text": pa.array(texts, pa.string())}
            if as_text
            else {"tokens": pa.array(rows, pa.list_(pa.int32()))}
        )
        return pa.table({"n": pa.array(range(len(rows)), pa.int64()), **own})

    transform = seqtool.Overlap(win, against=table(against), against_id="n")
    found = seqtool.apply(transform, table(sequences)).to_pydict()
    assert (found["matches"], found["overlap"]) == searched(sequences, win, against)
    assert found["matched"] == matched(sequences, win, against)


@pytest.mark.parametrize("win", [3, 13, 50])
def test_a_question_is_found_however_it_is_written(win, tiny_batches):
    save({"id": ["q1", "q2", "q3"], "question": ["今天天气很好", QUESTION, None]}, "b.parquet")
    texts = [
        f"'{QUESTION.upper()}'",
        "Quiz:\r\n" + QUESTION.replace(" ", "\n"),
        "“" + QUESTION.replace("'", "\u2019"),
    ]
    save({"text": [*texts, "我说今天\n天气很好。", "How are you?", "", None]})
    command = f"overlap in.parquet --win {win} --against b.parquet --against-id id"
    assert column(command, "matched") == [["q2"]] * 3 + [["q1"], [], [], None]


def test_repeated_words():
    save({"text": ["Buy now! BUY NOW, please", "a b"]})
    assert column("overlap in.parquet --win 2 --repeats", "overlap") == [0.4, 0]


def test_ids_belong_to_rows_in_any_layout_and_table():
    save(
        {"id": [7, 8], "values": [[1, 2, 3, 4], [3, 4]], "offsets": [[0, 2, 4], [0, 2]]},
        "a.parquet",
    )
    save({"id": ["x"], "tokens": [[1, 2]]}, "b.parquet")
    save({"values": [[1, 2, 3, 4]], "offsets": [[0, 2, 4]]})
    command = "overlap in.parquet --win 2 --against a.parquet --against-id id"
    assert column(command, "matched") == [[[7], [7, 8]]]
    assert column(f"{command} --against b.parquet --as b", "b_matched") == [
        [["7", "x"], ["7", "8"]]
    ]
    assert advice_of(error_of(f"{command}s", UsageError)) == ["--against-id"]


def test_a_row_is_listed_once_however_many_of_its_sequences_match():
    save({"id": ["a"], "values": [[1, 2, 3, 4]], "offsets": [[0, 2, 4]]}, "a.parquet")
    save({"tokens": [[1, 2, 3, 4]]})
    assert column("overlap in.parquet --win 2 --against a.parquet --against-id id", "matched") == [
        ["a"]
    ]


def test_text_is_never_compared_with_tokens():
    save({"text": ["a b"]}, "text.parquet")
    save({"id": ["a b"], "input_ids": [[0, 1]]}, "ids.parquet")
    save({"text": ["a b"], "input_ids": [[5, 6]]}, "both.parquet")
    for ours, theirs in (("text", "ids"), ("ids", "text")):
        error = error_of(f"overlap {ours}.parquet --win 2 --against {theirs}.parquet", UsageError)
        assert advice_of(error) == ["--column", "--against-column", "seqtool tokenize"]
    assert column("overlap both.parquet --win 2 --against text.parquet", "matches") == [1]
    assert column("overlap text.parquet --win 2 --against both.parquet -c text", "matches") == [1]
    assert column("overlap both.parquet --win 2 --against ids.parquet", "matches") == [0]


def test_text_beside_integers_without_a_usual_name():
    save({"text": ["a b a b"], "times": [[1, 2, 3, 4]]})
    assert advice_of(error_of("overlap in.parquet --win 2 --repeats", UsageError)) == ["--column"]
    command = "overlap in.parquet --win 2 --against in.parquet"
    assert advice_of(error_of(command, UsageError)) == ["--against-column"]
    assert column(f"{command} --against-column text --as t", "t_matches") == [3]


def test_several_texts_must_be_told_apart():
    save({"question": ["a b"], "answer": ["c"]}, "b.parquet")
    command = f"overlap {save({'text': ['a b']})} --win 2 --against b.parquet"
    assert advice_of(error_of(command, UsageError)) == ["--against-column"]
    assert column(f"{command} --against-column question", "matches") == [1]


def test_resume_sees_other_words_and_ids():
    Path("in").mkdir()
    save({"text": ["a b"]}, "in/0.parquet")
    for id_, text, expected in (("x", "a b", ["x"]), ("y", "a b", ["y"]), ("y", "c d", [])):
        Path("b.jsonl").write_text(json.dumps({"id": id_, "text": text}))
        invoke("overlap in --win 2 --against b.jsonl --against-id id -o out/ --resume")
        assert result("cat out")["matched"].to_pylist() == [expected]


@pytest.mark.parametrize(
    ("quoted", "matches"),
    [
        *(
            (around.format("Was it 5 - 3 in 1998-99?"), 1)
            for around in ("<p>{}</p>", "1.{}", 'q="{}"')
        ),
        *(
            (around.format("Was it 5 - 3 in 1998-99?"), 1)
            for around in ("end.{}", "<a href=x>{}", "**{}**")
        ),
        ("> Was it 5\u22123\n> in 1998-\n99", 1),
        ("# was <i>it</i> 5 -\n3\n# in 1998-99", 1),
        ("Was it 5 * 3 in 1998-99?", 0),
        ("Was it 5 + 3 in 1998-99?", 0),
    ],
)
def test_markup_does_not_count_but_operators_do(quoted, matches):
    transform = seqtool.Overlap(13, against=pa.table({"text": ["Was it 5 - 3 in 1998-99?"]}))
    assert seqtool.apply(transform, pa.table({"text": [quoted]}))["matches"].to_pylist() == [
        matches
    ]


def test_an_id_is_not_taken_for_a_text_that_is_nested():
    save({"id": ["q1"], "question": [{"stem": "Who wrote Emma?"}]}, "b.parquet")
    command = f"overlap {save({'text': ['Who wrote Emma']})} --win 13 --against"
    assert advice_of(error_of(f"{command} b.parquet", UsageError)) == ["--against-column"]
    assert (
        "text = question.stem" in error_of(f"{command} b.parquet --against-column question").remedy
    )
    invoke("eval 'text = question.stem' b.parquet -o flat.parquet")
    assert column(f"{command} flat.parquet", "matches") == [1]
    error_of(f"{command} {save({'id': ['a']}, 'ids.parquet')}", UsageError)
