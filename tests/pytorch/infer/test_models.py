import json
import os
import pickle
import shutil
from pathlib import Path

import huggingface_hub
import pyarrow as pa
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers as tf

import seqtool
from seqtool.layouts.model_metadata import ModelMetadata, stored_model
from tests.helpers.running import advice_of, error_of, refused, result, save
from tests.pytorch.infer import tiny
from tests.pytorch.infer.tiny import LAYERS, TOKENS, WAVEFORM, assert_close, heard, noise, run, wav

ADAPTER = {"add_adapter": True, "num_adapter_layers": 1}
STABLE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True}
STRIDES = {name: getattr(tf.Wav2Vec2Config(), name) for name in ("conv_stride", "conv_kernel")}
ENCODER = LAYERS | {"subsampling_conv_channels": 4}
# Each with its feature extractor, and the frame length that its strides multiply to.
KINDS = {
    "wav2vec2": ("wav2vec2", WAVEFORM, None, 20),
    "layer norm": ("wav2vec2", WAVEFORM | STABLE | ADAPTER, None, 40),
    "hubert": ("hubert", WAVEFORM, None, 20),
    "wavlm": ("wavlm", WAVEFORM, None, 20),
    "data2vec": ("data2vec-audio", WAVEFORM, None, 20),
    "conformer": (
        "wav2vec2-conformer",
        WAVEFORM | {"position_embeddings_type": "rotary"},
        None,
        20,
    ),
    "sew": ("sew", WAVEFORM | STRIDES, None, 20),
    "sew-d": ("sew-d", WAVEFORM | STRIDES, None, 20),
    "unispeech": ("unispeech", WAVEFORM, None, 20),
    "unispeech-sat": ("unispeech-sat", WAVEFORM, None, 20),
    "bert": ("wav2vec2-bert", LAYERS | ADAPTER | {"vocab_size": 8}, "SeamlessM4T", 40),
    "parakeet": (
        "parakeet_ctc",
        {"encoder_config": ENCODER, "vocab_size": 8, "pad_token_id": 7},
        "Parakeet",
        80,
    ),
    "lasr": ("lasr_ctc", {"encoder_config": ENCODER, "vocab_size": 8}, "Lasr", 40),
}


def note_of(model, **options):
    table = run(model, pa.table({"audio": pa.array([], pa.string())}), **options)
    return stored_model(table.schema.field("logits"))


