"""Errors that give a remedy: following it gives the right answer."""

import math
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.errors import DataError, UsageError
from tests.helpers.running import advice_of, column, error_of, invoke, refused, result, save, text
from tests.support import SEQTOOL

CLICKS = {"ts": [1, 2, 3], "user": ["a", "a", "b"], "item_id": [7, 8, 9]}
ZEROS = [0.0, 0.0, 0.0]
# Of the label 1 in two even frames of three classes: 3 paths of 9.
LOSS = pytest.approx(math.log(3))


def run_printed(said):
    script = re.search(r": (seqtool pack .*)", said)[1].replace("COL", "user")
    prelude = f'set -o pipefail; seqtool() {{ {shlex.join(SEQTOOL)} "$@"; }}; '
    subprocess.run(["bash", "-c", prelude + script], check=True, stdin=subprocess.DEVNULL)


def test_a_long_table_lists_the_candidates_and_guesses_none():
    said = invoke(f"enumerate --win 2 -c item_id '{save(CLICKS, 'my clicks')}' -o out.parquet", 1)
    assert "the candidates are 'ts', 'user'" in said
    run_printed(said)
    assert column("cat out.parquet", "windows") == [[[7, 8], [8, 0]], [[9, 0]]]
    assert "'ts', 'user', 'item_id'" in refused("enumerate --win 2 'my clicks'")


def test_a_long_table_with_offsets_gets_its_whole_pipeline():
    save({"values": [1, 2, 3], "lod": [0, 2, 3]})
    run_printed(invoke("enumerate --win 2 in.parquet -o out.parquet", 1))
    assert column("cat out.parquet", "windows") == [[[1, 2], [2, 0]], [[3, 0]]]


@pytest.mark.parametrize("output", ["-o out/", "--in-place"])
def test_shards_are_not_told_to_use_a_pipe(output):
    said = invoke(f"enumerate --win 2 {save(CLICKS)} {output}", 1)
    assert "seqtool pack --by COL" in said
    assert "|" not in said


def test_a_plain_number_beside_sequences_is_no_long_table():
    save({"id": [1], "tokens": [[5]]})
    error = error_of("enumerate --win 1 -c id in.parquet")
    assert "sequences are 'tokens'" in error.remedy


@pytest.mark.parametrize("library", ["polars", "pandas"])
@pytest.mark.parametrize("time", [None, "time", "click_ts"])
def test_sorting_as_told(library, time):
    module = pytest.importorskip(library)
    users = np.random.default_rng(0).choice(["a", "b", "c"], 200)
    items = np.random.default_rng(1).permutation(200) if time else np.arange(200)
    log = {"user": pa.array(users).dictionary_encode(), "item": items}
    save(log | ({time: 1_700_000_000 + items} if time else {}))
    said = refused("pack in.parquet --by user")
    call = re.search(rf"(sort\w*\(\[[^)]*\)) in {library}", said, re.IGNORECASE)[1]
    frame = eval(f"frame.{call}", {"frame": module.read_parquet("in.parquet")})
    getattr(frame, "write_parquet" if library == "polars" else "to_parquet")("sorted.parquet")
    packed = result("pack sorted.parquet --by user --keep item").to_pylist()
    assert {row["user"]: row["item"] for row in packed} == {
        user: sorted(items[users == user]) for user in "abc"
    }


@pytest.mark.parametrize(
    "companion",
    [{"offsets": [[0, 2, 9]]}, {"lengths": [7]}, {"attention_mask": [[1, 0, 1]]}, {"lod": [[[1]]]}],
)
def test_a_companion_that_does_not_fit_is_not_to_be_ignored(companion):
    assert "none" not in refused(f"enumerate --win 2 {save({'x': [[1, 2, 3]], **companion})}")


def test_a_companion_of_the_wrong_type():
    save({"x": [[1, 2]], "offsets": ["left"]})
    error = error_of("enumerate --win 2 in.parquet")
    assert "lists of integers" in error.remedy
    assert "only if 'x'" in error.remedy
    assert advice_of(error) == ["--offsets none"]
    assert column("enumerate --win 2 in.parquet --offsets none", "windows") == [[[1, 2], [2, 0]]]


def test_spans_of_characters_that_are_named_offsets():
    save({"input_ids": [[5, 6]], "offsets": [[[0, 3], [4, 6]]]})
    error = error_of("enumerate --win 2 in.parquet")
    assert "spans" in error.remedy
    assert advice_of(error) == ["--offsets none"]
    assert column("enumerate --win 2 in.parquet --offsets none", "windows") == [[[5, 6], [6, 0]]]


def test_partitions_that_tell_sequences_apart():
    for day in (1, 2):
        os.makedirs(f"in/day={day}")
        save({"user": ["a", "b"], "item": [day, day]}, f"in/day={day}/0.parquet")
    assert advice_of(error_of("pack --by user in -o out/")) == ["--by"]
    invoke("pack --by user,day in -o out/")
    assert column("cat out", "item") == [[1], [1], [2], [2]]


def test_a_companion_that_is_gone():
    invoke(f"activate relu {save({'x': [[0.0, 0.0, 5.0]], 'lod': [[0, 2, 3]]})} -o a.parquet")
    save(pq.read_table("a.parquet").rename_columns({"lod": "cuts"}))
    error = error_of("activate softmax in.parquet -c x")
    assert advice_of(error) == ["--offsets"]
    assert "'cuts'" in error.remedy
    assert "none" not in str(error)
    assert column("activate softmax in.parquet -c x --offsets cuts", "x") == [[0.5, 0.5, 1]]


