"""The elementwise kernels, graphs of them, and scaled integers, by oneDNN."""

from functools import partial

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.errors import SeqtoolError
from seqtool.kernels import chain
from seqtool.kernels.contract import Kernel
from seqtool.kernels.external import SAME_AS_RELU
from seqtool.kernels.external.onednn_api import engine
from seqtool.kernels.graph import FUNCTIONS, Backend, Node

# oneDNN scales in float32. Within these limits, a scale and its reciprocal keep their precision,
# and no dequantized int32 overflows.
_LEAST_SCALE, _MOST_SCALE = 1e-28, 1e37


def _function(name: str, out: Array, x: Array, alpha: float = 0, beta: float = 0) -> None:
    # oneDNN turns NaN into a number. Find the NaNs first, because `out` may be `x`.
    unknown = np.isnan(x)
    engine().eltwise(name, out, x, alpha, beta)
    np.copyto(out, np.nan, where=unknown)


def _binary(name: str, out: Array, x: Array, y: Array) -> None:
    # oneDNN works in place only on its first operand.
    engine().binary(name, out, x, y.copy() if np.may_share_memory(out, y) else y)


def _with_number(name: str, out: Array, x: Array, number: float) -> None:
    if number == 0:  # oneDNN's cache of primitives takes 0.0 and -0.0 for one setting.
        _binary(name, out, x, np.full_like(x, number))
    else:
        # Adding -0.0 changes nothing, where adding 0.0 would change a zero's sign.
        factor, term = (number, -0.0) if name == "mul" else (1, number)
        engine().eltwise("linear", out, x, factor, term)


def _relu(out: Array, x: Array) -> None:
    # oneDNN's relu multiplies negative values by 0, which makes NaN of -inf.
    _function("clip", out, x, 0, np.inf)


def _smooth(name: str, out: Array, x: Array, alpha: float = 0) -> None:
    """For a function that equals relu far from 0. There, oneDNN gives NaN or overflows."""
    is_far, far = abs(x) > SAME_AS_RELU, np.maximum(x, 0)
    _function(name, out, x, alpha)
    np.copyto(out, far, where=is_far)


def _log_sigmoid(out: Array, x: Array) -> None:
    _smooth("soft_relu", out, -x)
    np.negative(out, out)


def _leaky_relu(out: Array, x: Array, alpha: float) -> None:
    return _function("relu", out, x, alpha) if np.float32(alpha) else _relu(out, x)


def _bound(name: str, out: Array, x: Array, y: Array) -> None:
    unknown = np.isnan(x) | np.isnan(y)
    _binary(name, out, x, y)
    np.copyto(out, np.nan, where=unknown)


def _clip(out: Array, x: Array, low: float, high: float) -> None:
    _function("clip", out, x, min(low, high), high)


def _add_relu(out: Array, x: Array, y: Array) -> None:
    _binary("add", out, x, y)
    _relu(out, out)


def _rescale(out: Array, x: Array, offsets: Offsets, scales: Array, divide: bool) -> None:
    outside = scales[(scales < _LEAST_SCALE) | (scales > _MOST_SCALE)]
    if len(outside):
        raise SeqtoolError(
            f"oneDNN takes scales from {_LEAST_SCALE:g} to {_MOST_SCALE:g}, not {outside[0]:.3g}",
            "leave out `kernel=`",
        )
    factors = (1 / scales if divide else scales).astype(np.float32).repeat(np.diff(offsets), 0)
    steps = slice(offsets[0], offsets[-1])
    if factors.size:
        engine().reorder(out[steps].ravel(), x[steps].ravel(), factors.ravel())


_KERNELS: dict[str, Kernel] = {
    **{f"v{name}": partial(_binary, name) for name in ("add", "sub", "mul", "div")},
    "vaddrelu": _add_relu,
    "vscal": partial(_with_number, "mul"),
    "vaddbias": partial(_with_number, "add"),
    "videntity": partial(_with_number, "mul", number=1),
    "vrelu": _relu,
    "vexp": partial(_function, "exp"),
    "vsigmoid": partial(_function, "logistic"),
    "vtanh": partial(_function, "tanh"),
    "vgelu": partial(_smooth, "gelu_erf"),
    "vgelu_tanh": partial(_smooth, "gelu_tanh"),
    "vsilu": partial(_smooth, "swish", alpha=1),
    "vsoftplus": partial(_smooth, "soft_relu"),
    "vlog_sigmoid": _log_sigmoid,
    "vleaky_relu": _leaky_relu,
    "velu": partial(_function, "elu"),
    "vmaximum": partial(_bound, "max"),
    "vminimum": partial(_bound, "min"),
    "vclip": _clip,
    "quantize": lambda q, x, offsets, scales, round_down: _rescale(q, x, offsets, scales, False),
    "dequantize": partial(_rescale, divide=True),
}
_LACKING = [name for name in FUNCTIONS if f"v{name}" not in _KERNELS]
_BACKEND = Backend({op: c for op, c in chain.BACKEND.converters.items() if op not in _LACKING})


def why_unusable(
    graph: Node | None = None, round_down: bool = False, **settings: object
) -> str | None:
    engine()
    return "it cannot round down" if round_down else _BACKEND.obstacle(graph)


def load(kernel: str, graph: Node | None = None, **settings: object) -> Kernel:
    return _KERNELS[kernel] if graph is None else chain.load(_KERNELS.__getitem__, graph, "float32")
