"""Downloads files from the Hugging Face hub, only ever for a name that the user gave."""

import logging
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from seqtool.errors import SeqtoolError, UsageError, first_line

_HUB = "hf://"
_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


def hub_name(given: str, option: str, example: str, needs_owner: bool = True) -> str:
    """The name on the hub for what is no local path. A mistyped path must not be sent there."""
    name = given.removeprefix(_HUB)
    is_file_name = name == given and name.endswith((".json", ".model"))
    if not _NAME.fullmatch(name) or is_file_name or (needs_owner and "/" not in name):
        remedy = f"a model on the hub has a name such as {example}"
    elif name == given and os.path.isdir(os.path.dirname(name)):
        remedy = f"for the hub's model of that name, give `{option}={_HUB}{name}`"
    else:
        return name
    raise UsageError("there is no such folder or file", remedy, given)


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


def download(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """Downloads the matching files and returns their folder."""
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
