"""Op graphs, compiled by OpenVINO for the CPU."""

import os
import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from seqtool.arrays import Array
from seqtool.errors import SeqtoolError
from seqtool.kernels.contract import Kernel
from seqtool.kernels.external import SAME_AS_RELU
from seqtool.kernels.external.loader import once
from seqtool.kernels.graph import MINUS_ONE, Backend, Node

_SETTINGS = {
    "INFERENCE_PRECISION_HINT": "f32",  # Or some processors compute in bfloat16.
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,
}
_TELEMETRY = "openvino_telemetry"


def _import_without_telemetry() -> Any:
    """Importing OpenVINO sends telemetry, unless we both opt out and hide the sending module."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    # Older senders ignore the variable. Where its sender cannot be imported, OpenVINO does without.
    sender = sys.modules.get(_TELEMETRY)
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        return import_module("openvino")
    except ImportError as error:
        raise SeqtoolError(f"OpenVINO cannot be imported: {error}") from None
    finally:
        del sys.modules[_TELEMETRY]
        if sender is not None:
            sys.modules[_TELEMETRY] = sender


@once
def runtime() -> tuple[Any, Any]:
    openvino = _import_without_telemetry()
    return openvino, openvino.Core()


class _Builder(NamedTuple):
    ops: Any
    parameters: dict[Node, Any]


def _parameter(builder: _Builder, node: Node) -> Any:
    return builder.parameters[node]


def _same_op(name: str, builder: _Builder, node: Node, *operands: Any) -> Any:
    return getattr(builder.ops, name)(*operands)


def _subtract(builder: _Builder, node: Node, a: Any, b: Any) -> Any:
    """OpenVINO's subtraction makes 0.0 of -0.0 - 0.0."""
    return builder.ops.add(a, builder.ops.multiply(b, builder.parameters[MINUS_ONE]))


def _divide(builder: _Builder, node: Node, a: Any, b: Any) -> Any:
    quotient = builder.ops.divide(a, b)
    # Otherwise OpenVINO multiplies by a reciprocal, which rounds twice and can overflow.
    quotient.get_rt_info()["nonconvertable_divide_0"] = ""
    return quotient


def _relu(builder: _Builder, node: Node, x: Any) -> Any:
    ops = builder.ops
    return ops.select(ops.is_nan(x), x, ops.relu(x))  # OpenVINO's relu makes 0 of NaN.


def _exp(builder: _Builder, node: Node, x: Any) -> Any:
    """OpenVINO's exp gives inf for NaN, and above 88.4 although float32 reaches exp(88.7)."""
    ops = builder.ops
    near_top = ops.multiply(ops.exp(ops.subtract(x, np.float32(1))), np.float32(np.e))
    power = ops.select(ops.greater(x, np.float32(88)), near_top, ops.exp(x))
    return ops.select(ops.is_nan(x), x, power)


def _smooth(name: str, settings: tuple[str, ...], builder: _Builder, node: Node, x: Any) -> Any:
    """For a function that equals relu far from 0. There, OpenVINO gives NaN or overflows."""
    ops = builder.ops
    is_near = ops.less(ops.abs(x), np.float32(SAME_AS_RELU))
    return ops.select(is_near, getattr(ops, name)(x, *settings), _relu(builder, node, x))


def _log_sigmoid(builder: _Builder, node: Node, x: Any) -> Any:
    return builder.ops.negative(_smooth("softplus", (), builder, node, builder.ops.negative(x)))


def _with_alpha(builder: _Builder, node: Node, x: Any, alpha: Any) -> Any:
    ops = builder.ops
    if not np.float32(node.operands[1].number):
        return _relu(builder, node, x)
    below = ops.multiply(ops.elu(x, 1.0) if node.op == "elu" else x, alpha)
    return ops.select(ops.less(x, np.float32(0)), below, x)


def _bound(builder: _Builder, node: Node, a: Any, b: Any) -> Any:
    ops = builder.ops
    return ops.select(ops.is_nan(a), a, ops.select(ops.is_nan(b), b, getattr(ops, node.op)(a, b)))


BACKEND: Backend[Any] = Backend(
    {
        "input": _parameter,
        # Given as constants, numbers would be merged: (x + 1e8) - 1e8 would not round as written.
        "constant": _parameter,
        "add": partial(_same_op, "add"),
        "sub": _subtract,
        "mul": partial(_same_op, "multiply"),
        "div": _divide,
        "relu": _relu,
        "sigmoid": partial(_same_op, "sigmoid"),
        "tanh": partial(_same_op, "tanh"),
        "exp": _exp,
        "gelu": partial(_smooth, "gelu", ("erf",)),
        "gelu_tanh": partial(_smooth, "gelu", ("tanh",)),
        "silu": partial(_smooth, "swish", ()),
        "softplus": partial(_smooth, "softplus", ()),
        "log_sigmoid": _log_sigmoid,
        **dict.fromkeys(("leaky_relu", "elu"), _with_alpha),
        **dict.fromkeys(("maximum", "minimum"), _bound),
        "identity": lambda builder, node, x: x,
    }
)


def why_unusable(graph: Node | None = None, **settings: object) -> str | None:
    if find_spec("openvino") is None:
        return "OpenVINO is not installed; install seqtool with its extra `openvino`"
    return BACKEND.obstacle(graph)


def load(kernel: str, graph: Node, **settings: object) -> Kernel:
    openvino, core = runtime()
    ops = openvino.opset13
    inputs = sorted(node for node in graph.in_order() if node.op == "input")
    constants = [
        node for node in dict.fromkeys([*graph.in_order(), MINUS_ONE]) if node.op == "constant"
    ]
    with np.errstate(over="ignore"):
        numbers = [np.array([node.number], np.float32) for node in constants]
    parameters = {node: ops.parameter([-1], np.float32) for node in inputs}
    parameters |= {node: ops.parameter([1], np.float32) for node in constants}
    result = BACKEND.convert(graph, _Builder(ops, parameters))
    model = openvino.Model([result], list(parameters.values()))
    request = core.compile_model(model, "CPU", _SETTINGS).create_infer_request()
    lock = Lock()

    def run(out: Array, *arrays: Array) -> None:
        if len(out):
            with lock:
                given = [*arrays, *numbers]
                out[:] = request.infer(given, share_inputs=True, share_outputs=True)[0]

    return run
