"""Runs a model on one stretch of samples. Nothing is batched, so nothing is padded."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import torch

from seqtool.arrays import Array
from seqtool.errors import DataError, SeqtoolError

# A whole number of frames, if a frame is 2^n samples, or three, five or fifteen times that.
_PROBE_SAMPLES = 15 * 1024


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Restores PyTorch's thread count after calls of `Network.logits`, which set it to 1. Running
    whole pieces in parallel uses the cores better, and gives the same result on any number."""
    before = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Network:
    """A model with its feature extractor. Its frames are `stride` samples apart."""

    def __init__(self, extractor: Any, module: Any, device: str) -> None:
        self._extractor, self._module, self._device = extractor, module.to(device), device
        self._thread_local = threading.local()
        self._gpu_lock = nullcontext() if device == "cpu" else threading.Lock()
        self.rate = int(extractor.sampling_rate)

        # The stride is measured, since each kind of model stores it in different settings.
        noise = np.random.default_rng(0).normal(0, 0.1, self.rate // 2 + _PROBE_SAMPLES)
        samples = noise.astype(np.float32)
        self._probe_frames, self.classes = self._forward(samples[: self.rate // 2]).shape
        more = len(self._forward(samples)) - self._probe_frames
        if more <= 0 or _PROBE_SAMPLES % more:
            raise DataError("the length of its frames cannot be measured")
        self.stride = _PROBE_SAMPLES // more

    def _thread_module(self) -> Any:
        """Returns this thread's copy of the model (with shared weights), as some keep state."""
        if not hasattr(self._thread_local, "module"):
            weights = [*self._module.parameters(), *self._module.buffers()]
            self._thread_local.module = copy.deepcopy(
                self._module, {id(each): each for each in weights}
            )
        return self._thread_local.module

    def _forward(self, samples: Array) -> Array:
        if torch.get_num_threads() != 1:
            torch.set_num_threads(1)
        module = self._thread_module()
        features = self._extractor(samples, sampling_rate=self.rate, return_tensors="pt")
        with self._gpu_lock, torch.inference_mode():
            try:
                logits: Array = module(**features.to(self._device)).logits[0].cpu().numpy()
            except torch.OutOfMemoryError:
                raise SeqtoolError(f"{self._device} has too little free memory") from None
        return logits

    def _forward_if_long_enough(self, samples: Array) -> Array:
        """Raises DataError for too few samples, on which models fail in all sorts of ways. A
        spectrogram model needs two windows to compute its variance."""
        if self._extractor.feature_size == 1 or len(samples) >= self.rate // 25:
            with suppress(RuntimeError, ValueError, IndexError):
                if len(logits := self._forward(samples)):
                    return logits
        length = 1000 * len(samples) / self.rate
        raise DataError(f"it is only {length:.3g} ms long, which is too short for the model")

    def logits(self, samples: Array) -> Array:
        """Returns [frames, classes] for mono samples at `rate`. Any thread may call it."""
        beyond_probe = len(samples) - self.rate // 2
        logits = (self._forward if beyond_probe >= 0 else self._forward_if_long_enough)(samples)
        if not np.isfinite(logits).all():
            raise DataError("the model gives NaN or infinity for it")
        if abs(len(logits) - self._probe_frames - beyond_probe / self.stride) > 1:
            raise SeqtoolError("the model's frames are not evenly spaced, so they have no times")
        return logits
