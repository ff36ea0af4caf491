import io
import os
import select
import socket
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import soundfile

from seqtool.errors import DataError
from seqtool.formats.audio import decoding, track
from seqtool.formats.audio.columns import Recording
from tests.helpers.media import RATE, assert_is_passage, babble, encode, place_of

SOUND = babble(8)
CODECS = {
    "a.wav": "pcm_s16le",
    "a.aiff": "pcm_s16be",
    "a.flac": "flac",
    "a.mp3": "libmp3lame",
    "a.opus": "libopus",
    "a.m4a": "aac",
    "a.webm": "libopus",
    "video.mp4": "aac",
    "video.mkv": "flac",
}


def read(content, *part, **options):
    with closing(decoding.Decoder()) as decoder:
        return decoder.samples(Recording(content, *part, **options))[0]


def cause(*arguments, **options):
    with pytest.raises(DataError) as caught:
        read(*arguments, **options)
    return caught.value.reason


def saved(name, sound=SOUND, **options):
    video = name.startswith("video")
    # The index comes first, or a cut would leave nothing to read.
    first = {"movflags": "faststart"} if name.endswith(("mp4", "m4a")) else {}
    return encode(name, sound, CODECS[name], video=video, **first, **options)


@pytest.mark.parametrize("name", CODECS)
def test_the_whole_and_its_parts_are_where_they_were_in_the_source(name):
    whole = read(saved(name))
    assert place_of(whole, SOUND, RATE)[0] == 0
    assert 0 <= len(whole) - len(SOUND) <= 1024  # AAC fills its last frame.
    for start, duration in [(0, 1), (1.5, 0.25), (4.321, 2), (7, 1)]:
        assert_is_passage(read(name, start, duration), SOUND, RATE, start, start + duration)
    np.testing.assert_array_equal(read(Path(name).read_bytes()), whole)


@pytest.mark.parametrize("name", ["video.mp4", "video.mkv"])
def test_times_follow_the_picture(name):
    saved(name, delay=1.5)
    assert not read(name, 0, 1.4).any()
    for start in (2, 5):
        assert_is_passage(read(name, start, 1), SOUND, RATE, start - 1.5, start - 0.5)


def test_a_late_start_without_an_edit_list():
    """Such a file has its first frame at 0, and then a pause."""
    saved("video.mp4", delay=3, use_editlist="0")
    assert_is_passage(read("video.mp4")[4 * RATE : 5 * RATE], SOUND, RATE, 1, 2, error=0.03)


@pytest.mark.parametrize("share", [0.5, 0.9])
@pytest.mark.parametrize("name", CODECS)
def test_a_cut_file(name, share):
    os.truncate(saved(name), int(share * os.path.getsize(name)))
    assert "cut short" in cause(name)


@pytest.mark.parametrize("name", ["a.opus", "a.mp3"])
def test_files_that_were_joined(name):
    assert "several files" in cause(Path(saved(name)).read_bytes() * 2)


@pytest.mark.parametrize(
    ("name", "tag"),
    [
        ("a.wav", b"id3 " + struct.pack("<I", 9000) + bytes(9000)),
        ("a.flac", b"TAG" + bytes(125)),
        ("a.mp3", b"TAG" + bytes(125)),
        ("a.mp3", b"APETAGEX" + bytes(9000)),
    ],
    ids=["chunk", "flac", "id3", "ape"],
)
def test_tags_may_follow_the_audio(name, tag):
    tagged = read(Path(saved(name)).read_bytes() + tag)
    np.testing.assert_array_equal(tagged[: len(SOUND)], read(name))
    assert len(tagged) - len(SOUND) < 1152  # A large tag makes FFmpeg keep the encoder's padding.


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_a_title_that_is_not_utf8(name):
    with soundfile.SoundFile(name, "w", RATE, 1) as file:
        file.title = "cafe noir"
        file.write(SOUND)
    content = Path(name).read_bytes()
    assert b"cafe noir" in content
    np.testing.assert_allclose(read(content.replace(b"cafe", b"caf\xe9")), SOUND, atol=1e-4)