def edit(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def refusal(model, options="", status=1):
    return refused(f"infer {save({'audio': ['a.wav']})} --model {model} {options}", status)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model_gives_transformers_own_logits(kind):
    type_, settings, extractor, frame_ms = KINDS[kind]
    extractor = extractor and getattr(tf, f"{extractor}FeatureExtractor")()
    tokenizer = tiny.subwords() if kind == "parakeet" else None
    torch.manual_seed(0)
    _, logits = tiny.save("m", tf.AutoConfig.for_model(type_, **settings), extractor, tokenizer)
    sounds = [noise(seconds) for seconds in (1.013, 0.5, 3.2, 31.017, 0.03, 0.002)]
    paths = [wav(f"{i}.wav", sound) for i, sound in enumerate(sounds)]
    # Tracing freezes a length in these, so the default must turn to PyTorch.
    for kernel in ("torch", None if kind in ("conformer", "sew", "sew-d") else "openvino"):
        table = run("m", paths, threads=2, on_error="null", kernel=kernel)
        *short, long = tiny.rows_of(table["logits"][:4])
        for actual, sound in zip(short, sounds, strict=False):
            assert_close(actual, logits(sound), 1e-4 if kernel == "torch" else 2e-3)
        assert long.shape == logits(sounds[3]).shape
        assert "too short" in table["error"][5].as_py()
        assert stored_model(table.schema.field("logits")).frame_ms == frame_ms


def test_two_blanks_are_refused_until_one_is_chosen(model):
    shutil.copytree(model, "m")
    edit("m/config.json", pad_token_id=1)
    error = error_of(f"infer {save({'audio': [wav('a.wav', noise(1))]})} --model m")
    assert advice_of(error) == ["--blank 1", "--blank 0"]
    for blank in (1, 0):
        table = result(f"infer in.parquet --model m --blank {blank}")
        assert stored_model(table.schema.field("logits")).blank == blank


def test_lasrs_frames_have_the_times_of_the_samples_that_they_depend_on():
    config = tf.AutoConfig.for_model("lasr_ctc", **KINDS["lasr"][1])
    config.encoder_config.num_hidden_layers = 0
    torch.manual_seed(0)
    _, logits = tiny.save("m", config, tf.LasrFeatureExtractor())
    quiet, heard_at = noise(1) / 100, []
    for place in range(0, len(quiet), 40):
        clicked = quiet.copy()
        clicked[place] = 1
        if (logits(clicked)[10] != logits(quiet)[10]).any():
            heard_at.append(place / 16)
    note = note_of("m", kernel="torch")
    middle = 10.5 * note.frame_ms + note.offset_ms
    assert middle == pytest.approx((heard_at[0] + heard_at[-1]) / 2, abs=3)


def test_the_note_has_a_token_for_every_class_and_the_blank_of_training():
    tokenizer = tiny.characters(
        "m", ["a", "|", "[UNK]", "[PAD]"], unk_token="[UNK]", pad_token="[PAD]"
    )
    config = tf.Wav2Vec2Config(**WAVEFORM | {"vocab_size": 7, "pad_token_id": 3})
    tiny.save("m", config, tokenizer=tokenizer)
    tokens = "a", "|", "[UNK]", "[PAD]", "<s>", "</s>", ""
    assert note_of("m") == ModelMetadata(tokens, blank=3, delimiter=1, frame_ms=20)

    config.vocab_size = 4  # Narrower than the tokenizer with its added tokens.
    tiny.save("m", config, tokenizer=tokenizer)
    assert note_of("m").tokens == tokens[:4]
    edit("m/config.json", pad_token_id=4)
    assert "its blank, pad_token_id, is 4" in refusal("m")


def test_the_note_of_a_subword_model_can_split_text():
    config = tf.ParakeetCTCConfig(**KINDS["parakeet"][1])
    tiny.save("m", config, tf.ParakeetFeatureExtractor(), tiny.subwords())
    note = note_of("m")
    assert (note.tokens[-2:], note.blank, note.delimiter) == (("▁ab", "<pad>"), 7, None)
    assert tokenizers.Tokenizer.from_str(note.tokenizer).encode("ab a").ids == [6, 4]


def test_a_language_has_its_own_adapter_and_tokens():
    french = ["é", "|", "<unk>", "<s>", "</s>", "<pad>"]
    nested = {
        name: {t: i for i, t in enumerate(ts)} for name, ts in [("eng", TOKENS), ("fra", french)]
    }
    config = tf.Wav2Vec2Config(**WAVEFORM | STABLE, adapter_attn_dim=4)
    module, logits = tiny.save(
        "m", config, tokenizer=tiny.characters("m", nested, target_lang="eng")
    )
    english = logits(noise(1))
    module.lm_head = torch.nn.Linear(16, len(french))
    adapter = {name: each.data.normal_() for name, each in module._get_adapters().items()}
    safetensors.torch.save_file(adapter, "m/adapter.fra.safetensors")

    assert_close(heard("m", wav("a.wav", noise(1)))[0], english)
    assert_close(heard("m", "a.wav", language="fra")[0], logits(noise(1)))
    assert note_of("m", language="fra") == ModelMetadata(tuple(french), 5, 1, 20)
    assert "--language one of 'eng', 'fra'" in refusal("m", "--language de", 2)


def test_a_model_of_one_language_takes_no_other(model):
    assert "leave --language out" in refusal(model, "--language fra", 2)


def test_neither_a_decoder_nor_a_phonemizer_is_needed(model):
    shutil.copytree(model, "m")
    edit("m/preprocessor_config.json", processor_class="Wav2Vec2ProcessorWithLM")
    edit("m/tokenizer_config.json", processor_class="Wav2Vec2ProcessorWithLM")
    assert note_of("m").tokens == tuple(TOKENS)
    edit(
        "m/tokenizer_config.json", tokenizer_class="Wav2Vec2PhonemeCTCTokenizer", do_phonemize=True
    )
    assert note_of("m").tokens == tuple(TOKENS)


def test_what_would_give_noise_is_refused():
    tiny.save("m", tf.Wav2Vec2Config(**WAVEFORM), kind=tf.AutoModel)
    assert "lacks the weights 'lm_head.bias', 'lm_head.weight'" in refusal("m")
    os.remove("m/vocab.json")
    assert "no vocab.json" in refusal("m")
    tf.WhisperConfig().save_pretrained("m")
    assert "'whisper', which is no CTC model" in refusal("m")


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_no_code_of_a_model_runs(model):
    shutil.copytree(model, "m")
    Path("m/own.py").write_text("import os; os.mkdir('ran')")
    kinds = "AutoConfig", "AutoModelForCTC", "AutoFeatureExtractor"
    for name in ("config", "preprocessor_config"):
        edit(f"m/{name}.json", auto_map=dict.fromkeys(kinds, "own.Own"))
    edit("m/tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Own", None]})
    edit("m/config.json", attn_implementation="someone/kernel")
    assert note_of("m").tokens == tuple(TOKENS)

    os.remove("m/model.safetensors")
    Path("m/pytorch_model.bin").write_bytes(pickle.dumps(Payload(), 2))
    assert "hold code, which is never run" in refusal("m")
    edit("m/config.json", model_type="own")
    assert "own code is never run" in refusal("m")
    assert not os.path.exists("ran")


