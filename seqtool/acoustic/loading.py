"""Loads a CTC model and its tokens from their files, and refuses one that would give noise."""

import json
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
import transformers

from seqtool.acoustic import model_files
from seqtool.acoustic.network import Description
from seqtool.acoustic.pytorch import TorchForward, check_device, one_thread_each
from seqtool.arrays import Array
from seqtool.errors import DataError, SeqtoolError, UsageError, errors_from, first_line, quoted_list
from seqtool.storage.hub import quietly
from seqtool.storage.side_inputs import SideInput

_SAFELY = {"local_files_only": True, "trust_remote_code": False}
_ONLY_FOR_TRAINING = "masked_spec_embed"  # Many published models lack this weight.
# A whole number of frames, if a frame is 2^n samples, or three, five or fifteen times that.
_PROBE_SAMPLES = 15 * 1024
# LASR's convolutions are wide and unpadded: its frame k is centred at 40k + 72.5 ms, not 40k + 20.
_OFFSETS_MS = {"lasr_ctc": 52.5}


@contextmanager
def _reading(part: str) -> Iterator[None]:
    """Turns the many errors that transformers raises for unusable files into a DataError."""
    try:
        yield
    except (SeqtoolError, MemoryError):
        raise
    except UnpicklingError:
        raise DataError(f"its {part} are damaged, or hold code, which is never run") from None
    except Exception as error:
        raise DataError(f"its {part} cannot be loaded: {first_line(str(error))}") from None


def _config(folder: Path) -> Any:
    kind = json.loads((folder / model_files.CONFIG).read_bytes()).get("model_type")
    known = transformers.models.auto.modeling_auto.MODEL_FOR_CTC_MAPPING_NAMES
    if kind not in known:
        raise DataError(
            f"its type is {kind!r}, which is no CTC model that transformers has",
            f"those are {', '.join(known)}; a model's own code is never run",
        )
    return transformers.AutoConfig.from_pretrained(folder, **_SAFELY)


def _tokenizer(folder: Path, language: str | None) -> Any:
    if not model_files.matching(folder, model_files.VOCABULARIES):
        raise DataError(
            "it has no vocab.json or tokenizer.json",
            "give a model that was fine-tuned for CTC, with its processor saved beside it",
        )
    # A tokenizer of phones would otherwise need espeak, though it is given no text.
    options = {"do_phonemize": False, **_SAFELY}
    path = folder / "vocab.json"
    entries = json.loads(path.read_bytes()) if path.exists() else {}
    languages = [name for name, entry in entries.items() if isinstance(entry, dict)]
    if not languages:
        if language:
            raise UsageError("it has only one language", "leave `language=` out")
        return transformers.AutoTokenizer.from_pretrained(folder, **options)
    settings = transformers.models.auto.tokenization_auto.get_tokenizer_config(folder, **_SAFELY)
    language = language or settings.get("target_lang")
    if language not in languages:
        reason = f"it has no language {language!r}" if language else "it has several languages"
        raise UsageError(reason, f"give `language=` one of {quoted_list(languages)}")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, target_lang=language, **options)
    tokenizer.set_target_lang(language)  # Only this drops the added tokens of the saved language.
    return tokenizer


def _module(folder: Path, config: Any, language: str | None) -> Any:
    module, report = transformers.AutoModelForCTC.from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        attn_implementation=None,  # The config may name a kernel to download and run.
        weights_only=True,
        output_loading_info=True,
        **_SAFELY,
    )
    if missing := sorted(key for key in report["missing_keys"] if _ONLY_FOR_TRAINING not in key):
        raise DataError(
            f"it lacks the weights {quoted_list(missing, 3)}, so its logits would be random",
            "give a model that was fine-tuned for CTC",
        )
    if language:
        module.load_adapter(language, local_files_only=True)
    return module.eval()


def _input_kind(extractor: Any) -> str:
    if type(extractor) is not transformers.Wav2Vec2FeatureExtractor:
        return "spectrogram"
    return "normalised samples" if extractor.do_normalize else "samples"


def _fewest_samples(forward: TorchForward, noise: Array) -> int:
    """On fewer, PyTorch fails in all sorts of ways, and OpenVINO may fail on the next input too."""

    def gives_frames(count: int) -> bool:
        with suppress(RuntimeError, ValueError, IndexError):
            return bool(len(logits := forward(noise[:count])) and np.isfinite(logits).all())
        return False

    return bisect_left(range(len(noise)), True, 1, key=gives_frames)


def _describe(forward: TorchForward, tokenizer: Any, config: Any, is_adapted: bool) -> Description:
    # The stride is measured, since each kind of model stores it in different settings.
    rate = int(forward.extractor.sampling_rate)
    noise = np.random.default_rng(0).normal(0, 0.1, rate // 2 + _PROBE_SAMPLES).astype(np.float32)
    frames, classes = forward(noise[: rate // 2]).shape
    more = len(forward(noise)) - frames
    if more <= 0 or _PROBE_SAMPLES % more:
        raise DataError("the length of its frames cannot be measured")

    listed = set(tokenizer.get_vocab().values())
    tokens = [tokenizer.convert_ids_to_tokens(i) if i in listed else "" for i in range(classes)]
    # Training uses the padding class as the blank. The config has it for only one language.
    padding = tokenizer.pad_token_id if is_adapted else config.pad_token_id
    has_own_blank = hasattr(config, "blank_token_id")
    spaces = getattr(tokenizer, "word_delimiter_token", None), " "
    subwords = getattr(tokenizer, "backend_tokenizer", None)
    return Description(
        rate=rate,
        stride=_PROBE_SAMPLES // more,
        half_second_frames=frames,
        shortest=_fewest_samples(forward, noise[: rate // 2]),
        offset_ms=_OFFSETS_MS.get(config.model_type),
        takes=_input_kind(forward.extractor),
        tokens=tokens,
        config_blank=config.blank_token_id if has_own_blank else padding,
        tokenizer_blank=None if has_own_blank else tokenizer.pad_token_id,
        delimiter=next((tokens.index(x) for x in spaces if x and x in tokens), None),
        tokenizer=subwords.to_str() if subwords else None,
        language=getattr(tokenizer, "target_lang", None),
    )


@contextmanager
def unobtrusively() -> Iterator[None]:
    """Shows no logs, warnings or progress bars, and leaves the program's settings as they were."""

    def silent(make: Any, arguments: Any, options: Any) -> Any:
        return make(*arguments, **options | {"disable": True})

    before = transformers.logging.set_tqdm_hook(silent)
    try:
        with quietly(), one_thread_each():
            yield
    finally:
        transformers.logging.set_tqdm_hook(before)


def load_extractor(files: SideInput) -> Any:
    with unobtrusively(), errors_from(model_files.name_of(files)), _reading("settings"):
        folder = model_files.fetch_settings(files)
        return transformers.AutoFeatureExtractor.from_pretrained(folder, **_SAFELY)


def load_model(
    files: SideInput, language: str | None, device: str, dtype: str
) -> tuple[Description, TorchForward]:
    check_device(device)
    with unobtrusively(), errors_from(model_files.name_of(files)):
        # The small files are checked before the weights are downloaded.
        folder = model_files.fetch_settings(files)
        with _reading("settings"):
            config = _config(folder)
            tokenizer = _tokenizer(folder, language)
        extractor = load_extractor(files)
        model_files.fetch_weights(files, language)
        with _reading("weights"):
            forward = TorchForward(extractor, _module(folder, config, language), device, dtype)
            return _describe(forward, tokenizer, config, bool(language)), forward
