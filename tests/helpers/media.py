"""Recordings whose every moment sounds different, in any container."""

from fractions import Fraction

import av
import numpy as np
import soxr

RATE = 48000


def babble(seconds, rate=RATE, seed=0):
    """Noise below 2 kHz, which lossy codecs keep well enough to find a passage again."""
    noise = np.random.default_rng(seed).normal(0, 0.15, round(seconds * 4000) + 1)
    return soxr.resample(noise, 4000, rate)[: round(seconds * rate)].astype("f4")


def encode(name, samples, codec, rate=RATE, format_=None, video=False, delay=0, **options):
    """`samples` is mono, or [channels, samples]. The sound starts `delay` seconds into a video."""
    samples = np.atleast_2d(samples)
    layout = ["mono", "stereo"][len(samples) - 1]
    with av.open(str(name), "w", format_, options) as file:
        picture = video and file.add_stream("mpeg4", 5, width=32, height=32)
        sound = file.add_stream(codec, rate, layout=layout)
        for start in range(0, samples.shape[1], rate // 5):
            frame = av.AudioFrame.from_ndarray(
                samples[:, start : start + rate // 5].copy(), "fltp", layout
            )
            frame.rate, frame.time_base = rate, Fraction(1, rate)
            frame.pts = start + round(delay * rate)
            if picture:
                file.mux(picture.encode(av.VideoFrame(32, 32, "yuv420p")))
            file.mux(sound.encode(frame))
        for stream in filter(None, [picture, sound]):
            file.mux(stream.encode())
    return str(name)


def place_of(part, whole, rate):
    """Where `part` starts in `whole`, in seconds, and how well the two correlate there."""
    size = 1 << (len(whole) + len(part)).bit_length()
    products = np.fft.irfft(np.fft.rfft(whole, size) * np.fft.rfft(part, size).conj())
    start = int(products.argmax())
    start -= size * (start >= len(whole))
    ours, theirs = part[max(0, -start) :], whole[max(0, start) :]
    length = min(len(ours), len(theirs))
    return start / rate, np.corrcoef(ours[:length], theirs[:length])[0, 1]


def assert_is_passage(part, whole, rate, start, end, error=0.001):
    found, likeness = place_of(part, whole, rate)
    assert likeness > 0.9
    np.testing.assert_allclose([found, found + len(part) / rate], [start, end], atol=error, rtol=0)
