"""CSV and TSV, as seqtool and others write them."""

import csv
import gzip
import os
import re
import threading
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from seqtool.formats.options import ReadOptions
from seqtool.sources.discovery import find_sources
from seqtool.sources.opening import open_table
from seqtool.storage import locate
from tests.helpers.running import advice_of, column, error_of, invoke, refused, result, save, text
from tests.helpers.text_files import piped, read, written

CLEAN = "id,text,seconds\n007,hello there,1.5\n008,ça va,20.25\n"
ROWS = {"id": ["007", "008"], "text": ["hello there", "ça va"], "seconds": [1.5, 20.25]}


@pytest.fixture(params=[1 << 20, 5], ids=["whole", "in-blocks"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr("seqtool.formats.text.stream.BLOCK_BYTES", request.param)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
        "Recordings of May\n\n" + CLEAN,
        "Recordings,,\n,,\n" + CLEAN,
        "Recordings, May 2020\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",,\n"),
        pd.DataFrame(ROWS).to_csv(),
        pd.DataFrame(ROWS).to_csv(index=False, quoting=csv.QUOTE_ALL),
        pd.DataFrame(ROWS).to_csv(index=False, sep="\t", quoting=csv.QUOTE_NONNUMERIC),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=range(18),
)
def test_as_people_save_it(content, any_blocks):
    assert read(content) == read(content, "unnamed") == ROWS
    if content == CLEAN.rstrip():  # Its writer may have been killed.
        assert "may be cut short" in refused(f"cat {piped(content)}")
    else:
        assert result(f"cat {piped(content)}").to_pydict() == ROWS


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1|-20|", [1, -20, None]),
        ("1|2|2.5", [1.0, 2.0, 2.5]),
        ("1.50|2.25|3.00", [1.5, 2.25, 3.0]),
        ("1e-07|-inf|3.000000000000000000e+00", [1e-7, float("-inf"), 3.0]),
        ("True|false|", [True, False, None]),
        ("[]|[1]||[0.5, null]", [[], [1.0], None, [0.5, None]]),
        ('{"a": 1}|{"b": "2020-01-02"}', [{"a": 1, "b": None}, {"a": None, "b": "2020-01-02"}]),
        ("|", [None, None]),
        *[
            (cells, cells.split("|"))
            for cells in [
                "1|2|007",
                "1.1|1.9|1.10",
                "1|12345678901234567890",
                "1|9999999999999999999",
                "0.5|9007199254740993",
                "0.5|12345678901234567.89",
                "0.5|1e400",
                "1|+49",
                "1|12e3",
                "1|NA",
                "null|None|nan",
                "inf|nan",
                "2020-01-02|2020-01-03",
                "[1]|[noise]",
                '[1]|["a"]',
                '[1]|[1],"b":[2]',
            ]
        ],
    ],
    ids=str,
)
@pytest.mark.parametrize("delimiter", ",\t")
def test_a_type_changes_no_value(cells, values, delimiter, any_blocks):
    with open("in.csv", "w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("n", "x"), *enumerate(cells.split("|"))])
    assert repr(column("cat in.csv", "x")) == repr(values)


def test_ids_and_transcripts_keep_their_spelling():
    assert read("id,key,speaker_id,text,sentence\n1,1.5,2.0,12,[1]\n") == {
        "id": [1],
        "key": ["1.5"],
        "speaker_id": ["2.0"],
        "text": ["12"],
        "sentence": ["[1]"],
    }


def test_a_point_that_may_mark_thousands_stays_text():
    assert read("n;x\n1;1.234\n2;987\n")["x"] == ["1.234", "987"]


def test_columns_that_a_command_reads_as_text():
    [source] = find_sources([locate(written('n,ref,blank\n1,12,\n2,,\n3,"",\n'))])
    table = open_table(source, ReadOptions(text_columns=["ref", "blank"]))
    batches = [batch for piece in table.loaders(["ref", "blank"], 1) for batch in piece()]
    assert pa.Table.from_batches(batches).to_pydict() == {
        "ref": ["12", None, ""],
        "blank": [None] * 3,
    }


def test_rows_of_one_column_are_no_title():
    rows = ["Good day", "Well, then", "Yes, please"]
    assert read("\n".join(["What was said", *rows]), "in.tsv") == {"What was said": rows}


def test_an_index_that_is_data_is_kept(any_blocks):
    assert read(",x\n0,a\n2,b\n") == {"index": [0, 2], "x": ["a", "b"]}


def tsv(sentences, name="sentence"):
    return f"n\t{name}\tvotes\n" + "".join(f"{n}\t{each}\t2\n" for n, each in enumerate(sentences))


@pytest.mark.parametrize(
    "sentences",
    [
        ['"It never closes', "plain", "plain"],
        ['"Wholly in quotes."', "plain"],
        ['"Well, it is."', "plain"],
        ['"Yes," she said.', '"""Doubled"" ones"', 'six" long'],
        [r"C:\new\table.wav"],
        [r"clips\take.wav"],
        [r"\\nas\tts"],
        [r"$\theta \times 2$"],
        [r"a\tb", r"AC\DC"],
        [r"a\tb", "=1+1"],
    ],
    ids=str,
)
def test_quotes_and_backslashes_in_foreign_tsv_are_text(sentences, any_blocks):
    assert read(tsv(sentences), "in.tsv")["sentence"] == sentences


def test_a_quote_that_a_later_row_closes():
    sentences = ['"It opens here', "plain", 'and closes there"']
    assert "--csv-quotes no" in refused(f"cat {written(tsv(sentences), 'in.tsv')}")
    assert column("cat in.tsv --csv-quotes no", "sentence") == sentences
    assert column("cat in.tsv --csv-quotes yes", "n") == [0]


def test_folders_in_foreign_tsv():
    assert read(tsv([r"data\train"], "path"), "in.tsv")["path"] == [r"data\train"]


@pytest.mark.parametrize(
    "texts", [['say "a"', "b"], ["two\nlines", "b"], ["a\tb", "c, d"], ["if a:\n\tb\t", "c"]]
)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_what_pandas_quoted(texts, delimiter, any_blocks):
    pd.DataFrame({"n": [1, 2], "text": texts}).to_csv("in.txt", sep=delimiter, index=False)
    assert column("cat in.txt", "text") == texts


def test_excel_quotes_commas_in_tsv():
    assert read('n\ttext\r\n1\t"a, b"\r\n', "in.tsv")["text"] == ["a, b"]


_AWKWARD = st.text(st.sampled_from('\\tnrx0a9C:. "=+-(,;\t\r\n\0\x1b\u2028\ufeff[]é'), min_size=1)


@settings(max_examples=40)
@given(texts=st.lists(_AWKWARD, min_size=1, max_size=4))
@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_our_own_files_round_trip(name, texts):
    texts = [*texts, "words"]
    lists = [[each] for each in texts]
    table = pa.table({"id": range(len(texts)), "text": texts, "path": texts, "=a,\tb": lists})
    invoke(f"cat {save(table)} -o {name}")
    assert result(f"cat {name}").to_pydict() == table.to_pydict()


@pytest.mark.parametrize("values", [[[1, 2], None, [3]], ["a, b", "c d", None], [1.0, 1e-30]])
@pytest.mark.parametrize("format_", ["csv", "tsv"])
def test_one_column_round_trips_through_a_pipe(values, format_):
    save({"x": values})
    assert column(f"cat {piped(text('cat in.parquet', format_))}", "x") == values


def test_others_read_our_csv_and_find_no_formula():
    texts = ["=1+1", " =A1", "@SUM(A1)", "-abc", 'a "b", c', "two\nlines", r"C:\new"]
    invoke(f"cat {save({'t': texts, 'x': [[1, 2]] * 7, 'n': [-1.5] * 7})} -o out.csv")
    frame = pd.read_csv("out.csv")
    assert list(frame.t) == ["\\=1+1", "\\ =A1", "\\@SUM(A1)", *texts[3:]]
    assert set(zip(frame.x, frame.n, strict=True)) == {("[1,2]", -1.5)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n\n3,4,5\n", "line 4 .*3 cells.*line 1 has 2"),
        ('a,b\n1,"x\ny"\n3\n', "line 4 .*1 cell"),
        ('a,b\n1,x\n2,"open\n3,y\n', "line 3 .*quote that opens"),
        ('a,b\n1,"open\n2,"Yes," she said\n', "line 2 .*quote that opens"),
        (b"a,b\n1,x\n2,caf\xe9\n", "line 3 .*not UTF-8"),
        ("a,,b\n1,2,3\n", "column 2 .*no name"),
        ("a,a\n1,2\n", "two columns.*'a'"),
        ("utt1,hello\nutt2,there\n", "no header"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_csv(content, message, any_blocks):
    error = error_of(f"cat {written(content)}")
    assert error.source == "in.csv"
    assert re.search(message, error.reason)


@pytest.mark.parametrize(
    "content",
    [
        "utt1 HELLO THERE\nutt2 GOOD DAY\n",
        "utt1 Hello, you\nutt2 Well, then\n",
        "Preface\n\nIt was late, and dark; we left.\nNobody came.\n",
        "[noise] hello\n",
    ],
)
def test_plain_text_is_no_table(content):
    assert "--join" in advice_of(error_of(f"cat {written(content, 'text')}"))


@pytest.mark.parametrize("format_", ["csv", "tsv", "json"])
@pytest.mark.parametrize("keep", ["n", ""])
def test_a_failed_run_does_not_pass_for_a_shorter_table(format_, keep, tiny_batches):
    save({"n": [1, 2, 3], "x": [[1, 2], [3, 4], [None]]})
    os.mkfifo("out")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("out").read_bytes()))
    reader.start()
    invoke(f"enumerate --win 1 -c x in.parquet --keep={keep} --format {format_} -o out", 1)
    reader.join()
    assert b"[[1],[2]]" in received[0]
    said = refused(f"cat {piped(received[0])}")
    assert "before this one fail" in said or "cut short" in said


@settings(max_examples=40)
@given(texts=st.lists(st.none() | _AWKWARD.filter(lambda t: not {"=", "\0"} & set(t)), max_size=4))
@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_others_read_our_text_unchanged(name, separator, texts):
    texts = [t for t in texts if not re.search(r"\w\(", t or "")]
    texts += ["- Yes! (laughs)", r"a \neq b", "+49 30", "@ann hi", None]
    invoke(f"cat {save({'text': texts, 'path': texts})} -o {name}")
    expected = [[text or ""] * 2 for text in texts]
    with open(name, newline="") as file:
        assert list(csv.reader(file, delimiter=separator))[1:] == expected
    assert pd.read_csv(name, sep=separator, dtype=str, na_filter=False).values.tolist() == expected
    assert column(f"cat {name}", "text") == texts


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_guards_are_counted_and_taken_off(name):
    texts = ["=1+1", "+SUM(A1)", "-cmd|' /C calc'!A0", "\\=1", "-5", ""]
    assert "4 cells written after a backslash" in invoke(
        f"cat {save({'text': texts, 'n': [1] * 6})} -o {name}"
    )
    assert column(f"cat {name}", "text") == texts


def test_tsv_with_escapes_as_earlier_versions_wrote_it():
    old = 'id\ttext\n1\ta\\tb\\nc\\\\d\n2\t\\- Yes! (laughs)\n\t\n3\t\\"open\\x1b\\u2028\n'
    texts = ["a\tb\nc\\d", "- Yes! (laughs)", None, '"open\x1b\u2028']
    assert column(f"cat {written(old, 'old.tsv')} --csv-escapes", "text") == texts
    assert column("cat old.tsv", "text")[0] == r"a\tb\nc\\d"
    invoke("cat old.tsv --csv-escapes -o new.tsv")
    assert column("cat new.tsv --csv-escapes", "text") == texts


def test_a_backslash_is_scored_as_text():
    written("text\thypothesis\na \\neq b\ta eq b\n", "tex.tsv")
    assert column("wer tex.tsv --normalize none", "wer") == [1 / 3]


def test_a_header_and_rows_are_not_skipped_as_a_title():
    content = "name,city\nann,Oslo\nbob,Rome\ncy,Paris,France\ndi,Bern,Switzerland\n"
    assert re.search("line 4 .*3 cells", error_of(f"cat {written(content)}").reason)


def test_options_settle_what_is_ambiguous():
    written("ann,a\nbob,b\n")
    assert result("cat in.csv --csv-header none").to_pydict() == {
        "column_1": ["ann", "bob"],
        "column_2": ["a", "b"],
    }
    assert "--csv-separator ';'" in advice_of(error_of("cat " + written("a;b,c\n1;2,5\n")))
    assert result("cat in.csv --csv-separator ';'").to_pydict() == {"a": [1], "b,c": [2.5]}
    save({"id": ["LJ1"]})
    written("LJ1|Dr. No|Doctor No\n", "metadata.csv")
    join = "cat in.parquet --join metadata.csv"
    assert advice_of(error_of(join)) == ["--csv-header none", "--on column_1"]
    assert column(f"{join} --csv-header none --on column_1", "column_3") == ["Doctor No"]


@pytest.mark.parametrize("content", ["ann,31\nbob,45\n", "name,\nann,check this\nbob,\n"])
def test_no_row_is_taken_for_the_header(content):
    assert "csv_header=" in error_of(f"cat {written(content)}").remedy


def test_what_duckdb_quoted():
    texts = ["track #1", 'say "hi"']
    duckdb.from_arrow(pa.table({"n": [1, 2], "text": texts})).write_csv("in.tsv", sep="\t")
    assert column("cat in.tsv", "text") == texts
    mixed = written(tsv(['"Hello."', '"say ""hi"""']), "mixed.tsv")
    assert "--csv-quotes yes" in refused(f"cat {mixed}")


@pytest.mark.parametrize(
    "columns",
    [
        {"token": [" the"], "count, total": [5]},
        {"n": [1], "hyp": [""]},
        {"text": ["a|b", "c|d"]},
        {"n": [1, 2], "text": [" ", ""]},
    ],
)
@pytest.mark.parametrize("format_", ["csv", "tsv"])
def test_small_tables_of_our_own(columns, format_):
    content = text(f"cat {save(columns)}", format_)
    assert read(content, f"out.{format_}") == columns
    assert result(f"cat {piped(content)}").to_pydict() == columns


def test_a_comma_that_may_mark_thousands_stays_text():
    assert read("n;x\n1;1,234\n2;5,678\n")["x"] == ["1,234", "5,678"]


def test_skipped_rows_are_counted():
    name = written("id,text\na,x\n,\nb,y\n")
    remark = "1 row skipped as empty (first: in.csv, line 3)"
    assert remark in invoke(f"cat {name} -o out.parquet")
    assert remark in invoke(f"cat {save({'id': ['a']})} --join {name} -o out.parquet")


@pytest.mark.parametrize("name", ["in.csv", "in.tsv"])
def test_in_place_is_refused_with_advice_that_works(name):
    written(content := "x\n1.50\n2.25\n", name)
    assert "give -o" in invoke(f"eval 'y = 2 * x' {name} --in-place", 2)
    assert "--in-place" not in invoke(f"cat {name} --format csv -o {name}", 2)
    assert Path(name).read_text() == content
    invoke(f"eval 'y = 2 * x' {name} -o new.csv")
    os.replace("new.csv", name)
    assert result(f"cat {name}").to_pydict() == {"x": [1.5, 2.25], "y": [3.0, 4.5]}