@pytest.mark.parametrize("name", ["models/typo", "./a/b", "/a/b", "a/b/c", "typo", "~/a", "''"])
def test_a_mistyped_folder_is_not_sent_to_the_hub(name):
    os.mkdir("models")
    assert "there is no such folder" in refusal(name, status=2)


def test_only_the_files_that_are_needed_are_fetched_and_all_of_one_commit(model, monkeypatch):
    shutil.copytree(model, "hub")
    torch.save(safetensors.torch.load_file("hub/model.safetensors"), "hub/pytorch_model.bin")
    Path("hub/own.py").touch()
    revisions = []

    def download(name, revision, allow_patterns):
        assert name == "owner/name" and huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
        revisions.append(revision)
        os.makedirs(commit, exist_ok=True)
        for path in (path for pattern in allow_patterns for path in Path("hub").glob(pattern)):
            shutil.copy(path, commit)
        return os.path.abspath(commit)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    table = save({"audio": [wav("a.wav", noise(1))]})
    commit = "1" * 40
    first = result(f"infer {table} --model owner/name")
    assert revisions[0] is None and set(revisions[1:]) == {commit}
    assert not {"own.py", "pytorch_model.bin"} & set(os.listdir(commit))

    commit = "2" * 40
    os.remove("hub/model.safetensors")
    os.mkdir("owner")
    assert "give --model hf://owner/name" in refused(f"infer {table} --model owner/name", 2)
    assert result(f"infer {table} --model hf://owner/name") == first
    assert "pytorch_model.bin" in os.listdir(commit)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu(model):
    assert "cuda is not available" in refusal(model, "--device cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_on_a_gpu(model):
    [logits] = heard(model, wav("a.wav", noise(70)), device="cuda", threads=3)
    assert_close(logits, tiny.whole(model, noise(70)), 0.02)


def test_a_programs_own_settings_stay(model):
    before = torch.get_num_threads(), tf.logging.get_verbosity()
    shutil.copytree(model, "m")
    heard("m", wav("a.wav", noise(1)))
    assert (torch.get_num_threads(), tf.logging.get_verbosity()) == before
    with pytest.raises(seqtool.UsageError, match="no language's code"):
        seqtool.Infer(model="m", language="*")
