import os
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import soundfile
import soxr

from tests.pytorch.infer.tiny import RATE, assert_close, heard, noise, rows_of, run, wav, whole


def encoded(name, samples, rate=RATE):
    with soundfile.SoundFile(name, "w", rate, samples.ndim) as file:
        for start in range(0, len(samples), rate):  # The Vorbis encoder crashes on a large block.
            file.write(samples[start : start + rate])
    return name


def decoded(name):
    samples, rate = soundfile.read(name, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(axis=1), rate, RATE) if rate != RATE else samples.mean(axis=1)


def cause(model, path, **options):
    """Of a bad row, which must leave the next one alone."""
    table = run(model, [path, wav("good.wav", noise(1))], on_error="null", **options)
    assert table["logits"].is_valid().to_pylist() == [False, True]
    return table["error"][0].as_py()


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("format_", ["wav", "flac", "ogg", "mp3"])
def test_a_stream_of_blocks_equals_the_file_read_at_once(model, format_, rate):
    stereo = np.stack([noise(5, rate), noise(5, rate, seed=1)], axis=1)
    stereo[rate:] = 0.3 * np.sin(np.arange(4 * rate) / 20)[:, None]
    name = encoded(f"a.{format_}", stereo, rate)
    assert_close(heard(model, name)[0], whole(model, decoded(name)))


@pytest.mark.parametrize("samples", [400, 480000, 480001, 480400, 864000, 864001, 1500079, 1500080])
def test_pieces_give_the_frames_of_a_whole_run(model, samples):
    sound = noise(samples / RATE)
    [one], [three] = (heard(model, wav("a.wav", sound), threads=n) for n in (1, 3))
    assert_close(one, whole(model, sound))
    assert_close(one, three, 0)


@pytest.mark.parametrize(("name", "rate"), [("a.flac", 44100), ("a.mp3", 11025)])
def test_nothing_drifts_in_an_hour(model, name, rate):
    # Each minute has a click in the middle of its frame 1350, which spans 27 to 27.025 s.
    time = np.arange(60 * rate) / rate - 27.0125
    minute = (0.9 * np.exp(-((time / 0.002) ** 2)) * np.cos(2000 * np.pi * time)).astype("f4")
    with soundfile.SoundFile(name, "w", rate, 1) as file:
        for _ in range(60):
            file.write(minute)
    [logits] = heard(model, name)
    assert len(logits) == (3600 * RATE - 400) // 320 + 1
    # One sample of drift would turn the click's phase, and change its frame by far more than this.
    [expected] = heard(model, wav("minute.wav", minute, rate))
    height = np.abs(expected[1350] - expected[100]).max()
    assert height > 0.05
    for start in range(0, len(logits), 3000):
        assert_close(logits[start + 10 : start + 2990], expected[10:2990], 0.1 * height)


def test_channels(model):
    left, right = noise(1), noise(1, seed=1)
    wav("a.wav", np.stack([left, right], axis=1))
    assert_close(heard(model, "a.wav", channel=1)[0], whole(model, right))
    assert (
        "only 1 channel"
        in run(model, [wav("b.wav", left)], channel=1, on_error="null")["error"][0].as_py()
    )
    assert "cancel each other" in cause(model, wav("c.wav", np.stack([left, -left], axis=1)))
    assert_close(heard(model, "c.wav", channel=0)[0], whole(model, left))


def with_sizes(size):
    content = bytearray(Path(encoded("true.wav", noise(2))).read_bytes())
    content[4:8] = content[40:44] = struct.pack("<I", size)
    Path("a.wav").write_bytes(content)
    return "a.wav"


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 64044])
def test_a_wav_from_a_pipe_is_read_to_its_end(model, size):
    assert_close(*heard(model, with_sizes(size), "true.wav"), 0)


@pytest.mark.parametrize("size", [0, 20000])
def test_a_wav_whose_header_counts_too_little(model, size):
    assert "its header counts" in cause(model, with_sizes(size))


