"""Makes the sample tables in this folder.

Needs: pip install piper-tts scipy torch transformers pyarrow

The sentences are spoken by Piper's en_US-ljspeech-medium voice, and the audio is replaced by the
logits of facebook/wav2vec2-base-960h (Apache-2.0). Both models are downloaded from Hugging Face.
"""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from scipy.signal import resample_poly
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

HERE = Path(__file__).parent
MODEL = "facebook/wav2vec2-base-960h"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCES = [
    "the morning train left ten minutes late",
    "she planted beans along the garden wall",
    "our neighbor's dog sleeps under the kitchen table",
    "please bring a warm coat and some bread",
    "the old bridge was closed after the storm",
    "he counted the boxes twice before lunch",
    "a small boat drifted toward the island",
    "the children painted the fence bright green",
    "nobody remembered where the key was hidden",
    "rain fell softly on the empty market",
    "my brother is learning to repair clocks",
    "they walked home slowly through the snow",
]
# What the table claims of one recording, for the demo to find.
WRONG_TRANSCRIPTS = {7: "the teacher printed the list last week"}


def save(name, columns):
    pq.write_table(pa.table(columns), HERE / name, compression="zstd", write_page_checksum=True)


def make_tokens():
    """Word ids from 1, so that 0 is free for padding: a sentence a row, and three a row."""
    ids = {}
    tokens = [[ids.setdefault(word, len(ids) + 1) for word in s.split()] for s in SENTENCES[:6]]
    int_lists = pa.list_(pa.int32())
    save("tokens.parquet", {"id": range(len(tokens)), "tokens": pa.array(tokens, int_lists)})
    groups = [tokens[:3], tokens[3:]]
    values = [[token for sentence in group for token in sentence] for group in groups]
    offsets = [np.cumsum([0, *map(len, group)]) for group in groups]
    save("tokens_offsets.parquet", {"values": pa.array(values, int_lists), "offsets": offsets})


def make_speech():
    files = [hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json")]
    voice = PiperVoice.load(*files)
    steady = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    processor = Wav2Vec2Processor.from_pretrained(MODEL)
    model = Wav2Vec2ForCTC.from_pretrained(MODEL).eval()
    vocabulary = processor.tokenizer.get_vocab()

    logits = []
    for sentence in SENTENCES:
        audio = np.concatenate([c.audio_float_array for c in voice.synthesize(sentence, steady)])
        audio = np.pad(resample_poly(audio, 16_000, voice.config.sample_rate), 3200)
        with torch.no_grad():
            output = model(**processor(audio, sampling_rate=16_000, return_tensors="pt"))
        logits.append(output.logits[0].tolist())
    texts = [WRONG_TRANSCRIPTS.get(i, sentence) for i, sentence in enumerate(SENTENCES)]
    # This model ends every utterance with the word delimiter.
    labels = [[vocabulary[c] for c in text.upper().replace(" ", "|") + "|"] for text in texts]
    save(
        "speech.parquet",
        {
            "id": [f"utt{i:02}" for i in range(len(texts))],
            "text": texts,
            "logits": pa.array(logits, pa.list_(pa.list_(pa.float32(), len(vocabulary)))),
            "labels": pa.array(labels, pa.list_(pa.int32())),
        },
    )
    in_order = dict(sorted(vocabulary.items(), key=lambda item: item[1]))
    (HERE / "vocab.json").write_text(json.dumps(in_order) + "\n")


if __name__ == "__main__":
    make_tokens()
    make_speech()
