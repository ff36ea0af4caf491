"""The folder that Hugging Face's `save_to_disk` writes."""

import json
import os
from pathlib import Path
from typing import Any

from seqtool.errors import DataError, UsageError, quoted_list


def _entry(path: Path, key: str) -> Any:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise DataError("it is damaged: it is not JSON", source=str(path)) from None
    return content.get(key) if isinstance(content, dict) else None


def _is_split(folder: Path) -> bool:
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def refuse_replacing(path: str) -> None:
    """Refuses --in-place, after which `datasets` would fail on new columns or use stale caches."""
    if path.endswith(".arrow") and _is_split(Path(path).parent):
        raise UsageError(
            "--in-place would break the saved dataset that it is part of", "give -o instead", path
        )


def _files_of_split(folder: Path) -> list[str]:
    """The files that state.json lists. Others, cache-*.arrow, are results of `map` and `filter`."""
    state = folder / "state.json"
    try:
        names = [each["filename"] for each in _entry(state, "_data_files")]
        is_valid = all(os.path.basename(name) == name for name in names)
    except (KeyError, TypeError):
        is_valid = False
    if not is_valid:
        raise DataError("it is damaged: it does not list the dataset's files", source=str(state))
    if not names:
        raise DataError("it is a saved dataset without rows", source=str(folder))
    if missing := [name for name in names if not (folder / name).is_file()]:
        raise DataError(
            f"it lacks {quoted_list(missing)}, of those in state.json", source=str(folder)
        )
    return names


def files_of_saved_dataset(folder_path: str) -> list[str] | None:
    """The dataset's Arrow files in order, relative to the folder. None for any other folder."""
    folder = Path(folder_path)
    if _is_split(folder):
        return _files_of_split(folder)
    if not (index := folder / "dataset_dict.json").is_file():
        return None
    splits = _entry(index, "splits")
    if not splits or not isinstance(splits, list):
        raise DataError("it lists no splits", source=str(index))
    folders = [folder / os.path.basename(str(split)) for split in splits]
    if len(folders) > 1:
        raise DataError(
            "it holds several splits of a dataset",
            f"name those that you want: {quoted_list(list(map(str, folders)))}",
            folder_path,
        )
    return [f"{folders[0].name}/{name}" for name in _files_of_split(folders[0])]
