"""Training clips, in a manifest and in a folder."""

import os
from itertools import pairwise
from pathlib import Path

import datasets
import numpy as np
import pytest
import soundfile
from datasets.packaged_modules.audiofolder.audiofolder import AudioFolder

from seqtool.errors import UsageError
from tests.helpers.alignments import recording, said, save_rows, unscripted
from tests.helpers.media import RATE, assert_is_passage, babble, encode
from tests.helpers.running import advice_of, error_of, invoke
from tests.support import read_jsonl

CLIPS = "cat in.parquet --format clips -o clips/"


def manifest(options="", source="in.parquet"):
    invoke(f"cat {source} --format manifest -o m.jsonl {options}")
    return read_jsonl("m.jsonl")


@pytest.mark.parametrize("seconds", [0.3, 1, 7.5, None])
def test_clips_fit_and_hold_whole_words(seconds):
    random = np.random.default_rng(0)
    pauses = dict(enumerate(random.exponential(0.1, 400).round(2)))
    _, words = sentence = said(" ".join(f"w{i}" for i in range(400)), 1, pauses=pauses)
    save_rows(recording(sentence, audio="a.wav"))
    lines = manifest(f"--clip-seconds {seconds}" if seconds else "")
    assert " ".join(line["text"] for line in lines) == sentence[0]["text"]
    spans = [(line["offset"], round(line["offset"] + line["duration"], 4)) for line in lines]
    assert all(one[1] <= other[0] + 1e-3 for one, other in pairwise(spans))
    for line, (start, end) in zip(lines, spans, strict=True):
        assert line["duration"] <= (seconds or 20)
        touched = [word for word in words if word["end_s"] > start and word["start_s"] < end]
        assert [word["text"] for word in touched] == line["text"].split()
        assert start <= touched[0]["start_s"] and touched[-1]["end_s"] <= end


def test_a_cut_is_at_the_longest_pause_and_scores_are_each_clips_own():
    sentence = said("a b c d e f g h", 1, pauses={3: 0.5, 5: 0.2}, gaps={0: 2, 6: 30, 7: 4})
    save_rows(recording(sentence, audio="a.wav"))
    lines = manifest("--clip-seconds 3")
    assert [(x["text"], x["gap"], x["worst_gap"]) for x in lines] == [
        ("a b c", 2, 2),
        ("d e f g h", 34, 30),
    ]
    options = "--clip-seconds 3 --max-gap 10"
    assert [line["text"] for line in manifest(options)] == ["a b c"]
    summary = invoke(f"cat in.parquet --format manifest -o m.jsonl {options}")
    assert "1 clip left out" in summary and "'d e f g h'" in summary
    assert manifest("--clip-seconds 0.2") == []


def test_speech_beside_a_clip_does_not_count_against_it():
    aside = unscripted("UM", 1.7, 2) | {"gap": 20.0, "word_index": 1}
    save_rows(recording(said("Hello there.", 1, gaps={1: 21}), audio="a.wav", unscripted=[aside]))
    [line] = manifest()
    assert line["worst_gap"] == 1 and line["offset"] + line["duration"] < 1.7


def test_a_manifest_names_the_same_files_from_any_folder():
    os.makedirs("corpus/clips")
    for decoy_or_not in ("corpus/clips/a.mp3", "a.mp3"):
        Path(decoy_or_not).touch()
    save_rows(recording(said("One.", 1), path="a.mp3"), name="corpus/in.parquet")
    [line] = manifest(source="corpus/in.parquet")
    assert line["audio_filepath"] == os.path.abspath("corpus/clips/a.mp3")


def test_a_missing_file_is_counted_in_a_manifest_and_can_be_left_out_of_clips():
    names = {"a": encode("a.flac", babble(3), "flac"), "b": "gone.wav"}
    save_rows(*(recording(said("One.", 1), id=x, audio=name) for x, name in names.items()))
    summary = invoke("cat in.parquet --format manifest -o m.jsonl")
    assert "1 clip of a file that was not found (first: 'gone.wav'" in summary
    error = error_of(CLIPS)
    assert "'b'" in error.remedy and advice_of(error)[0] == "--where"
    invoke(f"{CLIPS} --where 'id != \"b\"'")
    assert [line["id"] for line in read_jsonl("clips/metadata.jsonl")] == ["a"]


