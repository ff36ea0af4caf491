"""Every reference counts, in `wer` and in `ctc-decode` alike."""

import json
import os
from pathlib import Path

import pytest

from tests.helpers.running import column, invoke, result, save
from tests.helpers.speaking import speaking

TEXTS = {"u1": "a b", "u2": "b a", "u3": "a a"}
RATE = "WER 66.67 % (4 of 6 words)"


@pytest.fixture(params=["ref.txt", "refs", "ref.parquet"])
def references(request):
    Path("ref.txt").write_text("".join(f"{id_} {text}\n" for id_, text in TEXTS.items()))
    os.mkdir("refs")
    for id_, text in {**TEXTS, "README": "Three texts."}.items():
        Path(f"refs/{id_}.txt").write_text(text)
    save({"id": list(TEXTS), "text": list(TEXTS.values()), "n": [1, 1, 2]}, "ref.parquet")
    Path("hyp.txt").write_text("u1 a b\n")
    return request.param


def test_a_joined_reference_without_a_hypothesis_is_deleted(references):
    [total] = result(f"wer hyp.txt --join {references} --summary").to_pylist()
    assert (total["wer"], total["missing"], total["deletions"]) == (4 / 6, 2, 4)
    rows = result(f"wer hyp.txt --join {references}").to_pydict()
    assert (rows["id"], rows["wer"]) == (list(TEXTS), [0, 1, 1])
    save({"id": ["u1"], "hypothesis": ["a b"]})
    assert RATE in invoke(f"wer in.parquet --join {references} -o out/")
    invoke(f"cat in.parquet --join {references} -o subset.parquet")
    assert column("wer subset.parquet --summary", "wer") == [0]


def test_conditions_groups_and_joined_hypotheses(references):
    assert column("wer hyp.txt --join ref.parquet --by n", "wer") == [0.5, 1]
    assert column("wer hyp.txt --join ref.parquet --summary --where 'n == 1'", "wer") == [0.5]
    save({"id": ["u1"], "hypothesis": ["a b"]})
    assert column("wer ref.parquet --join in.parquet --summary", "wer") == [4 / 6]


def test_decoding_counts_missing_rows_and_null_logits(references):
    Path("v.json").write_text(json.dumps(["_", "|", "a", "b"]))
    save({"id": ["u1", "u2"], "logits": [speaking([2, 1, 3], 4), None]})
    decode = f"ctc-decode in.parquet --vocab v.json --ref text --join {references}"
    assert RATE in invoke(f"{decode} -o out.parquet")
    assert RATE in invoke(f"{decode} -o out/")


@pytest.mark.parametrize("name", ["x.csv", "x.tsv", "x.jsonl"])
def test_the_format_changes_no_figure(name):
    save({"text": ["a b", None, "", "e"], "hypothesis": ["a b", "c d", "f", None]})
    invoke(f"cat in.parquet -o {name}")
    assert result(f"wer {name} --summary").equals(result("wer in.parquet --summary"))


@pytest.mark.parametrize(
    ("reference", "heard", "basic", "none"),
    [
        ("-125", "125", 1 / 4, 1 / 4),
        ("AB", "ab", 0, 1),
        ("a/b", "a b", 0, 1 / 3),
        ("\u05db\u05b8\u05ea", "\u05db\u05ea", 0, 1 / 3),
    ],
)
def test_both_commands_have_one_scorer(reference, heard, basic, none):
    tokens = ["<blank>", *"125 ab\u05db\u05ea"]
    Path("v.json").write_text(json.dumps(tokens))
    save({"text": [reference], "logits": [speaking(list(map(tokens.index, heard)), len(tokens))]})
    for name, rate in {"basic": basic, "none": none}.items():
        decode = f"ctc-decode in.parquet --vocab v.json --ref text --normalize {name}"
        assert f"normaliser: {name}" in invoke(f"{decode} -o out.parquet")
        assert column("cat out.parquet", "cer") == [rate]
        assert column(f"wer out.parquet --normalize {name}", "cer") == [rate]