def test_compressed_sound_in_a_wav_file():
    encode("mp3.wav", SOUND, "libmp3lame")
    start, likeness = place_of(read("mp3.wav", 3, 1), SOUND, RATE)
    assert likeness > 0.9 and abs(start - 3) < 0.03  # WAV cannot state the encoder's delay.
    soundfile.write("gsm.wav", babble(8, 8000), 8000, "GSM610")
    np.testing.assert_array_equal(
        read("gsm.wav", 4.5, 2), soundfile.read("gsm.wav")[0][36000:52000]
    )


def wav_with_sizes(size):
    soundfile.write(file := io.BytesIO(), SOUND, RATE, format="wav")
    content = bytearray(file.getvalue())
    content[4:8] = content[40:44] = struct.pack("<I", size)
    return bytes(content)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000, 2 * len(SOUND) + 44])
def test_a_wav_from_a_pipe_is_read_to_its_end(size):
    np.testing.assert_allclose(read(wav_with_sizes(size)), SOUND, atol=1e-4)


def test_a_wav_whose_header_counts_too_little():
    assert "its header counts" in cause(wav_with_sizes(20000))


def test_an_mp3_that_does_not_state_its_length_is_read_to_its_end():
    assert 8 <= len(read(saved("a.mp3", write_xing="0"))) / RATE < 8.1


def test_channels():
    left, right = babble(1), babble(1, seed=1)
    encode("a.wav", [left, right], "pcm_f32le")
    np.testing.assert_array_equal(read("a.wav", channel=1), right)
    np.testing.assert_allclose(read("a.wav"), (left + right) / 2, atol=1e-7)
    assert "only 2 channels" in cause("a.wav", channel=2)
    assert "cancel each other" in cause(encode("b.wav", [left, -left], "pcm_f32le"))
    np.testing.assert_array_equal(read("b.wav", channel=0), left)


def test_what_is_no_recording():
    os.mkfifo("pipe")
    soundfile.write("none.wav", np.zeros(0), RATE)
    for content, expected in [
        (b"", "it is empty"),
        (b"no audio here\n" * 20, "not audio or video"),
        ("absent.wav", "No such file"),
        ("pipe", "not a file"),
        ("s3://bucket/a.wav", "not the path of a local file"),
        ("touch ran |", "it is a command"),
        ("none.wav", "no samples"),
        (encode("nan.wav", np.append(SOUND, np.float32("nan")), "pcm_f32le"), "NaN or infinite"),
    ]:
        assert expected in cause(content)
    assert not os.path.exists("ran")


def test_a_file_cannot_name_another_file_or_a_url():
    saved("a.wav")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.wav"
        for target in ("a.wav", os.path.abspath("a.wav"), url):
            scripts = {
                "x.ffconcat": f"ffconcat version 1.0\nfile {target}\n",
                "x.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:8\n#EXTINF:8,\n{target}\n",
            }
            for name, script in scripts.items():
                Path(name).write_text(script)
                assert "not audio or video" in cause(name)
        for name in (url, "concat:a.wav|a.wav", "file:a.wav"):
            cause(name)
        assert not select.select([server], [], [], 0)[0]


def test_parts_of_a_long_mp3_are_not_decoded_from_its_start(monkeypatch):
    encode("long.mp3", babble(200, 16000), "libmp3lame", 16000)
    sound = soundfile.read("long.mp3")[0]  # At this rate, the encoder misstates its delay.
    decoded, samples_of = [], track._samples_of
    monkeypatch.setattr(track, "_samples_of", lambda x: decoded.append(x.samples) or samples_of(x))
    with closing(decoding.Decoder()) as decoder:
        for start in (150, 20, 190.5, 100):
            part, _ = decoder.samples(Recording("long.mp3", start, 2))
            assert_is_passage(part, sound, 16000, start, start + 2)
    assert sum(decoded) < 4 * 4 * 16000