def test_a_folder_has_each_clips_own_sound_and_hugging_face_reads_it(monkeypatch):
    left, right = babble(30), babble(30, seed=1)
    encode("a.mp3", [left, right], "libmp3lame")
    sentences = said("One two.", 1), said("Unread.", None), said("Three.", 9)
    save_rows(recording(*sentences, id="test", audio="a.mp3", start=10.0, end=25.0, channel=1))
    invoke(CLIPS)
    lines = read_jsonl("clips/metadata.jsonl")
    for line, span in zip(lines, [(10.8, 11.74), (18.8, 19.24)], strict=True):
        samples, rate = soundfile.read(f"clips/{line['file_name']}")
        assert (rate, line["duration"]) == (RATE, len(samples) / RATE)
        assert_is_passage(samples, right, RATE, *span)

    # Both would need torchcodec.
    monkeypatch.setattr(datasets.Audio, "encode_example", lambda _, path: {"path": path})
    monkeypatch.setattr(datasets.Audio, "decode_example", lambda _, audio, **options: audio)
    files = {"train": [os.path.abspath("clips/*")]}
    [split] = AudioFolder(data_files=files, cache_dir="cache").as_streaming_dataset().values()
    assert [(Path(x["audio"]["path"]).name, x["text"]) for x in split] == [
        ("clip-000001.wav", "One two."),
        ("clip-000002.wav", "Three."),
    ]


def test_a_second_run_leaves_no_old_clip_and_a_failed_one_changes_nothing():
    content = Path(encode("a.flac", babble(5), "flac")).read_bytes()
    held = {"bytes": content, "path": None}
    save_rows(recording(said("One.", 1), said("Two.", 3, gaps={0: 9}), audio=held))
    assert "--format clips" in error_of("cat in.parquet --format manifest", UsageError).remedy
    invoke(CLIPS)
    Path("clips/notes.txt").touch()
    invoke(f"{CLIPS} --max-gap 5")
    expected = ["clip-000001.wav", "metadata.jsonl", "notes.txt"]
    assert sorted(os.listdir("clips")) == expected
    save_rows(*(recording(said("New.", 1), audio=name) for name in ("a.flac", "gone.wav")))
    assert "gone.wav" in error_of(CLIPS).reason
    assert sorted(os.listdir("clips")) == expected
    assert [line["text"] for line in read_jsonl("clips/metadata.jsonl")] == ["One."]


def test_wrong_calls():
    save_rows(recording(said("One.", 1), wav="a.wav"))
    assert advice_of(error_of(CLIPS, UsageError)) == ["--audio"]
    assert manifest("--audio wav")[0]["audio_filepath"] == "a.wav"
    assert "-o FOLDER/" in error_of("cat in.parquet --format clips", UsageError).remedy
    assert "no clips" in error_of("cat in.parquet --max-gap 3", UsageError).reason
    assert not os.path.exists("clips")


def test_clips_replace_no_other_data():
    encode("a.flac", babble(5), "flac")
    save_rows(recording(said("One.", 1), id="a", audio="a.flac"), recording(id="b", audio="a.flac"))
    os.mkdir("clips")
    Path("clips/metadata.jsonl").write_text(mine := '{"file_name": "mine.wav"}\n')
    assert "did not write" in invoke(CLIPS, 1)
    assert Path("clips/metadata.jsonl").read_text() == mine
    os.remove("clips/metadata.jsonl")
    summary = invoke(CLIPS)
    assert "1 clip" in summary and "1 row with no text" in summary
    assert "1 row with no text" in invoke("cat in.parquet --format srt -o subtitles/")
    assert "has none" in invoke(f"{CLIPS} --clip-seconds 0.1", 1)
    save_rows(recording(said("One.", 0), audio="clips/clip-000001.wav"))
    assert "would replace" in invoke(CLIPS, 1)
