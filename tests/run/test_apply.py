"""`seqtool.apply` gives the commands' results and errors, on paths and on tables in memory."""

import dataclasses
import logging
import pickle
import re
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqtool
from seqtool import apply
from seqtool.cli import COMMANDS, cli
from seqtool.commands.flags import flag, with_flags
from seqtool.formats.model_files import vocabulary_files as files
from seqtool.run.jobs import Destination
from seqtool.run.runner import Request, run
from tests.conftest import in_an_empty_folder  # noqa: F401
from tests.helpers.running import invoke, refused, result, save
from tests.support import ROOT, SAMPLES

SPEECH, VOCAB = SAMPLES / "speech.parquet", SAMPLES / "vocab.json"
TOKENS, OFFSETS = SAMPLES / "tokens.parquet", SAMPLES / "tokens_offsets.parquet"
TABLE_COMMANDS = [name for name in COMMANDS if name != "kernels"]
PAIRS = {
    "enumerate --win 3 --no-pad": (seqtool.Enumerate(3, no_pad=True), OFFSETS),
    "activate softmax --as p --keep id": (seqtool.Activate("softmax", as_="p", keep="id"), SPEECH),
    "eval 'y = tokens / 2'": (seqtool.Eval("y = tokens / 2"), TOKENS),
    f"ctc-loss --text text --vocab {VOCAB} --scores": (
        seqtool.CtcLoss(text="text", vocab=VOCAB, scores=True),
        SPEECH,
    ),
    f"ctc-align --text text --vocab {VOCAB} --frame-ms 20 --drop logits": (
        seqtool.CtcAlign(
            text="text", vocab=seqtool.read_vocabulary(VOCAB), frame_ms=20, drop=["logits"]
        ),
        SPEECH,
    ),
    f"ctc-decode --vocab {VOCAB} --ref text": (
        seqtool.CtcDecode(vocab=str(VOCAB), ref="text"),
        SPEECH,
    ),
    "quantize --per channel": (seqtool.Quantize(per="channel"), SPEECH),
    "chunk --size 3 --stride 2": (seqtool.Chunk(3, stride=2), TOKENS),
    f"overlap --win 2 --against {OFFSETS}": (seqtool.Overlap(2, against=OFFSETS), TOKENS),
    "pack": (seqtool.Pack(), OFFSETS),
    "unpack --offsets cuts --keep tokens": (
        seqtool.Unpack(offsets="cuts", keep=["tokens"]),
        TOKENS,
    ),
    "cat --head 2 --keep text,id": (seqtool.Cat(head=2, keep="text,id"), SPEECH),
}
READERS = {
    "path": lambda path: path,
    "paths": lambda path: [str(path)],
    "pyarrow": pq.read_table,
    "stream": lambda path: pq.read_table(path).to_reader(2),
    "polars": lambda path: pytest.importorskip("polars").read_parquet(path),
    "pandas": lambda path: pytest.importorskip("pandas").read_parquet(path),
    "duckdb": lambda path: pytest.importorskip("duckdb").read_parquet(str(path)),
}


@pytest.mark.parametrize("command", PAIRS, ids=lambda command: command.split()[0])
def test_a_transform_equals_its_command(command):
    transform, path = PAIRS[command]
    expected = result(f"{command} {path}")
    assert apply(pickle.loads(pickle.dumps(transform)), path).equals(expected)
    for name, read in READERS.items():
        assert apply(transform, read(path), threads=2).to_pydict() == expected.to_pydict(), name


def test_transforms_chain_by_their_metadata():
    table = pa.table({"x": [[0.5, -1.0, 9.0]], "n": [2]})
    quantized = apply(seqtool.Quantize(lengths="n"), table)
    assert apply(seqtool.Pack(), quantized).to_pydict() == {"x": [[64 / 127, -1]]}
    assert apply(seqtool.Dequantize(), quantized)["x"].to_pylist() == [[64 / 127, -1, 0]]


def test_pad_and_unpad():
    table = pa.table({"id": ["a", "b"], "x": [[[1, 2], [3, 4]], [[5, 6]]]})
    assert apply(seqtool.Pad(pad=-1, keep=["id"]), table).to_pydict() == {
        "id": ["a", "b"],
        "values": [[[1, 2], [3, 4]], [[5, 6], [-1, -1]]],
        "lengths": [2, 1],
    }
    assert apply(seqtool.Pad(), pa.table({"x": [[], []]}))["lengths"].to_pylist() == [0, 0]
    assert apply(seqtool.Pad(), table[:0]).num_rows == 0
    np.savez("in.npz", values=[[1, 2], [3, 4]], lengths=[2, 1])
    unpadded = apply(seqtool.Unpad(layout="tnc", as_="x"), Path("in.npz"))
    assert unpadded.to_pydict() == {"x": [[1, 3], [2]]}


def test_inspect_gives_a_row_a_column():
    report = apply(seqtool.Inspect(), pa.table({"id": ["a", None], "x": [[1, 2, 3], [4]]}))
    assert report.select(["name", "nulls", "steps"]).to_pylist() == [
        {"name": "id", "nulls": 1, "steps": None},
        {"name": "x", "nulls": 0, "steps": 4},
    ]


