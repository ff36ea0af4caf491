"""Memory follows neither the size of a file nor how well it is compressed."""

import os
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers.running import invoke, save
from tests.support import PEAK_MEMORY, SEQTOOL


def peak_of(command):
    capped = f'ulimit -d 4000000; exec "$@" {command} -o out.parquet --threads 2'
    arguments = [SEQTOOL[0], "-c", PEAK_MEMORY, "sh", "-c", capped, "sh", *SEQTOOL]
    status, peak = map(int, subprocess.check_output(arguments).split())
    assert status == 0
    return peak


def lists(values, length):
    return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, length), values)


def coded(codes, names, **options):
    return pa.DictionaryArray.from_arrays(np.asarray(codes, np.int32), names, **options)


def test_memory_does_not_follow_the_size_of_a_row_group():
    values = np.random.default_rng(0).random(150_000 * 400)
    save({"x": lists(values, 400)}, use_dictionary=False, compression="none")
    assert pq.read_metadata("in.parquet").num_row_groups == 1
    assert peak_of("activate tanh in.parquet") < 400e6 < os.path.getsize("in.parquet")


PROMPT = "a long system prompt " * 1000
EMBEDDING = pa.list_(pa.float32(), 4096)


def long_prompt_among_short_ones():
    return coded(np.maximum(0, np.arange(-29_000, 1000)), [PROMPT, *map(str, range(999))])


@pytest.mark.parametrize(
    ("make", "groups"),
    [
        (lambda: coded([0] * 200_000, ["x" * 3000]), 1),
        (lambda: coded([0] * 500, [PROMPT]), 60),
        (lambda: lists(coded([0] * 500, [PROMPT]), 5), 60),
        (long_prompt_among_short_ones, 1),
    ],
    ids=["one group", "small groups", "in lists", "uneven"],
)
def test_repeated_text(make, groups):
    table = pa.table({"text": make()})
    save(pa.concat_tables([table] * groups), row_group_size=len(table), store_schema=False)
    assert peak_of("cat in.parquet") < 400e6
    assert pq.read_metadata("out.parquet").num_rows == groups * len(table)
    assert os.path.getsize("out.parquet") < 100_000


@pytest.mark.parametrize(
    "nested",
    [lambda x: x, lambda x: pa.StructArray.from_arrays([x], ["e"]), lambda x: lists(x, 10)],
    ids=["column", "in a record", "in a list"],
)
def test_null_embeddings(nested):
    table = pa.table({"embedding": nested(pa.nulls(1000, EMBEDDING))})
    save(pa.concat_tables([table] * 25), row_group_size=len(table))
    assert peak_of("cat in.parquet") < 400e6
    assert pq.read_metadata("out.parquet").num_rows == 25 * len(table)


def test_long_rows_after_many_short_ones():
    offsets = np.append(np.arange(200_000), 200_000 + np.arange(1001) * 30_000)
    column = pa.ListArray.from_arrays(offsets, np.ones(offsets[-1], np.int64))
    save({"tokens": column}, data_page_version="1.0")
    assert peak_of("cat in.parquet") < 400e6


def test_many_categories():
    names = pa.array([f"speaker-{i:016x}" for i in range(300_000)])
    speakers = coded(np.arange(600_000) // 2, names)
    save({"tokens": lists(np.ones(600_000 * 20, np.int32), 20), "speaker": speakers})
    assert peak_of("enumerate --win 2 in.parquet") < 400e6
    assert os.path.getsize("out.parquet") < os.path.getsize("in.parquet")
    read = pq.read_table("out.parquet", columns=["speaker"])["speaker"]
    assert read.type == speakers.type
    assert read.cast(pa.string()).equals(pa.chunked_array([speakers.cast(pa.string())]))


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("nested", [lambda x: x, lambda x: lists(x, 2)], ids=["column", "list"])
def test_row_groups_hold_the_categories_that_they_need(monkeypatch, nested, ordered):
    monkeypatch.setattr("seqtool.arrow.sizing.BATCH_BYTES", 2000)
    monkeypatch.setattr("seqtool.formats.parquet.writer.ParquetWriter.group_bytes", 2000)
    names = [f"speaker {i}" for i in reversed(range(9000))]
    codes = pa.array([i * 7 % 8000 if i % 5 else None for i in range(8000)], pa.int32())
    column = nested(pa.DictionaryArray.from_arrays(codes, names, ordered=ordered))
    invoke(f"cat {save({'speaker': column})} -o out.parquet")
    file = pq.ParquetFile("out.parquet")
    groups = [file.read_row_group(i)["speaker"].chunk(0) for i in range(file.num_row_groups)]
    assert [row for group in groups for row in group.to_pylist()] == column.to_pylist()
    first, *later = (getattr(group, "values", group).dictionary.to_pylist() for group in groups)
    assert (first, len(later) > 2) == (names, True)
    assert all(each == names if ordered else len(each) < 3000 for each in later)


def test_a_wide_table_is_not_cut_into_many_row_groups():
    features = {f"f{i}": np.arange(5000) % 7 * 1.0 for i in range(600)}
    save({"tokens": [[1, 2, 3]] * 5000, **features})
    invoke("enumerate --win 3 in.parquet -o out.parquet")
    assert os.path.getsize("out.parquet") < 2 * os.path.getsize("in.parquet")
    assert pq.read_table("out.parquet").drop_columns("windows").equals(pq.read_table("in.parquet"))


def test_thousands_of_columns_with_a_page_each():
    values = np.random.default_rng(0).random((2000, 6000))
    save({f"c{i}": column for i, column in enumerate(values)})
    assert peak_of("cat in.parquet") < 500e6
    assert np.array_equal(pq.read_table("out.parquet").columns, values)


def test_one_large_row_takes_little_more_than_its_values_and_result():
    save({"values": lists(np.random.default_rng(0).integers(0, 50_000, 50_000), 50_000)})
    assert peak_of("enumerate --win 1024 in.parquet") < 1.6 * 8 * 50_000 * 1025


def test_values_in_a_flat_file_are_not_all_held():
    with open("values.npy", "wb") as file:
        header = {"descr": "<i4", "fortran_order": False, "shape": (120_000_000,)}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + 480_000_000)
    starts = np.random.default_rng(0).permutation(12_000) * 10_000
    save({"start": starts, "end": starts + 10_000})
    assert peak_of("eval 'n = max(values)' in.parquet --values values.npy --keep start") < 300e6


@pytest.mark.parametrize("format_", ["jsonl", "csv"])
def test_a_long_row_of_text_takes_a_few_times_its_size(format_):
    values = np.random.default_rng(0).normal(size=60_000 * 32)
    save({"logits": lists(lists(values, 32), 60_000)})
    invoke(f"cat in.parquet -o row.{format_}")
    assert peak_of(f"cat row.{format_}") < 120e6 + 5 * os.path.getsize(f"row.{format_}")
    assert np.array_equal(pq.read_table("out.parquet")["logits"][0].values.values, values)
