"""A real model, on synthesised speech."""

import subprocess
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import soundfile
import soxr
import srt
import torch
import transformers

from seqtool.layouts.model_metadata import stored_model
from tests.helpers.media import encode
from tests.helpers.running import invoke, result, save
from tests.models.speech import RATE, SENTENCES, spoken
from tests.pytorch.infer.tiny import assert_close, rows_of
from tests.support import SEQTOOL, read_jsonl

MODEL = "facebook/wav2vec2-base-960h"
FORMATS = [("wav", 16000), ("wav", 8000), ("flac", 44100), ("ogg", 22050), ("mp3", 48000)]


@pytest.fixture(scope="module")
def processor():
    return transformers.AutoProcessor.from_pretrained(MODEL)


@pytest.fixture(scope="module")
def own_logits(processor):
    module = transformers.AutoModelForCTC.from_pretrained(MODEL)

    def logits(samples, rate):
        samples = soxr.resample(samples, rate, 16000) if rate != 16000 else samples
        with torch.no_grad():
            features = processor(samples, sampling_rate=16000, return_tensors="pt")
            return module(**features).logits[0].numpy()

    return logits


def words_of(logits, tokens):
    """Each word on the best path, with the time of its first letter."""
    path = [
        (next(run)[0], tokens[best])
        for best, run in groupby(enumerate(logits.argmax(1)), lambda each: each[1])
    ]
    letters = [(frame, token) for frame, token in path if token != "<pad>"]
    words = [
        list(run) for is_space, run in groupby(letters, lambda each: each[1] == "|") if not is_space
    ]
    return [("".join(token for _, token in word), 0.02 * word[0][0]) for word in words]


def said(text):
    return text.upper().rstrip(".").split()


def test_every_format_gives_transformers_own_logits_and_the_words(processor, own_logits):
    paths = [f"{rate}.{format_}" for format_, rate in FORMATS]
    for path, (_, rate) in zip(paths, FORMATS, strict=True):
        soundfile.write(path, soxr.resample(spoken(SENTENCES[0]), RATE, rate), rate)
    table = result(f"infer {save({'audio': paths})} --model {MODEL}")
    note = stored_model(table.schema.field("logits"))
    assert {token: i for i, token in enumerate(note.tokens)} == processor.tokenizer.get_vocab()
    assert (note.blank, note.tokens[note.delimiter], note.frame_ms) == (0, "|", 20)
    for path, logits in zip(paths, rows_of(table["logits"]), strict=True):
        assert_close(logits, own_logits(*soundfile.read(path, dtype="float32")), 0.05)
        assert [word for word, _ in words_of(logits, note.tokens)] == said(SENTENCES[0])


def test_words_keep_their_times_across_the_seams_of_a_long_recording(own_logits):
    sounds = [np.append(spoken(text), np.zeros(RATE // 3, "f4")) for text in SENTENCES]
    order = [0, 1, 2, 3, 2, 0, 3, 1] * 2 + [0, 1, 2]
    starts = np.cumsum([0, *(len(sounds[i]) for i in order)]) / RATE
    assert starts[-1] > 55
    samples = soxr.resample(np.concatenate([sounds[i] for i in order]), RATE, 44100)
    soundfile.write("long.mp3", samples, 44100)
    table = result(f"infer {save({'audio': ['long.mp3']})} --model {MODEL}")

    tokens = stored_model(table.schema.field("logits")).tokens
    alone = [words_of(own_logits(sound, RATE), tokens) for sound in sounds]
    expected = [
        start + time for i, start in zip(order, starts, strict=False) for _, time in alone[i]
    ]
    words, times = zip(*words_of(rows_of(table["logits"])[0], tokens), strict=True)
    script = [word for i in order for word in said(SENTENCES[i])]
    # None is lost or doubled. The model misspells a few, whether near a seam or not.
    assert np.mean([a == b for a, b in zip(words, script, strict=True)]) > 0.97
    np.testing.assert_allclose(times, expected, atol=0.06)
    assert abs(np.mean(np.subtract(times, expected))) < 0.01


def test_a_wrong_transcript_is_found():
    Path("audio").mkdir()
    for number, text in enumerate(SENTENCES):
        soundfile.write(f"audio/{number:03}.flac", spoken(text), RATE)
    texts = [text.replace("old captain", "young doctor") for text in SENTENCES]
    rows = (f"{number:03}\t{text}\n" for number, text in enumerate(texts))
    Path("transcripts.tsv").write_text("id\ttext\n" + "".join(rows))

    pipeline = (
        f'"$@" infer audio/ --model {MODEL} --join transcripts.tsv -q | "$@" ctc-loss --scores -q'
    )
    run = subprocess.run(
        ["bash", "-o", "pipefail", "-c", pipeline, "-", *SEQTOOL], capture_output=True
    )
    assert (run.returncode, run.stderr) == (0, b"")
    gaps = {row["id"]: row["gap"] for row in pa.ipc.open_stream(run.stdout).read_all().to_pylist()}
    assert gaps.pop("002") > 20 and max(gaps.values()) < 2


def read_aloud(order):
    """The sentences with pauses between them, and when each starts."""
    sounds = [np.append(spoken(SENTENCES[i]), np.zeros(RATE // 2, "f4")) for i in order]
    return np.concatenate(sounds), np.cumsum([0, *map(len, sounds[:-1])]) / RATE


def test_a_video_and_its_script_become_subtitles():
    sound, starts = read_aloud(range(4))
    encode("talk.mp4", sound, "aac", RATE, video=True, delay=2)
    Path("talk.txt").write_text(" ".join(SENTENCES))
    invoke(f"infer talk.mp4 --model {MODEL} --join talk.txt -o talk.parquet")
    invoke("ctc-align talk.parquet -o talk.srt")
    cues = list(srt.parse(Path("talk.srt").read_text()))
    assert [" ".join(cue.content.split()) for cue in cues] == SENTENCES
    np.testing.assert_allclose([cue.start.total_seconds() for cue in cues], starts + 2, atol=0.15)


def test_a_book_becomes_clips_that_say_their_texts():
    order = [0, 1, 2, 3, 2, 0, 3, 1] * 2
    encode("book.mp3", read_aloud(order)[0], "libmp3lame", RATE)
    Path("book.txt").write_text(" ".join(SENTENCES[i].replace(".", ";") for i in order))
    invoke(f"infer book.mp3 --model {MODEL} --join book.txt -o book.parquet")
    invoke("ctc-align book.parquet --format clips --clip-seconds 8 -o clips/")
    lines = read_jsonl("clips/metadata.jsonl")
    assert " ".join(line["text"] for line in lines) == Path("book.txt").read_text()
    assert max(line["duration"] for line in lines) <= 8
    invoke(f"infer clips/metadata.jsonl --model {MODEL} -o clips.parquet")
    invoke("ctc-decode clips.parquet --keep text -o heard.parquet")
    assert result("wer heard.parquet --summary")["wer"][0].as_py() < 0.03