def test_a_pandas_index_is_kept():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"tokens": [[1, 2], [3]]}, pd.RangeIndex(7, 9, name="id"))
    assert apply(seqtool.Unpack(), frame)["id"].to_pylist() == [7, 7, 8]
    assert list(apply(seqtool.Enumerate(2), frame).to_pandas().index) == [7, 8]


def test_python_objects_in_polars_are_refused():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"tokens": [[1]], "path": pl.Series([Path("a")], dtype=pl.Object)})
    with pytest.raises(seqtool.DataError, match=r"'path' holds Python objects.*drop"):
        apply(seqtool.Cat(), frame)
    assert apply(seqtool.Cat(), frame.drop("path")).to_pylist() == [{"tokens": [1]}]


def test_arrays_in_the_cells_of_pandas():
    pd = pytest.importorskip("pandas")
    frames = np.eye(3, dtype=np.float32)
    frame = pd.DataFrame({"logits": [frames[[1, 0, 2]], None, frames[:0]], "id": list("abc")})
    decoded = apply(seqtool.CtcDecode(from_="logits"), frame)
    assert decoded["decoded"].to_pylist() == [[1, 2], None, []]
    assert frame["logits"][0].shape == (3, 3)
    tokens = pd.DataFrame({"tokens": [np.array([1, 2]), np.array([])]})
    assert apply(seqtool.Enumerate(1), tokens)["windows"].to_pylist() == [[[1], [2]], []]
    for cell in (np.array([np.nan]), [np.nan]):
        [[value]] = apply(seqtool.Cat(), pd.DataFrame({"x": [cell]}))["x"].to_pylist()
        assert np.isnan(value)
    with pytest.raises(seqtool.DataError, match=r"'x'.*masked"):
        apply(seqtool.Cat(), pd.DataFrame({"x": [np.ma.array([1.0, 5], mask=[0, 1])]}))
    for unfit in (pd.DataFrame({"mixed": [1, "a"]}), tokens["tokens"]):
        with pytest.raises(seqtool.DataError, match="as Arrow"):
            apply(seqtool.Cat(), unfit)


def test_an_error_has_fields_and_names_arguments_where_the_command_names_flags():
    table = pa.table({"logits": [[[0.0, 0.0]]] * 2, "labels": [[1], [1, -100]]})
    with pytest.raises(seqtool.DataError) as caught:
        apply(seqtool.CtcLoss(), save(table))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.source, error.column, error.row) == ("in.parquet", "labels", 1)
    assert error.remedy == "if it is padding, give `label_pad=-100`"
    assert refused("ctc-loss in.parquet") == (
        f"seqtool: in.parquet, column 'labels', row 1: {error.reason}; "
        "if it is padding, give --label-pad -100\n"
    )
    assert apply(seqtool.CtcLoss(label_pad=-100), table)["loss"].null_count == 0
    nulled = apply(seqtool.CtcLoss(on_error="null"), table)
    assert nulled.to_pydict() == result("ctc-loss in.parquet --on-error null").to_pydict()


def test_every_option_that_a_remedy_names_exists():
    fields = {"scores", "skip_unknown", "empty"}  # Of the functions on arrays.
    for name in TABLE_COMMANDS:
        fields |= {field.name for field in dataclasses.fields(transform_of(name))}
    for path in (ROOT / "seqtool").rglob("*.py"):
        assert set(re.findall(r"[`(]([a-z_]+)=[^`\s]*`", path.read_text())) <= fields, path
    assert with_flags("`from_='probs'`, `runs=True`, `CtcAlign()` or `Pack(by=COL)`") == (
        "--from probs, --runs, seqtool ctc-align or seqtool pack --by COL"
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: seqtool.Enumerate(2, on_error="skip"), "on_error .*stop, null"),
        (lambda: seqtool.Enumerate(0), "least 1 step"),
        (lambda: seqtool.Enumerate("2"), "win .*whole number"),
        (lambda: seqtool.Enumerate(2, pad=1, no_pad=True), "`pad=` or `no_pad=`"),
        (lambda: seqtool.Enumerate(2, column="tokns"), "`column=`.*mean 'tokens'"),
        (lambda: seqtool.Activate("mish"), "unknown function"),
        (lambda: seqtool.Activate("relu", width=0), "width must be"),
        (lambda: seqtool.CtcLoss(text="text", labels="tokens"), "`text=` or"),
        (lambda: seqtool.CtcLoss(from_="odds"), "from_ .*one of"),
        (lambda: seqtool.Quantize(per="row"), "per .*one of"),
        (lambda: seqtool.CtcLoss(scores="probs"), "scores .*True or False"),
        (lambda: seqtool.Enumerate(2, column=["tokens"]), "column .*a str"),
        (lambda: seqtool.CtcDecode(vocab={"a": 0}), "seqtool.Vocabulary"),
        (lambda: seqtool.Cat(head=-1), "head must be"),
        (lambda: seqtool.Cat(keep=[]), "no column"),
        (lambda: seqtool.Pad(layout="tnc"), "leave out `layout=`"),
        (lambda: seqtool.Unpad(), r"`Pack\(\)`"),
        (lambda: seqtool.Cat, "is no transform"),
    ],
)
def test_wrong_calls(make, message):
    with pytest.raises(seqtool.UsageError, match=message) as caught:
        apply(make(), pa.table({"tokens": [[1]]}))
    assert "--" not in str(caught.value)


