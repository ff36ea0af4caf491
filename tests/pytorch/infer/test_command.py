import os
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqtool
from seqtool.layouts.model_metadata import ModelMetadata, stored_model
from tests.helpers.media import encode
from tests.helpers.running import invoke, refused, result, save
from tests.pytorch.infer import tiny
from tests.pytorch.infer.tiny import TOKENS, assert_close, noise, rows_of, run, wav, whole
from tests.support import process

NOTE = ModelMetadata(tuple(TOKENS), blank=0, delimiter=4, frame_ms=20)


def recordings(name="in.parquet"):
    return save({"id": ["a", "b"], "audio": [wav("a.wav", noise(1)), wav("b.wav", noise(2))]}, name)


def test_the_real_process_writes_only_its_table(model):
    run = process("infer", recordings(), "--model", model, "-q")
    assert (run.returncode, run.stderr) == (0, b"")
    table = pa.ipc.open_stream(run.stdout).read_all()
    assert table.column_names == ["id", "audio", "logits"]
    assert table["logits"].type == pa.list_(pa.list_(pa.float32(), len(TOKENS)))
    assert stored_model(table.schema.field("logits")) == NOTE
    assert_close(rows_of(table["logits"])[1], whole(model, noise(2)))


@pytest.mark.parametrize(
    "commands",
    [
        ["cat"],
        ["activate log-softmax"],
        ["quantize", "dequantize"],
        ["unpack -c logits", "pack --by id --runs"],
        ["unpack --per-row 2", "pack"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("format_", ["parquet", "arrow"])
def test_the_note_lasts(model, commands, format_):
    os.mkdir("0")
    shards = f"{recordings('x.parquet')} {recordings('y.parquet')}"
    invoke(f"infer {shards} --model {model} --format {format_} -o 0/")
    source = f"0/x.{format_} 0/y.{format_}"
    for number, command in enumerate(commands, 1):
        invoke(f"{command} {source} -o {(source := f'{number}.{format_}')}")
    assert stored_model(result(f"cat {source}").schema.field("logits")) == NOTE


def test_a_folder_of_recordings(model):
    os.makedirs("audio/x")
    wav("audio/x/007.wav", noise(1))
    Path("audio/y.mp3").write_text("no audio\n" * 30)
    table = result(f"infer audio --model {model} --on-error null")
    assert table["id"].to_pylist() == ["x/007", "y"]
    assert_close(rows_of(table["logits"][:1])[0], whole(model, noise(1)))
    assert refused(f"infer audio --model {model}").count("y.mp3") == 1


def test_null_rows_repeated_rows_and_the_first_bad_row(model):
    paths = [wav("a.wav", noise(1)), None, "a.wav", "absent.wav", "absent.mp3"]
    first, null, again = run(model, paths[:3], threads=2)["logits"].to_pylist()
    assert null is None and first == again and len(first) == 49
    message = refused(f"infer {save({'audio': paths})} --model {model} --threads 2")
    assert "in.parquet, column 'audio', row 3: 'absent.wav': No such file" in message


def test_paths_start_beside_their_table(model):
    os.makedirs("corpus/clips")
    for seconds, path in enumerate(["corpus/a.wav", "corpus/clips/b.wav", "c.wav", "a.wav"], 1):
        wav(path, noise(seconds))
    save({"file": ["a.wav", "b.wav", "c.wav"], "size": [0.5] * 3}, "corpus/t.parquet")
    command = f"infer corpus/t.parquet --model {model}"
    assert "--audio one of 'file', 'size'" in refused(command, 2)
    table = result(f"{command} --audio file")
    assert list(map(len, rows_of(table["logits"]))) == [49, 99, 149]
    found = ["corpus/a.wav", "corpus/clips/b.wav", "c.wav"]
    assert table["file"].to_pylist() == list(map(os.path.abspath, found))
    assert "is double, not paths" in refused(f"{command} --audio size", 2)


def test_a_hugging_face_dataset_may_hold_the_files_themselves(model):
    content = Path(wav("a.wav", noise(1))).read_bytes()
    records = [{"bytes": content, "path": "gone.wav"}, {"bytes": None, "path": "a.wav"}]
    for logits in rows_of(run(model, records)["logits"]):
        assert_close(logits, whole(model, noise(1)))


def test_resuming_knows_the_model_by_its_content(model):
    shutil.copytree(model, "m")
    command = f"infer {recordings()} -o out/ --resume --model"
    invoke(f"{command} {model}")
    assert "1 shard skipped" in invoke(f"{command} m")
    _, logits = tiny.save("m", tiny.tf.Wav2Vec2Config(**tiny.WAVEFORM))
    assert "skipped" not in invoke(f"{command} m")
    assert_close(rows_of(pq.read_table("out/in.parquet")["logits"])[0], logits(noise(1)))
    # A Ray worker has another current folder.
    assert os.path.isabs(seqtool.Infer(model="m").side_inputs()["model"].name)


def test_a_missing_extra_is_named(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "soxr", None)
    message = refused(f"infer {recordings()} --model {model}")
    assert "needs soxr; install seqtool with its extra `infer`" in message


def test_transcripts_are_joined_and_a_row_without_one_is_bad(model):
    Path("text").write_text("b CAB\n")
    table = result(f"infer {recordings()} --model {model} --join text --on-error null")
    assert table["text"].to_pylist() == [None, "CAB"]
    assert table["logits"].is_valid().to_pylist() == [False, True]


def test_resuming_sees_a_changed_recording_of_a_manifest(model):
    command = f"infer {recordings()} --model {model} -o out/ --resume"
    invoke(command)
    assert "1 shard skipped" in invoke(command)
    wav("b.wav", noise(3))
    invoke(command)
    assert_close(rows_of(result("cat out")["logits"])[1], whole(model, noise(3)))


@pytest.mark.parametrize("name", ["a.mov", "a.wav"])
def test_a_recording_from_a_pipe(model, name):
    content = Path(encode(name, noise(2), "pcm_f32le", 16000, video=name == "a.mov")).read_bytes()
    run = process("infer", "--model", model, "-q", input=content)
    assert (run.returncode, run.stderr) == (0, b"")
    table = pa.ipc.open_stream(run.stdout).read_all()
    assert table["audio"].to_pylist() == [None]
    assert_close(rows_of(table["logits"])[0], whole(model, noise(2)))


def test_a_kaldi_folder(model):
    os.mkdir("data")
    sound = noise(5)
    files = {
        "wav.scp": f"one {wav('a b.wav', sound)}\ntwo touch ran |\n",
        "segments": "u1 one 3.5 -1\r\nu2 one 1 2.5\r\nu3 two 0 1\r\n",
        "text": "\ufeffu2 A  B\nu1 C\nu3\nu9 LOST\n",
        "utt2spk": "u1 007\nu2 007\nu3 008\n",
    }
    for name, content in files.items():
        Path("data", name).write_text(content)
    command = f"infer data --model {model}"
    assert "it is a command" in refused(command)
    assert "1 line of text without audio" in invoke(f"{command} --on-error null -o out.parquet")
    table = pq.read_table("out.parquet")
    assert table.select(["id", "text", "speaker"]).to_pydict() == {
        "id": ["u1", "u2", "u3"],
        "text": ["C", "A  B", ""],
        "speaker": ["007", "007", "008"],
    }
    first, second = rows_of(table["logits"][:2])
    assert_close(first, whole(model, sound[56000:]))
    assert_close(second, whole(model, sound[16000:40000]))
    assert not os.path.exists("ran")

    Path("data/segments").write_text("u1 three 0 1\n")
    assert "'three', which wav.scp lacks" in refused(command)
    os.remove("data/segments")
    assert result(f"{command} --on-error null")["id"].to_pylist() == ["one", "two"]


def test_times_as_a_spreadsheet_has_them(model):
    wav("a.wav", noise(5))
    command = f"infer parts.csv --model {model}"
    Path("parts.csv").write_text("audio,start,end\na.wav,1.10,2.1\na.wav,4.5,5\na.wav,0:01,3\n")
    table = result(f"{command} --on-error null")
    assert_close(rows_of(table["logits"][:1])[0], whole(model, noise(5)[17600:33600]))
    assert "'0:01'" in table["error"][2].as_py()

    Path("parts.csv").write_text("audio,begin_ms,End\na.wav,1000,2\n")
    assert "--drop begin_ms" in refused(command, 2)
    assert len(rows_of(result(f"{command} --drop begin_ms,End")["logits"])[0]) == 249
    invoke("eval 'start = begin_ms / 1000; end = End' parts.csv -o parts.parquet")
    [logits] = rows_of(result(f"infer parts.parquet --model {model}")["logits"])
    assert_close(logits, whole(model, noise(5)[16000:32000]))


def test_clips_get_the_part_that_the_model_heard(model):
    save({"id": ["a"], "audio": [wav("a.wav", noise(3))], "start": [2.0], "text": ["a"]})
    invoke(f"infer in.parquet --model {model} -o logits.parquet")
    invoke("cat logits.parquet -o logits.jsonl")
    assert result("cat logits.jsonl --keep audio").column_names == ["audio", "start"]
    invoke("ctc-align logits.parquet --strict --drop start -o aligned.parquet")
    for command in ("cat aligned.parquet --format manifest", "report aligned.parquet -o a.html"):
        assert "'start'" in invoke(command, 2)


def test_a_second_run_clears_the_causes_of_the_first(model):
    save({"id": ["a", "b"], "audio": ["a.wav", "b.wav"]})
    command = f"infer --model {model} --on-error null"
    invoke(f"{command} in.parquet -o logits.parquet")
    wav("a.wav", noise(1))
    errors = result(f"{command} logits.parquet --drop logits")["error"]
    assert errors.is_valid().to_pylist() == [False, True]


def test_new_times_outdate_the_logits(model):
    save({"id": ["a"], "audio": [wav("a.wav", noise(2))], "start": [0.5]})
    invoke(f"infer in.parquet --model {model} -o logits.parquet")
    Path("new.csv").write_text("id,start\na,1\n")
    assert result("cat logits.parquet --update new.csv").column_names == ["id", "audio", "start"]
    [logits] = rows_of(result(f"infer logits.parquet --update new.csv --model {model}")["logits"])
    assert_close(logits, whole(model, noise(2)[16000:]))
