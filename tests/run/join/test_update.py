import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import seqtool
from seqtool.errors import UsageError
from tests.helpers.running import advice_of, column, error_of, invoke, result, save
from tests.helpers.speaking import LETTERS, saying
from tests.support import process, read_jsonl

UPDATE = "cat in.parquet --update new.tsv"
ALIGN = "--vocab vocab.txt --frame-ms 20"


def new(*lines, name="new.tsv"):
    Path(name).write_text("".join(f"{line}\n" for line in lines))


@pytest.mark.parametrize("seed", range(5))
def test_it_equals_an_update_of_dictionaries(seed, tiny_batches):
    random = np.random.default_rng(seed)

    def row(id_, names):
        values = {"text": f"t{random.integers(9)}", "n": int(random.integers(9)), "x": [seed, id_]}
        return {"id": id_} | {
            x: values.get(x, 0.5) if random.random() < 0.6 else None for x in names
        }

    old = [row(i, ["text", "n", "x"]) for i in range(30)]
    changes = [row(int(i), ["x", "extra", "text"]) for i in random.permutation(30)[:12]]
    expected = [each | {"extra": None} for each in old]
    for change in changes:
        expected[change["id"]] |= {k: v for k, v in change.items() if v is not None}
    transform = seqtool.Cat(update=pa.Table.from_pylist(changes))
    assert seqtool.apply(transform, pa.Table.from_pylist(old)).to_pylist() == expected


def test_cells_take_the_columns_types_and_empty_ones_change_nothing():
    kinds = pa.array(["x", "y"]).dictionary_encode()
    save({"id": [7, 8], "text": ["a", "b"], "note": ["c", "d"], "kind": kinds, "w": [0.5, 1.5]})
    new("id\ttext\tnote\tkind\tw", "8\t\tTRUE\tz\t2", '7\t""\tFalse\t\t')
    assert result(UPDATE).to_pydict() == {
        "id": [7, 8],
        "text": ["a", "b"],
        "note": ["False", "TRUE"],
        "kind": ["x", "z"],
        "w": [0.5, 2],
    }
    new("id\tw", "7\tmuch")
    assert "'w' does not fit" in error_of(UPDATE).reason


@pytest.mark.parametrize("options", ["", "--head 1", "-o out/", "--where 'id == \"a\"'"])
def test_an_id_without_a_row_is_refused_before_any_output(options):
    save({"id": ["a", "b"], "text": ["1", "2"]})
    new("id\ttext", "b\tnew", "c\tlost")
    assert "'c' matches no row" in error_of(f"{UPDATE} {options}").reason
    assert not os.path.exists("out")


def test_shards_a_pipe_and_a_join_beside_it():
    os.mkdir("in")
    for id_ in "ab":
        save({"id": [id_], "speaker": ["s"], "text": ["old"]}, f"in/{id_}.parquet")
    new("b new text", name="text")
    command = "cat in --update text -o out/ --resume"
    invoke(command)
    assert column("cat out", "text") == ["old", "new text"]
    new("a newer", name="text")
    invoke(command)
    assert column("cat out", "text") == ["newer", "old"]
    assert "is also" in invoke("cat in --update text --format tsv -o text", 2)

    new("speaker\taccent", "s\tScots")
    options = "--update text --join new.tsv --on speaker --keep text,accent --format csv"
    piped = process("cat", *options.split(), input=process("cat", "in").stdout)
    assert piped.stdout == b"text,accent\nnewer,Scots\nold,Scots\n"


def test_which_rows_an_id_means():
    save({"id": ["001", "ann/001", "bob/001", "ann/002", "x", "x"], "text": list("abcdef")})
    new("id\ttext", "ann/001\tB", "/data/ann/002.wav\tD")
    assert column(UPDATE, "text") == list("aBcDef")
    new("id\ttext", "001.wav\tnew")
    assert "matches both" in error_of(UPDATE).reason
    new("id\ttext", "x\tX")
    assert advice_of(error_of(UPDATE)) == ["--on"]
    assert column(f"{UPDATE} --on id", "text") == list("abcdXX")
    new("id\tverdict\ttext", "x\tfixed\tX")
    assert "2 rows with the id 'x'" in error_of(f"{UPDATE} --on id").reason


