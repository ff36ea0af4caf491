"""--join with the files in which people keep transcripts."""

import gzip
import os
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqtool
from tests.helpers.running import column, error_of, invoke, place_of, refused, save
from tests.support import SAMPLES, process


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def texts(ids, path, options=""):
    return column(f"cat {save({'id': ids})} --join {path} {options}", "text")


@pytest.mark.parametrize("name", ["text", "all.txt", "19.trans.txt", "text.gz"])
def test_a_line_an_id(name):
    lines = '\ufeff007 say "hi",  you \r\n\r\n7\tone\u2028line\r\n  u3\r\nu4 left over'.encode()
    write({name: gzip.compress(lines) if name.endswith("gz") else lines})
    assert texts(["u3", "7", "007"], name) == ["", "one\u2028line", 'say "hi",  you']
    assert f"1 row of {name} unused (first: 'u4')" in invoke(
        f"cat in.parquet --join {name} -o o.pq"
    )


def test_a_repeated_id_is_named_by_its_lines(tiny_batches):
    write({"text": "a x\n\nb y\na z\n"})
    save({"id": ["b"]})
    assert re.search(
        "'a'.*two rows.*text, line 1 .*text, line 4", error_of("cat in.parquet --join text").reason
    )


@pytest.mark.parametrize("start", ["id,text", '{"a": 1}', "a|b", "book"])
def test_a_file_named_as_the_id_is_taken_whole(start):
    write({"book.txt": f"\ufeff\r\n{start}\r\nThe one.\r\n\r\nThe other.\r\n"})
    assert texts(["book"], "book.txt") == [f"{start}\nThe one.\n\nThe other."]


def test_prose_under_another_name():
    write({"chapter.txt": "The one.\nThe other."})
    save({"id": ["audio/book.wav"]})
    assert "book.txt" in error_of("cat in.parquet --join chapter.txt").remedy
    os.rename("chapter.txt", "book.txt")
    assert texts(["audio/book.wav"], "book.txt") == ["The one.\nThe other."]


def test_a_folder_with_both_kinds_and_other_files():
    write(
        {
            "t/s1/001.txt": "First",
            "t/s2/001.lab": "Second",
            "t/s2/002.wav.TXT": "",
            "t/19/19-198.trans.txt": "19-198-0 A\n19-198-1 B\n",
            "t/dev/text": "u1 C\n",
            "t/rest.txt": "x D\ny E\n",
            "t/train/text": "u8 F\nu8 F\n",
            "t/s2/003.txt": "The end\nThe end",
            "t/README.TXT": "The caf\xe9\nThe corpus".encode("latin-1"),
            "t/dev/utt2spk": "u1 s1\n",
            "t/s1/._001.txt": b"\0\5\x16\7\xff",
        }
    )
    ids = ["s2/001", "s1/001", "s2/002", "19/19-198-1.flac", "u1", "y", "x"]
    assert texts(ids, "t") == ["Second", "First", "", "B", "C", "E", "D"]
    assert "5 rows of t unused" in invoke("cat in.parquet --join t -o t/out.parquet")
    assert "also an input" in invoke("cat in.parquet --join t --format tsv -o t/rest.txt", 2)
    write({"t/s1/001.lab": "Again"})
    assert re.search(
        "two rows.*t/s1/001.lab.*t/s1/001.txt", error_of("cat in.parquet --join t").reason
    )


def test_another_recordings_transcript_is_not_taken():
    write({"t/1.txt": "one", "t/4.txt": "3 blind mice", "t/5.txt": "1 In\n2 And\n3 So"})
    assert texts([1, 3], "t", "--on-error null") == ["one", None]
    os.remove("t/5.txt")
    assert texts([3], "t", "--on-error null") == [None]
    write({"s/a/1.txt": "a1", "s/b/2.txt": "b2", "n/part.txt": "1 one\n2 two"})
    assert texts(["a/2"], "s", "--on-error null") == [None]
    assert texts([2], "n") == ["two"]


@pytest.mark.parametrize(("name", "path"), [("t/a.txt", "t"), ("text", "text"), ("x.txt", "x.txt")])
@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_text_that_is_not_utf8(name, path, encoding):
    write({name: "a café".encode(encoding)})
    save({"id": ["a"]})
    error = error_of(f"cat in.parquet --join {path}")
    assert error.source == name
    assert "not UTF-8" in error.reason


def test_a_manifest_by_any_name():
    lines = '{"audio_filepath": "/d/a.wav", "text": "A"}\n'
    write({"manifest.json": lines, "manifest": lines, "manifest.txt": lines})
    for name in ("manifest.json", "manifest", "manifest.txt"):
        assert texts(["a"], name) == ["A"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("excel.csv", '\ufeffMy title;\r\n\r\nID;text\r\n1.10;"""Hi"\r\n1.1;007\r\n'),
        ("voice.tsv", 'path\ttext\tvotes\n1.10.mp3\t"Hi\t2\n1.1.mp3\t007\t0\n'),
        ("titled.txt", 'My title\n\nid\tvotes\ttext\n1.10\t2\t"Hi\n1.1\t0\t007\n'),
        ("headerless.tsv", '1.10\t"Hi\n1.1\t007\n'),
        ("commands.txt", 'u1\tkey\n1.10\t"Hi\n1.1\t007\n'),
        ("array.json", '[{"key":"1.10","text":"\\"Hi","x":"a|b"},{"key":"1.1","text":"007"}]'),
    ],
)
def test_tables_as_people_save_them(name, content):
    write({name: content})
    assert texts(["1.1", "1.10"], name) == ["007", '"Hi']


