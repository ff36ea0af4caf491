"""Finds a model's files, in a folder or on the hub. Nothing else here uses the network."""

import hashlib
import logging
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from seqtool.errors import SeqtoolError, UsageError, first_line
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
_HUB = "hf://"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def _weights(language: str | None) -> list[tuple[list[str], list[str]]]:
    """Returns file patterns for each part of the weights: safetensors, and the older fallback."""
    parts = [(["model*.safetensors", "model.safetensors.index.json"], ["pytorch_model*.bin*"])]
    if language:
        parts.append(([f"adapter.{language}.safetensors"], [f"adapter.{language}.bin"]))
    return parts


def matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


@contextmanager
def quietly() -> Iterator[None]:
    """Silences the Hugging Face libraries' logs and warnings."""
    loggers = [logging.getLogger(name) for name in ("transformers", "huggingface_hub")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _download(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """Downloads the matching files and returns their folder. transformers only ever gets the
    folder: given a name, it would ask the hub to convert a model that has no safetensors."""
    from huggingface_hub import constants, errors, snapshot_download, utils

    no_telemetry = patch.object(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    try:
        with quietly(), no_telemetry, utils.disable_progress_bars():
            return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    except errors.RepositoryNotFoundError:
        raise UsageError(
            "it is neither a folder nor a model that the hub will give you",
            "check the name; a private or gated model needs `hf auth login`",
            name,
        ) from None
    except Exception as error:  # The hub's errors share no base class with its HTTP library's.
        reason = f"it is no folder, and cannot be downloaded ({first_line(str(error))})"
        raise SeqtoolError(reason, source=name) from None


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
    name = given.removeprefix(_HUB)
    if not _HUB_NAME.fullmatch(name):
        remedy = "a model on the hub has a name such as facebook/wav2vec2-base-960h"
        raise UsageError("there is no such folder", remedy, given)
    if name == given and os.path.isdir(os.path.dirname(name)):
        remedy = f"for the hub's model of that name, give `model={_HUB}{name}`"
        raise UsageError("there is no such folder", remedy, given)
    return SideInput(name, _download(name, None, _SETTINGS).name, b"")


def name_of(model: SideInput) -> str:
    return os.path.dirname(model.name) if os.path.isabs(model.name) else model.name


def fetch_settings(model: SideInput) -> Path:
    """Returns the folder with the model's settings, downloading them if necessary."""
    if os.path.isabs(model.name):
        return Path(model.name).parent
    return _download(model.name, model.digest, _SETTINGS)


def fetch_weights(model: SideInput, language: str | None) -> None:
    """Downloads a hub model's weights to the folder of its settings, in one format only."""
    if not os.path.isabs(model.name):
        for safe, older in _weights(language):
            if not matching(_download(model.name, model.digest, safe), safe):
                _download(model.name, model.digest, older)
