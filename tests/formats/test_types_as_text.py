"""Every Arrow type, nested in every way, as a table, as TSV and as JSON Lines."""

import base64
import csv
import datetime
import decimal
import json
import random
import re
import uuid

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

from seqtool.cli import cli
from tests.helpers.running import advice_of, error_of, save, text
from tests.support import process

DAY = 86_400
NANOSECOND = "1970-01-01 00:00:00.000000001"
BYTES = base64.b64encode(b"\xff\0").decode()
# A type, a value, and its JSON.
LEAVES = [
    (pa.null(), None, None),
    (pa.bool_(), True, True),
    (pa.int8(), -7, -7),
    (pa.uint64(), 2**64 - 1, 2**64 - 1),
    (pa.float16(), 0.5, 0.5),
    (pa.float64(), -np.inf, "-inf"),
    *(
        (type_, "é b", "é b")
        for type_ in (pa.string(), pa.large_string(), pa.string_view(), pa.json_())
    ),
    *(
        (t, b"\xff\0", BYTES)
        for t in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(2))
    ),
    *(
        (t(5, 2), decimal.Decimal("1.25"), 1.25)
        for t in (pa.decimal32, pa.decimal128, pa.decimal256)
    ),
    (pa.date32(), 3_000_000, str(np.datetime64(3_000_000, "D"))),
    (pa.date64(), DAY * 1000, "1970-01-02"),
    (pa.time32("s"), 61, "00:01:01"),
    (pa.time64("ns"), 1, "00:00:00.000000001"),
    (pa.duration("ns"), 1, "1ns"),
    (pa.duration("s"), 2**62, f"{2**62}s"),
    (pa.timestamp("ns"), 1, NANOSECOND),
    (pa.timestamp("s"), 3_000_000 * DAY, f"{np.datetime64(3_000_000, 'D')} 00:00:00"),
    (pa.timestamp("ns", "+05:30"), 1, "1970-01-01 05:30:00.000000001+0530"),
    (pa.timestamp("ns", "+05:30"), 2**63 - 1, "2262-04-11 23:47:16.854775807Z"),
    (pa.timestamp("s", "Europe/Paris"), 0, "1970-01-01 01:00:00+0100"),
    (pa.timestamp("s", "Europe/Paris"), datetime.datetime(1850, 1, 1), "1850-01-01 00:00:00Z"),
    (pa.month_day_nano_interval(), (1, 2, 3), "MonthDayNano(months=1, days=2, nanoseconds=3)"),
    (pa.uuid(), uuid.UUID(int=1).bytes, str(uuid.UUID(int=1))),
    (pa.bool8(), 2, True),
    (pa.fixed_shape_tensor(pa.int8(), [2, 1]), [1, 2], [[1], [2]]),
    (pa.struct([]), {}, {}),
]
WRAPPINGS = [
    "list",
    "large",
    "fixed",
    "view",
    "map",
    "struct",
    "sparse",
    "dense",
    "runs",
    "dictionary",
    "extension",
]


def leaf(type_, value, expected):
    storage = pa.array([value, None, value], getattr(type_, "storage_type", type_))
    array = storage if storage.type == type_ else pa.ExtensionArray.from_storage(type_, storage)
    return array, [expected, None, expected]


def wrapped(kind, array, values):
    """Three rows of a type that holds the array's, and their JSON."""
    if kind in ("dictionary", "extension") and isinstance(array, pa.ExtensionArray):
        return array, values  # pyarrow cannot read these back.
    a, b, c = values
    null = pa.array([False, True, False])
    codes, numbers = pa.array([0, 1, 0], pa.int8()), pa.array([7, 8, 9])
    match kind:
        case "list" | "large":
            lists = pa.ListArray if kind == "list" else pa.LargeListArray
            return lists.from_arrays([0, 1, 1, 3], array, mask=null), [[a], None, [b, c]]
        case "fixed":
            return pa.FixedSizeListArray.from_arrays(array, 1, mask=null), [[a], None, [c]]
        case "view":
            return pa.ListViewArray.from_arrays([2, 0, 0], [1, 0, 2], array), [[c], [], [a, b]]
        case "map":
            pairs = [{"key": key, "value": v} for key, v in zip([7, 8, 9], values, strict=True)]
            return pa.MapArray.from_arrays([0, 1, 1, 3], numbers, array), [pairs[:1], [], pairs[1:]]
        case "struct":
            records = pa.StructArray.from_arrays([array], ["binary"], mask=null)
            return records, [{"binary": a}, None, {"binary": c}]
        case "sparse":
            return pa.UnionArray.from_sparse(codes, [array, numbers]), [a, 8, c]
        case "dense":
            places = pa.array([0, 2, 1], pa.int32())
            return pa.UnionArray.from_dense(codes, places, [array, numbers]), [a, 9, b]
        case "runs":
            return pa.RunEndEncodedArray.from_arrays([2, 3], array[1:]), [b, b, c]
        case "dictionary":
            return pa.DictionaryArray.from_arrays(pa.array([2, None, 0]), array), [c, None, a]
    return pa.ExtensionArray.from_storage(pa.opaque(array.type, "a", "b"), array), values


