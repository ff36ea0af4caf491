import os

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


@pytest.mark.parametrize("samples", [400, 480000, 480001, 480400, 656000, 656001, 1500079, 1500080])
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
    rows = pa.table({"audio": [wav("a.wav", np.stack([left, right], axis=1))] * 2})
    by_column = run(model, rows.append_column("channel", [[1, 0]]))
    by_option = run(model, rows, channel=1)
    assert by_option["channel"].to_pylist() == [1, 1]
    found = [*rows_of(by_column["logits"]), rows_of(by_option["logits"])[1]]
    for actual, expected in zip(found, [right, left, right], strict=True):
        assert_close(actual, whole(model, expected))


def test_a_bad_recording_spoils_only_its_own_row(model):
    late_cut = encoded("cut.flac", noise(70))
    os.truncate(late_cut, os.path.getsize(late_cut) - 5000)
    for path, expected in [
        (late_cut, "cut short"),
        ("absent.wav", "'absent.wav': No such file"),
        (wav("short.wav", noise(0.02)), "only 20 ms long"),
        (wav("huge.wav", noise(1) * 3e38), "the model gives NaN"),
    ]:
        assert expected in cause(model, path)


@pytest.mark.parametrize("format_", ["wav", "flac", "ogg", "mp3"])
def test_a_row_with_an_offset_is_that_part_of_its_file(model, format_):
    name = encoded(f"a.{format_}", noise(10))
    offsets, durations = [0, 4.5, 9, 9, None, None, 9, 11, -1], [1, 4.25, None, 1.01, 2, 9.95]
    rows = {"audio_filepath": [name] * 9, "offset": offsets, "duration": [*durations, 2, 1, 1]}
    table = run(model, pa.table(rows), on_error="null")
    spans = [(0, 16000), (72000, 140000), (144000, None), (144000, None), (0, 32000), (0, None)]
    for actual, span in zip(rows_of(table["logits"][:6]), spans, strict=True):
        assert_close(actual, whole(model, decoded(name)[slice(*span)]), 1e-3)
    *past_the_end, negative = table["error"].to_pylist()[6:]
    assert all("it ends" in each for each in past_the_end)
    assert "offset -1" in negative


def test_a_row_with_a_start_and_an_end(model):
    sound = noise(5)
    times = {"start": [1, 3.5, 2, 1], "end": [2.5, None, 1, 2], "duration": [1.5, None, None, 3]}
    rows = pa.table({"audio": [wav("a.wav", sound)] * 4} | times)
    table = run(model, rows, on_error="null", keep="audio")
    assert table.column_names[:4] == ["audio", *times]
    first, second = rows_of(table["logits"][:2])
    assert_close(first, whole(model, sound[16000:40000]))
    assert_close(second, whole(model, sound[56000:]))
    assert all("no part of a recording" in each for each in table["error"].to_pylist()[2:])
    for logits in rows_of(run(model, rows, drop=list(times))["logits"]):
        assert_close(logits, whole(model, sound))