def test_a_review_reaches_the_inputs_own_columns():
    save({"clip": ["a", "b"], "sentence": ["one", "two"]})
    new("id\tverdict\ttext", "b\tfixed\t2")
    assert result(f"{UPDATE} --on clip").to_pydict() == {
        "clip": ["a", "b"],
        "sentence": ["one", "2"],
        "verdict": [None, "fixed"],
    }
    save({"id": ["a", "b"], "text": [["A."], ["B.", "C."]], "cues": [["A."], ["B.", "C."]]})
    new("id\ttext", 'b\t"B!\nC."')
    assert result(UPDATE).to_pydict() == {"id": ["a", "b"], "text": [["A."], ["B!", "C."]]}


def aligned(name="text"):
    Path("vocab.txt").write_text("\n".join(LETTERS))
    logits = [saying("a red door"), saying("good")]
    save({"id": ["a", "b"], "logits": logits, name: ["a big door", "good"]}, "corpus.parquet")
    invoke(f"ctc-align corpus.parquet {ALIGN} --text {name} -o in.parquet")


@pytest.mark.parametrize("name", ["text", "normalised"])
@pytest.mark.parametrize(
    "command",
    ["cat --update new.tsv", "cat --join new.tsv --drop NAME", "eval 'NAME = id'"],
)
def test_no_result_of_the_old_text_is_kept(command, name):
    aligned(name)
    new(f"id\t{name}", "a\ta red door", "b\tgood")
    command = f"{command.replace('NAME', name)} in.parquet"
    assert result(command).column_names in (
        ["id", "logits", name, "duration"],
        ["id", "logits", "duration", name],
    )
    assert "'words'" in invoke(f"{command} -o out.parquet")


def test_aligning_again_is_one_command_and_the_old_words_reach_no_manifest():
    aligned()
    new("id\tverdict\ttext", "a\tfixed\ta red door", "b\tdrop\t")
    assert "seqtool ctc-align" in advice_of(error_of(f"{UPDATE} --format manifest", UsageError))
    assert "old text" in error_of(f"{UPDATE} --where 'worst_gap < 9'", UsageError).reason
    invoke(f"ctc-align in.parquet {ALIGN} --update new.tsv --format manifest -o m.jsonl")
    assert [(x["text"], x["gap"]) for x in read_jsonl("m.jsonl")] == [("a red door", 0)]
    assert column(f"ctc-align in.parquet {ALIGN} --update new.tsv", "worst_gap") == [0, 0]


@pytest.mark.parametrize(
    ("command", "texts"),
    [(UPDATE, ["a red door", "good"]), ("eval 'text = id' in.parquet", ["a", "b"])],
)
def test_in_place_the_old_results_must_be_dropped_by_name(command, texts):
    aligned()
    new("id\ttext", "a\ta red door")
    [drop] = advice_of(error_of(f"{command} --in-place", UsageError))
    invoke(f"{command} --in-place {drop}")
    assert column("cat in.parquet", "text") == texts


@pytest.mark.parametrize("name", ["text", "normalised"])
def test_nor_if_the_table_no_longer_has_its_text(name):
    aligned(name)
    invoke("cat in.parquet --keep id,words -o words.parquet")
    new("id\ttext", "a\ta red door")
    assert result("cat words.parquet --update new.tsv").column_names == ["id", "text"]


def test_verdicts_alone_leave_the_alignment():
    aligned()
    new("id\tverdict\ttext", "a\tok\t")
    assert result(UPDATE).drop_columns("verdict") == result("cat in.parquet")
    assert result(f"ctc-align in.parquet {ALIGN} --update new.tsv") == result(UPDATE)