def check(array, values, may_refuse=False):
    save({"x": array}, "in.arrow")
    for format_ in ("jsonl", "tsv", "table"):
        command = ["cat", "in.arrow", "--format", format_, "-o", "out"]
        run = CliRunner().invoke(cli, command, catch_exceptions=False)
        if run.exit_code and may_refuse:
            assert "column 'x' cannot be written as text" in run.stderr
            continue
        assert run.exit_code == 0, (array.type, run.stderr)
        with open("out", encoding="utf-8") as file:
            lines = file.read().splitlines()
        if format_ == "jsonl":
            assert [json.loads(line)["x"] for line in lines] == values, array.type
        elif format_ == "tsv":
            for [cell], value in zip(csv.reader(lines[1:], delimiter="\t"), values, strict=True):
                assert cell == value or json.loads(cell or "null") == value, array.type
        else:
            for cell, value in zip(lines[2:5], values, strict=True):
                assert (cell.strip() == "null") == (value is None), array.type
                assert not isinstance(value, str) or cell.strip() == value, array.type


def test_every_type():
    for each in LEAVES:
        check(*leaf(*each))


def nested(seed):
    rng = random.Random(seed)
    array, values = leaf(*rng.choice(LEAVES))
    kinds = rng.sample(WRAPPINGS, rng.randint(1, 3))
    for kind in kinds:
        array, values = wrapped(kind, array, values)
    return array, values, kinds


@pytest.mark.parametrize("tiny", [False, True])
def test_nested_types(tiny, request):
    if tiny:
        request.getfixturevalue("tiny_batches")
    for seed in range(tiny, 80, 2):
        array, values, kinds = nested(seed)
        # Arrow cannot pick rows out of runs, nor out of views within maps and unions.
        check(array, values, "runs" in kinds[:-1] or (len(kinds) > 1 and "view" in str(array.type)))


def test_without_pandas():
    """The command line hides it, and pyarrow then has no Python value for a nanosecond."""
    columns = {f"{i}": wrapped("map", *leaf(*each)) for i, each in enumerate(LEAVES)}
    columns |= {kind: wrapped(kind, *leaf(pa.timestamp("ns"), 1, NANOSECOND)) for kind in WRAPPINGS}
    save({name: array for name, (array, _) in columns.items()}, "in.arrow")
    lines = process("cat", "in.arrow", "--format", "jsonl").stdout.splitlines()
    rows = list(map(json.loads, lines))
    assert {n: [row[n] for row in rows] for n in columns} == {n: v for n, (_, v) in columns.items()}
    for command in ("cat --format table", "cat --format tsv", "inspect"):
        run = process(*command.split(), "in.arrow")
        assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("format_", ["jsonl", "tsv", "table"])
@pytest.mark.parametrize(
    "type_",
    [pa.timestamp("us"), pa.timestamp("s", "Europe/Paris"), pa.timestamp("ns", "Mars/Gale")],
)
def test_a_time_that_has_no_text_is_refused_and_can_be_dropped(type_, format_):
    save({"n": [41], "when": pa.array([[2**62]], pa.list_(type_))}, "in.arrow")
    error = error_of(f"cat in.arrow --format {format_}")
    assert re.search("'when'.*as text", error.reason)
    assert advice_of(error) == ["--drop"]
    assert "41" in text("cat in.arrow --drop when", format_)


def test_the_table_says_how_to_get_all_rows():
    save({"n": range(30)})
    assert "--format tsv gives them all" in text("cat in.parquet", "table")
    assert text("cat in.parquet", "tsv").split()[1:] == list(map(str, range(30)))
