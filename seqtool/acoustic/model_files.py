"""Finds a model's files, in a folder or on the hub.

transformers only ever gets a folder. Given a name, it would ask the hub to convert a model that has
no safetensors.
"""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from seqtool.errors import UsageError
from seqtool.storage.hub import download, hub_name
from seqtool.storage.local import LocalPath
from seqtool.storage.side_inputs import SideInput

CONFIG = "config.json"
VOCABULARIES = ("vocab.json", "tokenizer.json", "tokenizer.model", "spiece.model")
_SETTINGS = (
    CONFIG,
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    *VOCABULARIES,
)


def _weights(language: str | None) -> list[tuple[list[str], list[str]]]:
    """Returns file patterns for each part of the weights: safetensors, and the older fallback."""
    parts = [(["model*.safetensors", "model.safetensors.index.json"], ["pytorch_model*.bin*"])]
    if language:
        parts.append(([f"adapter.{language}.safetensors"], [f"adapter.{language}.bin"]))
    return parts


def matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def _digest(folder: Path, language: str | None) -> str:
    paths = matching(folder, _SETTINGS)
    for safe, older in _weights(language):
        paths += matching(folder, safe) or matching(folder, older)
    whole = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as file:
            whole.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def find_model(given: str, language: str | None) -> SideInput:
    """Identifies a local model by its config.json's absolute path and a digest of its files, and a
    hub model by its name and commit."""
    if os.path.isdir(given):
        folder = Path(os.path.abspath(given))
        if not (folder / CONFIG).is_file():
            remedy = "give the folder that save_pretrained wrote"
            raise UsageError(f"it has no {CONFIG}", remedy, given)
        return SideInput(
            str(folder / CONFIG),
            _digest(folder, language),
            b"",
            location=LocalPath(str(folder / CONFIG)),
        )
    if os.path.exists(given):
        raise UsageError("it is a file", "give `model=` the folder that holds it", given)
    name = hub_name(given, "model", "facebook/wav2vec2-base-960h")
    return SideInput(name, download(name, None, _SETTINGS).name, b"")


def name_of(model: SideInput) -> str:
    return os.path.dirname(model.name) if os.path.isabs(model.name) else model.name


def fetch_settings(model: SideInput) -> Path:
    """Returns the folder with the model's settings, downloading them if necessary."""
    if os.path.isabs(model.name):
        return Path(model.name).parent
    return download(model.name, model.digest, _SETTINGS)


def fetch_weights(model: SideInput, language: str | None) -> None:
    """Downloads a hub model's weights to the folder of its settings, in one format only."""
    if not os.path.isabs(model.name):
        for safe, older in _weights(language):
            if not matching(download(model.name, model.digest, safe), safe):
                download(model.name, model.digest, older)