def test_old_labels_do_not_stand_in_for_new_text():
    Path("vocab.txt").write_text("\n".join(LETTERS))
    labels = {"labels": [[LETTERS.index("a"), 0]], "label_lengths": [1]}
    save({"id": ["a"], "logits": [saying("b")], "text": ["a"]} | labels)
    new("id\ttext", "a\tb")
    assert "'labels', 'label_lengths'" in invoke(f"{UPDATE} -o out.jsonl")
    for source in ("out.jsonl", "in.parquet --update new.tsv"):
        assert column(f"ctc-align {source} {ALIGN}", "path_gap") == [0]

    invoke(f"ctc-align in.parquet {ALIGN} -o aligned.parquet")
    new("id\tverdict", "a\tok")
    assert column(f"ctc-align aligned.parquet {ALIGN} --update new.tsv", "path_gap")[0] > 0

    new("id\ttext", "a\tb")
    save({"id": ["a"], "logits": [saying("b")]} | labels)
    Path("all.tsv").write_text("id\ttext\na\ta\n")
    command = f"ctc-align in.parquet {ALIGN} --update new.tsv"
    [join] = advice_of(error_of(command))
    assert column(f"{command} {join} all.tsv", "path_gap") == [0]
    save({"id": ["a"], "text": ["a"], "labels": [[4, 7]]})  # Without logits, they may be topics.
    assert column(UPDATE, "labels") == [[4, 7]]


def test_the_column_that_was_aligned_is_corrected_and_aligned_again():
    aligned("normalised")
    invoke("eval 'text = id' in.parquet -o both.parquet")
    new("id\ttext", "a\ta red door")
    assert column(f"ctc-align both.parquet {ALIGN} --update new.tsv", "worst_gap") == [0, 0]


def test_a_result_under_another_name_is_not_kept_either():
    aligned()
    invoke("ctc-loss corpus.parquet --vocab vocab.txt --as nll -o in.parquet")
    new("id\ttext", "a\ta red door")
    assert result(UPDATE).column_names == ["id", "logits", "text"]


def test_a_repaired_row_gets_its_duration_and_loses_its_cause():
    Path("vocab.txt").write_text("\n".join(LETTERS))
    rows = {"id": list("abc"), "logits": [saying("go")] * 3, "text": ["g=", "g=", "g="]}
    save(rows, "corpus.parquet")
    align = f"ctc-align {ALIGN} --strict --on-error null"
    invoke(f"{align} corpus.parquet -o in.parquet")
    new("id\ttext", "a\tgo", "b\tg\u05e9")
    assert [bool(each) for each in column(UPDATE, "error")] == [False, False, True]
    again = result(f"{align} in.parquet --update new.tsv").to_pydict()
    assert again["duration"] == [pytest.approx(0.02 * len(saying("go"))), None, None]
    fixed, new_cause, old_cause = again["error"]
    assert fixed is None and "\u05e9" in new_cause and "'='" in old_cause


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["id\tverdict", "a\tdropped"], "'dropped'"),
        (["id\tverdict", "a\t1"], "the verdict 1"),
        (["id\tverdict", "a\tfixed"], "no new value"),
        (["id\tverdict\tcorrection", "a\tfixed\ta red door"], "no new value"),
    ],
)
def test_a_verdict_that_would_approve_a_wrong_row(lines, cause):
    aligned()
    new(*lines)
    assert cause in error_of(UPDATE).reason


def test_an_id_that_matches_only_as_a_path_is_named():
    save({"id": ["a", "b"], "text": ["1", "2"]})
    new("id\ttext", "a.wav\tone", "b\ttwo")
    assert "1 id by path (first: 'a.wav' to 'a')" in invoke(f"{UPDATE} -o out.parquet")


def test_a_tables_own_verdicts_may_be_anything():
    save({"id": ["a"], "verdict": ["guilty"]})
    new("id\tverdict", "a\tAcquitted")
    assert column(UPDATE, "verdict") == ["Acquitted"]


def test_a_join_of_only_the_corrected_rows_advises_an_update():
    save({"id": ["a", "b"], "text": ["1", "2"]})
    new("id\ttext", "b\tnew")
    assert advice_of(error_of("cat in.parquet --join new.tsv --drop text")) == ["--update"]
    assert column(UPDATE, "text") == ["1", "new"]


def test_a_spreadsheets_capitals_and_a_fix_that_is_none():
    save({"id": ["a", "b"], "text": ["1", "2"], "note": ["x", "y"]})
    new("ID\tVerdict\tText\tNOTE", "a\tFixed\tone\t", "b\tDrop \t \tz")
    assert result(UPDATE).to_pydict() == {
        "id": ["a", "b"],
        "text": ["one", "2"],
        "note": ["x", "z"],
        "verdict": ["fixed", "drop"],
    }
    new("id\tverdict\ttext", "a\tfixed\t")
    assert "no new value" in error_of(UPDATE).reason
