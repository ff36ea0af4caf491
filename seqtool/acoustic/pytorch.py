"""Runs a model with PyTorch."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from seqtool.arrays import Array
from seqtool.errors import SeqtoolError
from seqtool.kernels.pool import parse_device

_FRAME_COUNTERS = ("_get_feat_extract_output_lengths", "_get_subsampling_output_length")


def check_device(device: str) -> None:
    kind, number = parse_device(device)
    if kind == "cuda" and number >= (count := torch.cuda.device_count()):
        found = f"finds {count or 'no'} GPU" if torch.version.cuda else "was built without CUDA"
        raise SeqtoolError(f"{device} is not available: PyTorch {found}", "give `device='cpu'`")


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Restores PyTorch's thread count after calls of a `TorchForward`, which set it to 1. Running
    whole pieces in parallel uses the cores better, and gives the same result on any number."""
    before = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(before)


class WithoutPadding(torch.nn.Module):  # type: ignore[misc]
    """A model that takes its features in order, and gives [frames, classes]. A spectrogram may end
    in a column of padding, which must not become a frame."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module

    def forward(self, values: Any, mask: Any = None) -> Any:
        logits = self.module(values, attention_mask=mask).logits[0]
        counters = [getattr(self.module, x) for x in _FRAME_COUNTERS if hasattr(self.module, x)]
        return logits[: counters[0](mask.sum(-1))[0]] if counters and mask is not None else logits


class TorchForward:
    def __init__(self, extractor: Any, module: Any, device: str, dtype: str) -> None:
        self.extractor, self._module = extractor, WithoutPadding(module).eval().to(device)
        self._device, self._is_bfloat16 = device, dtype == "bfloat16"
        self._thread_local = threading.local()
        self._gpu_lock = nullcontext() if device == "cpu" else threading.Lock()

    def fresh_module(self) -> Any:
        """A copy of the model that shares its weights. Some remember their last input's length."""
        weights = [*self._module.parameters(), *self._module.buffers()]
        return copy.deepcopy(self._module, {id(each): each for each in weights})

    def __call__(self, samples: Array) -> Array:
        if torch.get_num_threads() != 1:
            torch.set_num_threads(1)
        if not hasattr(self._thread_local, "module"):
            self._thread_local.module = self.fresh_module()
        module, device = self._thread_local.module, self._device
        given = [torch.from_numpy(each) for each in extracted(self.extractor, samples)]
        precision = torch.autocast(parse_device(device)[0], torch.bfloat16, self._is_bfloat16)
        with self._gpu_lock, torch.inference_mode(), precision:
            try:
                logits: Array = module(*(each.to(device) for each in given)).float().cpu().numpy()
            except torch.OutOfMemoryError:
                raise SeqtoolError(f"{device} has too little free memory") from None
        return logits


def extracted(extractor: Any, samples: Array) -> list[Array]:
    """The network's inputs: the samples or their spectrogram, and the spectrogram's mask."""
    features = extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="np")
    mask = features.pop("attention_mask", None)
    [values] = features.values()
    return [values] if mask is None or values.ndim == 2 else [values, mask]
