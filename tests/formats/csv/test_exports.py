"""Text tables as other programs export them: in parts, with titles, with printed arrays."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers.running import column, error_of, invoke, refused, result
from tests.helpers.text_files import piped, read, written


@pytest.mark.parametrize(
    ("header", "parts"),
    [
        ("id,text\n", ["099,a\n", "100,b\n"]),
        ("id,x\n", ["a,1\n", "b,1.5\n", "c,\n", ""]),
        ("id,x\n", ["a,1.50\n", "b,NA\n"]),
        ("id;x\n", ["a;1.234\n", "b;1.5\n"]),
        ("id\tx\n", ["a\t[1]\n", "b\t[0.5]\n"]),
        (",text\n", ["0,a\n1,b\n", "2,c\n3,d\n"]),
        (",text\n", ["0,a\n1,b\n", "7,c\n"]),
        ("", ['{"x":1,"m":{"a":1}}\n', '{"x":1.5,"m":{"b":2},"late":"y"}\n']),
    ],
)
@pytest.mark.parametrize("first_is_piped", [False, True])
def test_parts_give_what_their_concatenation_does(header, parts, first_is_piped):
    suffix = "csv" if header else "jsonl"
    names = [written(header + part, f"{n}.{suffix}") for n, part in enumerate(parts)]
    if first_is_piped:
        names[0] = piped(header + parts[0])
    whole = written(header + "".join(parts), f"all.{suffix}")
    assert result(f"cat {' '.join(names)}").equals(result(f"cat {whole}"))


def test_parts_in_another_order_of_columns_or_of_no_one_type():
    written("id,x\n099,1\n", "a.csv")
    written("x,id\n0.5,100\n", "b.csv")
    assert result("cat a.csv b.csv").to_pydict() == {"id": ["099", "100"], "x": [1, 0.5]}
    written('{"x":1}', "a.jsonl")
    written('{"x":"one"}', "b.jsonl")
    error = error_of("cat a.jsonl b.jsonl")
    assert error.source == "b.jsonl"
    assert re.search("files before.*'x'.*one type", error.reason)


@pytest.mark.parametrize("part", ["id,n\na,1\n", "\ufeffid\tn\r\na\t1\r\n", "tokens\n[1]\n"])
def test_a_repeated_header(part):
    assert "line 3 repeats" in error_of(f"cat {written(part * 2)}").reason


def test_what_only_looks_like_a_repeated_header():
    assert read('id,text\na,"x\nid,text\ny"\n')["text"] == ["x\nid,text\ny"]
    assert read("word\na\nword\n") == {"word": ["a", "word"]}


@pytest.mark.parametrize(
    "title",
    [
        "Corpus;;\nExported;2024-01-01;\n;;\n",
        "Corpus;;\nExported;2024-01-01;\n",
        "Corpus;;\nAuthor;Ann;Draft\n",
        "Corpus\nAuthor;Ann\n\n",
        "My corpus,,\nExported,2024-01-01,\nRows,1,\n",
    ],
)
def test_a_title_with_a_second_cell(title):
    table = "id;text;n\n007;a;1\n".replace(";", "," if "," in title else ";")
    assert read(title + table) == {"id": ["007"], "text": ["a"], "n": [1]}


def test_bars_take_quotes_as_tabs_do():
    assert read('id|text\na|"Hi," he said\nb|"So"\n')["text"] == ['"Hi," he said', '"So"']
    texts = ["a|b", 'say "hi"', "one\ntwo"]
    pd.DataFrame({"id": list("abc"), "text": texts}).to_csv("in.csv", sep="|", index=False)
    assert column("cat in.csv", "text") == texts


@pytest.mark.parametrize(
    "arrays",
    [
        [np.arange(-100, 4000, 100), np.array([], int), np.array([1])],
        [np.array([1.0, -0.25, -np.inf]), np.array([1e-9, 1e9]), np.array([2.0])],
        [np.arange(6.0).reshape(3, 2), np.full((1, 2), 0.5)],
    ],
)
def test_arrays_as_numpy_prints_them(arrays):
    pd.DataFrame({"x": arrays, "label": 0}).to_csv("in.csv", index=False)
    assert column("cat in.csv", "x") == [array.tolist() for array in arrays]


def test_printed_arrays_that_cannot_be_read():
    pd.DataFrame({"x": [np.arange(2), np.arange(2000)], "label": 0}).to_csv("in.csv", index=False)
    assert re.search("'x'.*NumPy printed", error_of("enumerate --win 1 in.csv").reason)
    assert column("cat in.csv --drop x", "label") == [0, 0]
    written("tokens,label\n[np.int64(1)],0\n")
    assert "'tokens' holds text" in error_of("enumerate --win 1 in.csv").reason
    assert read("x\n[...]\n[ ... ]\n") == {"x": ["[...]", "[ ... ]"]}


def test_row_names_from_r():
    assert "row.names=FALSE" in refused("cat " + written('"id"\t"text"\n"1"\t"a"\t"hi"\n'))


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_a_frame_in_one_json_object(orient):
    frame = pd.DataFrame({"id": ["a", "b"], "text": ["x", "y"]})
    frame.to_json("in.json", orient=orient, index=None)
    message = refused("cat in.json")
    assert "to_json(orient='records')" in message
    frame.to_json("in.json", orient="records")
    assert column("cat in.json", "text") == ["x", "y"]


def test_empty_objects_for_parquet():
    Path("in.jsonl").write_text('{"id":"a","m":{}}\n')
    assert re.search("empty objects.*'m'", error_of("cat in.jsonl -o out.parquet").reason)
    invoke("cat in.jsonl --drop m -o out.parquet")
    assert column("cat out.parquet", "id") == ["a"]


def test_a_title_is_not_taken_for_the_only_column():
    assert read("Corpus;\nFile name;text\na;b\n") == {"File name": ["a"], "text": ["b"]}
    assert "may be a title" in refused("cat " + written("corpus\nname;words\na;b\n"))
    assert result("cat in.csv --csv-header 2").to_pydict() == {"name": ["a"], "words": ["b"]}
