"""Reads what `torch.save` writes: a tensor, or a dict or list of tensors."""

import re
import sys
import warnings
import zipfile
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.errors import DataError, SeqtoolError, damaged, first_line
from seqtool.formats.arrays.one_row import MOST_PARTS, is_length
from seqtool.formats.arrays.stored import Read, StoredArray, check_shape, path_of

_TYPES = re.compile(r"bool|bfloat16|float(16|32|64)|u?int(8|16|32|64)")
_SAVE_TENSORS = "save a tensor, or a dict of tensors by their ids"


def _torch() -> Any:
    try:
        import torch
    except ImportError:
        raise SeqtoolError(
            "a .pt file needs PyTorch", "install seqtool with its extra `torch`"
        ) from None
    # Before this version, a file can get past `weights_only`.
    if torch.__version__ < "2.10":
        raise SeqtoolError(
            f"PyTorch {torch.__version__} cannot read it safely", "install 2.10 or later"
        )
    # PyTorch warns about pickles that it then refuses anyway.
    warnings.filterwarnings(
        "ignore", module=r"torch\.(serialization|_weights_only_unpickler|_utils)"
    )
    return torch


torch = _torch()


def _type(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _can_be_mapped(path: str) -> bool:
    """Whether the file is an uncompressed zip. PyTorch would map compressed bytes as values."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return not any(member.compress_type for member in archive.infolist())
    return False


def _load(file: pa.NativeFile) -> Any:
    try:
        with path_of(file) as path:
            return torch.load(path, "cpu", weights_only=True, mmap=_can_be_mapped(path))
    except (SeqtoolError, MemoryError):
        raise
    except Exception as error:  # PyTorch's messages advise turning the protection off.
        if "torch._dynamo" in str(error) and "torch._dynamo" not in sys.modules:
            import_module("torch._dynamo")  # A jagged tensor needs it, and it takes a second.
            return _load(file)
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            reason = f"it holds the pickled {named[1]}, which could run code and is never loaded"
            raise DataError(reason, _SAVE_TENSORS) from None
        cause = "" if "weights_only" in str(error) else first_line(str(error)).partition(". ")[0]
        reason = "it is damaged, or is not tensors from torch.save"
        raise DataError(f"{reason}: {cause}" if cause else reason) from None


def _tensors(file: pa.NativeFile) -> tuple[dict[str | None, Any], list[StoredArray]]:
    """Return the file's tensors by their keys, and any plain numbers that are their lengths."""
    saved = _load(file)
    if not isinstance(saved, dict):
        saved = dict(enumerate(saved)) if isinstance(saved, list | tuple) else {None: saved}
    saved = {key if key is None else str(key): entry for key, entry in saved.items()}
    # A text or a number beside the tensors, such as a sampling rate, is not a row.
    tensors = {k: v for k, v in saved.items() if not isinstance(v, str | int | float)}
    if not tensors:
        raise DataError("it holds no tensors", _SAVE_TENSORS)
    for key, tensor in tensors.items():
        if not isinstance(tensor, torch.Tensor):
            what = "it holds" if key is None else f"its entry {key!r} is"
            raise DataError(f"{what} a {type(tensor).__name__}", _SAVE_TENSORS)
        if tensor.layout != torch.strided and not tensor.is_nested:
            raise DataError("it holds a sparse tensor", "save plain ones")
        if tensor.is_meta:
            raise DataError("it holds a tensor of the meta device, which has no values")
        if not _TYPES.fullmatch(_type(tensor)):
            raise DataError(f"it holds {_type(tensor)}", "save it as float32")
        if not tensor.is_nested:
            check_shape(tuple(tensor.shape))
    lengths = [
        StoredArray(key, np.array(number).dtype, (), partial(_number, number))
        for key, number in saved.items()
        if type(number) in (int, float) and any(is_length(key, of or "") for of in tensors)
    ]
    return tensors, lengths


def _number(number: float, file: object) -> Array:
    return np.array(number)


def _stored_array(key: str | None, tensor: Any, read: Read) -> StoredArray:
    dtype = np.dtype("float32" if _type(tensor) == "bfloat16" else _type(tensor))
    if not tensor.is_nested:
        return StoredArray(key, dtype, tuple(tensor.shape), read)
    try:
        shapes = [tuple(part.shape) for part in tensor.unbind()]
    except RuntimeError as error:
        raise damaged(
            f"a nested tensor points outside its values ({first_line(str(error))})"
        ) from None
    if len({shape[1:] for shape in shapes}) != 1 or () in shapes:
        raise DataError("it holds a nested tensor that is not ragged in its first axis alone")
    lengths = np.array([shape[0] for shape in shapes])
    check_shape(shape := (int(lengths.sum()), *shapes[0][1:]))
    return StoredArray(key, dtype, shape, read, lengths=lengths)


def _values(tensor: Any, file: object = None) -> Array:
    tensor = torch.cat(tensor.unbind()) if tensor.is_nested else tensor
    values: Array = (tensor.float() if _type(tensor) == "bfloat16" else tensor).numpy(force=True)
    return values


def _read_again(key: str | None, file: pa.NativeFile) -> Array:
    return _values(_tensors(file)[0][key])


def list_pt(file: pa.NativeFile) -> list[StoredArray]:
    tensors, lengths = _tensors(file)
    # A folder may hold very many one-row files, so the tensors of such a file are not kept.
    is_kept = len(tensors) > MOST_PARTS
    return [
        _stored_array(
            key, tensor, partial(_values, tensor) if is_kept else partial(_read_again, key)
        )
        for key, tensor in tensors.items()
    ] + lengths