def test_several_sequences_a_row_are_packed_and_then_numbered():
    save({"id": ["a"], "values": [[1, 2, 3]], "offsets": [[0, 2, 3]]})
    assert advice_of(error_of("unpack in.parquet", UsageError)) == ["seqtool pack", "--by NAME"]
    invoke("pack in.parquet -o packed.parquet")
    assert column("unpack packed.parquet --by n", "n") == [0, 0, 1]


def test_padded_columns_that_were_grouped_are_packed_first():
    save({"logits": [[ZEROS] * 2], "labels": [[1, 2]], "labels_len": [1]})
    invoke("unpack in.parquet -c logits --per-row 2 -o several.parquet")
    assert advice_of(error_of("ctc-loss several.parquet --labels labels")) == ["seqtool pack"]
    invoke("pack several.parquet -o packed.parquet")
    assert column("ctc-loss packed.parquet", "loss") == [LOSS]


def test_a_frame_a_row():
    save({"id": ["a", "a"], "logits": [ZEROS] * 2, "labels": [[1]] * 2})
    assert "pack --by, naming the id and the transcript" in refused("ctc-loss in.parquet")
    invoke("pack in.parquet --by id,labels -o packed.parquet")
    assert column("ctc-loss packed.parquet", "loss") == [LOSS]


@pytest.mark.parametrize(
    ("columns", "options", "advice", "followed"),
    [
        ({"logits": [ZEROS * 2]}, "", "--width", "--width 3"),
        ({"labels": [[1, -100]]}, "", "--label-pad -100", "--label-pad -100"),
        ({"labels": [[1, 0]]}, "", "--label-pad 0", "--label-pad 0"),
        ({"labels": [[0]]}, "", "--blank", "--blank 2"),
        ({"logits": [[ZEROS, ZEROS, [-np.inf] * 3]], "n": [2]}, "", "--lengths", "--lengths n"),
        ({"logits": [[[1 / 3] * 3] * 2]}, "", "--from probs", "--from probs"),
        (
            {"logits": [[[-1.0, -1.0, -1.0 - 1e-9]] * 2]},
            "--from probs",
            "--from logits",
            "--from logits",
        ),
        ({"logits": [[[1 / 3] * 3] * 2 + [ZEROS]]}, "", "--from probs", "--from probs"),
        (
            {"logits": [[[1 / 3] * 3] * 2 + [[1.0] * 3]], "n": [2]},
            "--from probs",
            "--lengths",
            "--from probs --lengths n",
        ),
        ({"loss": [0]}, "", "--drop", "--drop loss"),
    ],
)
def test_options_for_the_loss(columns, options, advice, followed):
    save({"logits": [[ZEROS] * 2], "labels": [[1]]} | columns)
    kind = UsageError if "loss" in columns else DataError
    assert advice in advice_of(error_of(f"ctc-loss in.parquet {options}", kind))
    assert column(f"ctc-loss in.parquet {followed}", "loss") == [LOSS]


def test_weights_are_not_taken_for_logits():
    save({"logits": [[[0.9, 0.9, 0.1]]], "labels": [[1]]})
    assert "divide" in error_of("ctc-loss in.parquet --from probs").remedy


def test_a_blank_that_the_vocabulary_does_not_list():
    Path("letters.txt").write_text("a\nb")
    save({"logits": [(9 * np.eye(3)[[1, 0, 2]]).tolist()]})
    command = "ctc-decode in.parquet --vocab letters.txt"
    error = error_of(command, UsageError)
    assert advice_of(error) == ["--blank 0", "--blank -1"]
    assert re.search("blank=0.*before.*blank=-1.*after", error.remedy)
    assert column(f"{command} --blank 0", "hypothesis") == ["ab"]
    assert column(f"{command} --blank -1", "hypothesis") == ["ba"]
    Path("letters.txt").write_text("<blank>\na\nb")
    assert column(command, "hypothesis") == ["ab"]


def test_ctm_of_several_recordings_a_row():
    Path("vocab.txt").write_text("_\n|\nA")
    frames = (9 * np.eye(3)[[2, 0, 2]]).tolist()
    save({"id": [["x", "y"]], "logits": [frames], "offsets": [[0, 1, 3]], "text": [["a", "a"]]})
    align = "ctc-align --text text --vocab vocab.txt --frame-ms 1000"
    assert "seqtool pack first" in refused(f"{align} in.parquet --format ctm", 2)
    invoke("pack in.parquet -o packed.parquet")
    lines = text(f"{align} packed.parquet", "ctm").splitlines()
    assert [line.split()[:3] for line in lines] == [["x", "1", "0.000"], ["y", "1", "1.000"]]


def test_integers_that_only_look_quantized():
    save({"x": [[1, 2]], "x_scale": [3.0]})
    assert "seqtool cat --drop" in refused("enumerate --win 1 in.parquet")
    invoke("cat in.parquet --drop x_scale -o plain.parquet")
    assert column("enumerate --win 1 plain.parquet", "windows") == [[[1], [2]]]


def test_negative_values_for_u8():
    save({"x": [[1.0, -1.0]]})
    assert "--type s8" in refused("quantize in.parquet --type u8")
    assert column("quantize in.parquet --type s8", "x") == [[127, -127]]


def test_bad_rows_in_place():
    save({"x": [[0.0], [None]]})
    command = "activate softmax in.parquet --in-place --on-error null"
    assert advice_of(error_of(command, UsageError)) == ["--as"]
    invoke(f"{command} --as y")
    assert result("cat in.parquet --drop error").to_pydict() == {
        "x": [[0], [None]],
        "y": [[1], None],
    }
    assert os.listdir() == ["in.parquet"]
