"""Tiny models with random weights, and sounds to give them."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import soundfile
import tokenizers
import torch
import transformers as tf

import seqtool

RATE = 16000
TOKENS = ["<pad>", "<s>", "</s>", "<unk>", "|", "A", "B", "C"]
LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "initializer_range": 0.2,
}
WAVEFORM = LAYERS | {
    "conv_dim": [4] * 7,
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
    "vocab_size": len(TOKENS),
}


def characters(folder, tokens=TOKENS, **options):
    path = Path(folder, "vocab.json")
    path.parent.mkdir(exist_ok=True)
    is_nested = isinstance(tokens, dict)
    path.write_text(json.dumps(tokens if is_nested else {t: i for i, t in enumerate(tokens)}))
    return tf.Wav2Vec2CTCTokenizer(str(path), **options)


def subwords():
    pieces = {piece: i for i, piece in enumerate(["<unk>", "▁", "a", "b", "▁a", "ab", "▁ab"])}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(pieces, [("▁", "a"), ("▁a", "b")]))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    return tf.ParakeetTokenizer(tokenizer_object=backend, unk_token="<unk>", pad_token="<pad>")


def save(folder, config, extractor=None, tokenizer=None, kind=tf.AutoModelForCTC):
    """Gives the model, and the logits that transformers itself computes for some samples."""
    module, extractor = kind.from_config(config).eval(), extractor or tf.Wav2Vec2FeatureExtractor()
    for part in (module, extractor, tokenizer or characters(folder)):
        part.save_pretrained(folder)

    def logits(samples):
        with torch.no_grad():
            features = extractor(samples, sampling_rate=RATE, return_tensors="pt")
            frames = module(**features).logits[0].numpy()
        # These count the frames that are not padding, for their own CTC loss.
        for name in ("_get_feat_extract_output_lengths", "_get_subsampling_output_length"):
            if hasattr(module, name) and "attention_mask" in features:
                return frames[: getattr(module, name)(features["attention_mask"].sum(-1))[0]]
        return frames

    return module, logits


def save_local(folder):
    one_convolution = {"conv_dim": [16], "conv_kernel": [400], "conv_stride": [320]}
    without_attention = {"num_hidden_layers": 0, "feat_extract_norm": "layer", "conv_bias": True}
    torch.manual_seed(0)
    config = tf.Wav2Vec2Config(**WAVEFORM | one_convolution | without_attention)
    module, _ = save(folder, config, tf.Wav2Vec2FeatureExtractor(do_normalize=False))
    with torch.no_grad():  # So that faint noise is not normalised into a loud one.
        module.wav2vec2.feature_extractor.conv_layers[0].conv.bias.normal_(0, 3)
    module.save_pretrained(folder)
    return folder


def whole(folder, samples):
    """The local model's logits, in one go."""
    with torch.no_grad():
        module = tf.Wav2Vec2ForCTC.from_pretrained(folder)
        return module(torch.tensor(samples, dtype=torch.float32)[None]).logits[0].numpy()


def noise(seconds, rate=RATE, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, round(seconds * rate)).astype("f4")


def wav(name, samples, rate=RATE):
    soundfile.write(name, samples, rate, "FLOAT")
    return str(name)


def rows_of(column):
    width = column.type.value_type.list_size
    return [row.values.flatten().to_numpy().reshape(-1, width) for row in column]


def run(model, paths, threads=1, **options):
    table = pa.table({"audio": paths}) if isinstance(paths, list) else paths
    return seqtool.apply(seqtool.Infer(model=model, **options), table, threads=threads)


def heard(model, *paths, **options):
    return rows_of(run(model, list(paths), **options)["logits"])


def assert_close(actual, expected, error=1e-4):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=error)
