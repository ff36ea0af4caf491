"""Runs an exported model with OpenVINO. For a model of samples, that needs no PyTorch."""

import threading
from collections.abc import Callable

import numpy as np

from seqtool.arrays import Array
from seqtool.kernels.external.openvino import runtime
from seqtool.parallel import usable_cores

_VARIANCE_FLOOR = 1e-7  # As in transformers' Wav2Vec2FeatureExtractor.


def has_bfloat16() -> bool:
    return "BF16" in runtime()[1].get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def waveform_inputs(normalises: bool, samples: Array) -> list[Array]:
    if normalises:
        samples = (samples - samples.mean()) / np.sqrt(samples.var() + _VARIANCE_FLOOR)
    return [samples[None]]


class OpenVinoForward:
    """Each calling thread computes its piece alone, so the result is the same on any number."""

    def __init__(
        self, graph: str, weights: memoryview, inputs_of: Callable[[Array], list[Array]], dtype: str
    ) -> None:
        settings = {
            "INFERENCE_PRECISION_HINT": {"float32": "f32", "bfloat16": "bf16"}[dtype],
            "NUM_STREAMS": usable_cores(),
            "INFERENCE_NUM_THREADS": usable_cores(),
            "ENABLE_CPU_PINNING": False,
        }
        openvino, core = runtime()
        # OpenVINO goes on using this memory, but does not keep it alive.
        self._weights = openvino.Tensor(np.frombuffer(weights, np.uint8), shared_memory=True)
        model = core.read_model(graph.encode(), self._weights)
        self._compiled = core.compile_model(model, "CPU", settings)
        self._inputs_of, self._thread_local = inputs_of, threading.local()

    def __call__(self, samples: Array) -> Array:
        if not hasattr(self._thread_local, "request"):
            self._thread_local.request = self._compiled.create_infer_request()
        logits: Array = self._thread_local.request.infer(self._inputs_of(samples))[0]
        return logits
