"""Outside libraries as providers. They serve only when asked for.

Every CPU run imports this list, so a provider's own module waits until it is asked something.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from seqtool.errors import SeqtoolError
from seqtool.kernels import chain
from seqtool.kernels.contract import BINARY, FLOATS, WITH_NUMBER, Kernel, Provider

# Beyond this magnitude, GELU, SiLU and softplus are within 1e-30 of relu.
SAME_AS_RELU = 80


def _provider(name: str, kernels: Mapping[str, tuple[str, ...]], **rest: Any) -> Provider:
    def load(kernel: str, dtype: str, index: int, **settings: object) -> Kernel:
        loaded: Kernel = import_module(f"{__name__}.{name}").load(kernel, **settings)
        return loaded

    def why_unusable(**settings: object) -> str | None:
        try:
            reason: str | None = import_module(f"{__name__}.{name}").why_unusable(**settings)
        except SeqtoolError as error:
            return str(error)
        return reason

    return Provider(name, "cpu", kernels, load, why_unusable, only_when_asked=True, **rest)


_UNARY = ["vrelu", "vsigmoid", "vtanh", "vexp", "videntity"]
_UNARY += ["vgelu", "vgelu_tanh", "vsilu", "vsoftplus", "vlog_sigmoid"]
_ONEDNN_KERNELS = (*BINARY, *WITH_NUMBER, *_UNARY, "vclip", "graph", "quantize", "dequantize")

PROVIDERS = [
    _provider("warpctc", dict.fromkeys(("ctc_loss", "ctc_grad"), FLOATS)),
    _provider("onednn", dict.fromkeys(_ONEDNN_KERNELS, ("float32",)), explain=chain.explain),
    _provider("openvino", {"graph": ("float32",)}),
]