@pytest.mark.parametrize(
    ("name", "tag"),
    [
        ("a.wav", b"id3 " + struct.pack("<I", 9000) + bytes(9000)),
        ("a.mp3", b"TAG" + bytes(125)),
        ("a.mp3", b"APETAGEX" + bytes(9000)),
    ],
    ids=["chunk", "id3", "ape"],
)
def test_tags_may_follow_the_audio(model, name, tag):
    Path("tagged").write_bytes(Path(encoded(name, noise(2))).read_bytes() + tag)
    assert_close(*heard(model, name, "tagged"), 0)


@pytest.mark.parametrize("picture", [0, 100 * 128])
def test_an_mp3_that_does_not_state_its_length_is_read_to_its_end(model, picture):
    content = Path(encoded("a.mp3", np.append(noise(1), np.zeros(9 * RATE)))).read_bytes()
    second_frame = content.index(content[:2], content.index(b"LAME") + 36)
    tag = b"ID3\3\0\0\0\0" + bytes([picture // 128, 0]) + bytes(picture) if picture else b""
    Path("a.mp3").write_bytes(tag + content[second_frame:])
    assert soundfile.info("a.mp3").duration < 5  # The guess that must not be believed.
    assert 499 <= len(heard(model, "a.mp3")[0]) <= 510


@pytest.mark.parametrize("share", [0.5, 0.98])
@pytest.mark.parametrize("format_", ["wav", "flac", "ogg", "mp3", "aiff"])
def test_a_cut_file(model, format_, share):
    name = encoded(f"a.{format_}", noise(5))
    os.truncate(name, int(share * os.path.getsize(name)))
    assert "cut short" in cause(model, name)


@pytest.mark.parametrize("format_", ["ogg", "mp3"])
def test_files_that_were_joined(model, format_):
    parts = [Path(encoded(f"{i}.{format_}", noise(3, seed=i))).read_bytes() for i in range(2)]
    Path("both").write_bytes(b"".join(parts))
    assert " follow" in cause(model, "both")


def test_what_is_no_recording(model):
    Path("empty.wav").touch()
    Path("text.raw").write_text("no audio here\n" * 20)
    os.mkfifo("pipe")
    late_nan = np.append(noise(40), np.nan)
    for path, expected in [
        ("empty.wav", "it is empty"),
        ("text.raw", "not audio in a format"),
        ("absent.wav", "'absent.wav': No such file"),
        ("pipe", "not a file"),
        ("s3://bucket/a.wav", "not the path of a local file"),
        (wav("none.wav", noise(0)), "no samples"),
        (wav("short.wav", noise(0.02)), "only 20 ms long"),
        (wav("nan.wav", late_nan), "NaN or infinite"),
        (wav("huge.wav", noise(1) * 3e38), "the model gives NaN"),
    ]:
        assert expected in cause(model, path)


@pytest.mark.parametrize("format_", ["wav", "flac", "ogg", "mp3"])
def test_a_row_with_an_offset_is_that_part_of_its_file(model, format_):
    name = encoded(f"a.{format_}", noise(10))
    offsets, durations = [0, 4.5, 9, 9, None, 9, 11, -1], [1, 4.25, None, 1.01, 2, 2, 1, 1]
    rows = {"audio_filepath": [name] * 8, "offset": offsets, "duration": durations}
    table = run(model, pa.table(rows), on_error="null")
    spans = [(0, 16000), (72000, 140000), (144000, None), (144000, None), (0, None)]
    for actual, span in zip(rows_of(table["logits"][:5]), spans, strict=True):
        assert_close(actual, whole(model, decoded(name)[slice(*span)]))
    *past_the_end, negative = table["error"].to_pylist()[5:]
    assert all("it ends at 10.00 s" in each for each in past_the_end)
    assert "is not within it" in negative
