"""Sentences, and Piper's voice to speak them."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice, SynthesisConfig

RATE = 22050
SENTENCES = [
    "The children walked down to the river before breakfast.",
    "My brother keeps his letters in a small wooden box.",
    "Nobody knew where the old captain had gone.",
    "She opened the window and looked into the garden.",
]
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@cache
def _voice():
    onnxruntime.disable_telemetry_events()
    model, settings = (hf_hub_download("rhasspy/piper-voices", _VOICE + e) for e in ("", ".json"))
    config = PiperConfig.from_dict(json.loads(Path(settings).read_bytes()))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return PiperVoice(onnxruntime.InferenceSession(model, options), config)


@cache
def spoken(text):
    """The same samples on every run."""
    steady = SynthesisConfig(noise_scale=0, noise_w_scale=0, volume=0.7)
    return np.concatenate([part.audio_float_array for part in _voice().synthesize(text, steady)])
