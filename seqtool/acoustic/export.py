"""Converts a PyTorch model for OpenVINO, and checks that both give the same logits."""

from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import torch

from seqtool.acoustic.export_cache import mapped
from seqtool.acoustic.openvino import OpenVinoForward
from seqtool.acoustic.pytorch import TorchForward, extracted
from seqtool.arrays import Array
from seqtool.errors import first_line
from seqtool.kernels.external.openvino import runtime

_TRACED_SECONDS = 2.0057
# Tracing may freeze a length, so these are shorter and longer, with and without padding.
_CHECKED_SECONDS = (0.31, 1.013, 2.56, 2.571, 9.7)
# The most by which a logit may differ: absolutely, and as a share of the largest logit.
_TOLERANCE, _RELATIVE_TOLERANCE = 0.05, 0.002


class ExportError(Exception):
    """The model cannot be exported, and another attempt would fail too."""


def _test_sound(seconds: float, rate: int) -> Array:
    """Noise that swells and fades about as syllables do."""
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(len(time)).normal(0, 0.1, len(time))
    return (noise * (1.1 + np.sin(20 * time))).astype(np.float32)


def _converted(forward: TorchForward) -> Any:
    """Uses the front end itself, since `convert_model` may send telemetry."""
    openvino = runtime()[0]
    from openvino.frontend import FrontEndManager
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder
    from openvino.passes import ConstantFolding

    rate = forward.extractor.sampling_rate
    example = extracted(forward.extractor, _test_sound(_TRACED_SECONDS, rate))
    tensors = tuple(map(torch.from_numpy, example))
    decoder = TorchScriptPythonDecoder(forward.fresh_module(), example_input=tensors)
    front_end = FrontEndManager().load_by_framework("pytorch")
    loaded = front_end.load(decoder)
    for place, array in zip(loaded.get_inputs(), example, strict=True):
        loaded.set_partial_shape(place, openvino.PartialShape([1, -1, *array.shape[2:]]))
        loaded.set_element_type(place, openvino.Type(array.dtype))
    model = front_end.convert(loaded)
    ConstantFolding().run_on_model(model)  # Or every run would, as it compiles.
    return model


def _check(exported: OpenVinoForward, forward: TorchForward) -> None:
    for seconds in _CHECKED_SECONDS:
        sound = _test_sound(seconds, forward.extractor.sampling_rate)
        actual, expected = exported(sound), forward(sound)
        limit = min(_TOLERANCE, _RELATIVE_TOLERANCE * np.abs(expected).max())
        if actual.shape != expected.shape or not np.abs(actual - expected).max() <= limit:
            raise ExportError(f"its logits for {seconds} s of sound differ from PyTorch's")


def _serialized(model: Any, weights: Path) -> str:
    with NamedTemporaryFile("r", encoding="utf-8", suffix=".xml") as graph:
        try:
            runtime()[0].serialize(model, graph.name, str(weights))
        except RuntimeError as error:
            raise OSError(first_line(str(error))) from None
        return graph.read()


def export(forward: TorchForward, inputs_of: Callable[[Array], list[Array]], weights: Path) -> str:
    """Writes the `weights`, and returns the graph as XML. It checks them as they were written."""
    try:
        graph = _serialized(_converted(forward), weights)
        _check(OpenVinoForward(graph, mapped(weights), inputs_of, "float32"), forward)
    except (ExportError, MemoryError, OSError):
        raise
    except Exception as error:  # Tracing runs the model's code, which may raise anything.
        raise ExportError(first_line(str(error))) from None
    return graph