@pytest.mark.parametrize(
    ("content", "header"),
    [
        ("u1,A b\nu2,C\n", "id,text"),
        ("one,A b\nu2,C\n", "id,text"),
        ('u1|"A, b|"a\nu2|C|c\n', "id|text|normalized"),
    ],
)
def test_a_table_without_a_header(content, header):
    write({"metadata.csv": content})
    save({"id": ["u2"]})
    message = refused("cat in.parquet --join metadata.csv", 2 if "one" in content else 1)
    assert "has no header" in message
    assert "first line" in message
    write({"metadata.csv": f"{header}\n{content}"})
    assert texts(["u2"], "metadata.csv") == ["C"]


def test_streams_are_read_twice_where_the_rule_needs_it():
    write({"t/a.txt": "A", "t/b.txt": "B"})
    stream = process("cat", save({"id": ["b", "a"]})).stdout
    expected = b"id\ttext\nb\tB\na\tA\n"
    assert process("cat", "--join", "t", "--format", "tsv", input=stream).stdout == expected
    run = process("cat", "in.parquet", "--join", "-", "--format", "tsv", input=b"a A\nb B\n")
    assert run.stdout == expected
    reader = pa.table({"id": ["b", "a"]}).to_reader()
    assert seqtool.apply(seqtool.Cat(join=Path("t")), reader)["text"].to_pylist() == ["B", "A"]


def test_shards_see_each_others_ids():
    write({"t/u1.txt": "u2 is said here", "t/u2.txt": "B", "in/.keep": ""})
    save({"id": ["u1"]}, "in/1.parquet")
    save({"id": ["u2"]}, "in/2.parquet")
    assert "unused" not in invoke("cat in --join t -o out/")
    assert column("cat out", "text") == ["u2 is said here", "B"]


def test_arrays_with_their_transcripts_beside_them():
    speech = pq.read_table(SAMPLES / "speech.parquet")
    for row in speech.to_pylist():
        write({f"corpus/{row['id']}.lab": row["text"]})
        np.save(f"corpus/{row['id']}.npy", np.array(row["logits"], np.float32))
    loss = f"ctc-loss --text text --vocab {SAMPLES}/vocab.json"
    expected = column(f"{loss} {SAMPLES}/speech.parquet", "loss")
    assert column(f"{loss} corpus --join corpus", "loss") == expected
    os.remove("corpus/utt03.lab")
    error = error_of(f"{loss} corpus --join corpus")
    assert place_of(error) == ("corpus/utt03.npy", "id", None)
    assert re.search("'utt03'.*no match", error.reason)


@pytest.mark.parametrize(("name", "path"), [("x.txt",) * 2, ("t/text", "t"), ("t/u1.txt", "t")])
def test_further_fields_are_not_words(name, path):
    write({name: "u1\tann\tHi there\n"})
    save({"id": ["u1"]})
    error = error_of(f"cat in.parquet --join {path}")
    assert error.source == name
    assert re.search("line 1 .*more fields", error.reason)
    write({"a.txt": "id\tspeaker\ttext\nu1\tann\tHi\n", "b.txt": "File\tWho\ttext\nu1\tann\tHi\n"})
    assert texts(["u1"], "a.txt") == texts(["u1"], "b.txt", "--on File") == ["Hi"]


def test_a_file_that_starts_with_its_own_name():
    files = {"u1": "u1 Hi you\n", "u2": "u2", "u3": "u30 Hi", "yes": "yes sir", "7": "7", "8": ""}
    write({f"t/{name}.txt": content for name, content in files.items()})
    assert texts(list(files), "t") == ["Hi you", "u2", "u30 Hi", "yes sir", "7", ""]


@pytest.mark.parametrize("name", ["text", "all.txt"])
def test_byte_order_marks_of_joined_files(name):
    write({name: "\ufeffu1 A\n\ufeff\n\ufeffu2 B\n"})
    assert texts(["u2"], name) == ["B"]


def test_a_list_of_recordings():
    write({"wav.scp": "u1 /d/my a.wav\nu2 touch ran |\n"})
    save({"id": ["u1", "u2"]})
    assert column("cat in.parquet --join wav.scp", "audio") == ["/d/my a.wav", "touch ran |"]
    assert not os.path.exists("ran")


def test_a_transcript_that_starts_with_an_id_is_no_list():
    texts = {"AB12": "AB12", "12": "12 Angry Men", "C3": "B2 is a vitamin", "D4.gt": "x"}
    Path("lines").mkdir()
    for name, text in texts.items():
        Path(f"lines/{name}.txt").write_text(text)
    save({"id": ["AB12.png", "12.png", "B2.png", "D4.png"]})
    joined = column("cat in.parquet --join lines --on-error null", "text")
    assert joined == ["AB12", "12 Angry Men", None, "x"]
