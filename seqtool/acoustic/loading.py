"""Loads a CTC model and its tokens from their files, and refuses one that would give noise."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NamedTuple

import torch
import transformers

from seqtool.acoustic import model_files
from seqtool.acoustic.network import Network, one_thread_each
from seqtool.errors import DataError, SeqtoolError, UsageError, errors_from, first_line, quoted_list
from seqtool.kernels.pool import parse_device
from seqtool.layouts.model_metadata import ModelMetadata
from seqtool.storage.hub import quietly
from seqtool.storage.side_inputs import SideInput

_SAFELY = {"local_files_only": True, "trust_remote_code": False}
_ONLY_FOR_TRAINING = "masked_spec_embed"  # Many published models lack this weight.


class Model(NamedTuple):
    network: Network
    metadata: ModelMetadata
    language: str | None  # The chosen language, if the model has several.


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


def _check_device(device: str) -> None:
    kind, number = parse_device(device)
    if kind == "cuda" and number >= (count := torch.cuda.device_count()):
        found = f"finds {count or 'no'} GPU" if torch.version.cuda else "was built without CUDA"
        raise SeqtoolError(f"{device} is not available: PyTorch {found}", "give `device='cpu'`")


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


def _metadata(tokenizer: Any, config: Any, network: Network, language: str | None) -> ModelMetadata:
    listed = set(tokenizer.get_vocab().values())
    tokens = tuple(
        tokenizer.convert_ids_to_tokens(i) if i in listed else "" for i in range(network.classes)
    )
    # Training uses the padding class as the blank. The config has it for only one language.
    padding = tokenizer.pad_token_id if language else config.pad_token_id
    blank = getattr(config, "blank_token_id", padding)
    if blank not in range(len(tokens)):
        raise DataError(f"its blank, pad_token_id, is {blank}: not one of {len(tokens)} classes")
    spaces = getattr(tokenizer, "word_delimiter_token", None), " "
    delimiter = next((tokens.index(space) for space in spaces if space and space in tokens), None)
    subwords = getattr(tokenizer, "backend_tokenizer", None)
    frame_ms = 1000 * network.stride / network.rate
    return ModelMetadata(
        tokens, blank, delimiter, frame_ms, subwords.to_str() if subwords else None
    )


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    def silent(make: Any, arguments: Any, options: Any) -> Any:
        return make(*arguments, **options | {"disable": True})

    before = transformers.logging.set_tqdm_hook(silent)
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(before)


def load_model(files: SideInput, language: str | None, device: str) -> Model:
    _check_device(device)
    name = model_files.name_of(files)
    with quietly(), _without_progress_bars(), one_thread_each(), errors_from(name):
        # The small files are checked before the weights are downloaded.
        folder = model_files.fetch_settings(files)
        with _reading("settings"):
            config = _config(folder)
            tokenizer = _tokenizer(folder, language)
            extractor = transformers.AutoFeatureExtractor.from_pretrained(folder, **_SAFELY)
        model_files.fetch_weights(files, language)
        with _reading("weights"):
            network = Network(extractor, _module(folder, config, language), device)
        metadata = _metadata(tokenizer, config, network, language)
    return Model(network, metadata, getattr(tokenizer, "target_lang", None))