def test_what_is_no_table():
    with pytest.raises(seqtool.UsageError, match=r"dict.*no table"):
        apply(seqtool.Cat(), {"tokens": [[1]]})
    rows = pytest.importorskip("datasets").Dataset.from_dict({"n": [1, 2]}).select([1])
    with pytest.raises(seqtool.UsageError, match=r'with_format\("arrow"\)\[:\]'):
        apply(seqtool.Cat(), rows)
    assert apply(seqtool.Cat(), rows.with_format("arrow")[:]).to_pydict() == {"n": [2]}


def test_the_summary_is_logged(caplog):
    with caplog.at_level(logging.INFO, "seqtool"):
        apply(seqtool.CtcDecode(vocab=VOCAB, ref="text"), SPEECH)
    said = invoke(f"ctc-decode {SPEECH} --vocab {VOCAB} --ref text -o out.parquet")
    assert [message in said for message in caplog.messages] == [True] * 3


def transform_of(command):
    return getattr(seqtool, command.title().replace("-", ""))


@pytest.mark.parametrize("name", TABLE_COMMANDS)
def test_help_shows_the_transforms_fields_and_the_runs_options_alone(name):
    fields = {field.name for field in dataclasses.fields(transform_of(name))}
    of_the_run = {"output", "format", "compact", "in_place", "threads", "resume", "ray", "quiet"}
    options = [p for p in cli.get_command(None, name).params if isinstance(p, click.Option)]
    shown = {option.name: option for option in options if not option.hidden}
    assert shown.keys() - of_the_run - {"as_json"} <= fields
    positional = {"function", "expression"} | ({"keep", "drop"} if name == "inspect" else set())
    accepted = {option.name: option for option in options}
    assert all(flag(field) in accepted[field].opts for field in fields - positional)
    assert fields - positional - shown.keys() <= {"shape", "width", "values", "device"}


def test_a_vocabulary_is_parsed_once_for_all_shards(monkeypatch):
    parsed, parse = [], files.token_list_of_json
    monkeypatch.setattr(
        files, "token_list_of_json", lambda *given: parsed.append(1) or parse(*given)
    )
    Path("vocab.json").write_text(VOCAB.read_text() + "  ")
    Path("in").mkdir()
    for name in "abc":
        save(pq.read_table(SPEECH)[:1], f"in/{name}.parquet")
    invoke("ctc-decode in --vocab vocab.json -o out/ --threads 3")
    assert len(parsed) == 1


def test_a_result_of_the_whole_input_is_not_sharded():
    inputs = save({"x": [[1]]}, "a.parquet"), save({"x": [[2]]}, "b.parquet")
    with pytest.raises(seqtool.UsageError, match="whole input"):
        run(seqtool.Inspect(), Request(inputs, Destination("out/", None)), "inspect", str)


def test_a_repr_shows_what_was_given_without_rows_or_passwords():
    vocabulary = seqtool.Vocabulary(["<pad>", "|", "A"])
    transform = seqtool.CtcLoss(vocab=vocabulary, scores=True, join=pa.table({"id": ["x"] * 99}))
    assert repr(transform) == (
        "CtcLoss(scores=True, join=<Table>, "
        "vocab=<Vocabulary: 3 tokens (characters), blank=0, delimiter='|'>)"
    )
    overlap = seqtool.Overlap(2, against=["s3://key:hush@bucket/a"])
    assert repr(overlap) == "Overlap(win=2, against=['s3://bucket/a'])"
    assert repr(seqtool.Cat()) == "Cat()"


def test_a_plan_is_reused_only_for_the_same_options_and_schema():
    table = pa.table({"tokens": [[1, 2, 3]], "cuts": [[0, 1, 3]]})
    noted = table.cast(
        table.schema.set(0, table.field(0).with_metadata({"seqtool.offsets": "cuts"}))
    )
    plain, cut = [[1, 2], [2, 3], [3, 0]], [[1, 0], [2, 3], [3, 0]]
    for options, given, expected in 2 * [
        ({"offsets": "none"}, table, plain),
        ({"offsets": "cuts"}, table, cut),
        ({"offsets": "none", "pad": 7}, table, [*plain[:2], [3, 7]]),
        ({}, table.select(["tokens"]), plain),
        ({}, noted, cut),
    ]:
        assert apply(seqtool.Enumerate(2, **options), given)["windows"].to_pylist() == [expected]
    with pytest.raises(seqtool.UsageError):
        apply(seqtool.Enumerate(2.0), table.select(["tokens"]))
