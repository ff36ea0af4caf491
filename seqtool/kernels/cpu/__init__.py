"""The vector kernels: one C++ source (`src/`), built for each instruction set."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.kernels import chain, contract
from seqtool.kernels.contract import CtcBatch, Kernel, Provider, ScriptBatch, Windows
from seqtool.kernels.graph import Node
from seqtool.native import ffi_of, library_of

ffi = ffi_of(__name__)
_library = partial(library_of, __name__)

# In the order of `widest_build()`, with what each asks of the processor.
BUILDS = {"baseline": "", "avx2": "AVX2 and FMA", "avx512": "AVX-512 (F, DQ, BW and VL)"}

_C_TYPES = {"float32": "float", "float64": "double"} | {w: f"{w}_t" for w in contract.WIDTHS}
_ONE_PASS = (*contract.UNARY, *contract.BINARY, *contract.WITH_NUMBER, *contract.SEGMENTED)


def _pointer(c_type: str) -> Callable[[Array], Any]:
    return partial(ffi.from_buffer, ffi.typeof(f"{c_type}[]"))


_int8s, _uint8s, _int64s, _doubles = map(_pointer, ("int8_t", "uint8_t", "int64_t", "double"))


def _why_unusable(build: str, graph: Node | None = None, **settings: object) -> str | None:
    if list(BUILDS).index(build) > _library("baseline").widest_build():
        return f"this processor lacks {BUILDS[build]}"
    if _library(build) is None:
        return "this installation was built without it"
    return chain.BACKEND.obstacle(graph)


class _Binding:
    """One build's kernels for one dtype, with the reference's signatures."""

    def __init__(self, build: str, dtype: str) -> None:
        self._library, self._dtype = _library(build), dtype
        self._at = _pointer(_C_TYPES[dtype])

    def _native(self, name: str) -> Any:
        return getattr(self._library, f"{name}_{self._dtype}")

    def kernel(self, name: str) -> Kernel:
        if name in contract.REDUCTIONS:
            return partial(self._reduce, self._native(name))
        if name in contract.SOFTMAX_SUMS:
            return partial(self._softmax_sums, self._native(name))
        if name not in (*_ONE_PASS, "vclip"):
            method: Kernel = getattr(self, name)
            return method
        # These kernels can take less than a microsecond, so do every look-up in advance.
        native, at = self._native(name), self._at
        if name in contract.UNARY:
            return lambda out, x: native(at(out), at(x), len(out))
        if name in contract.BINARY:
            return lambda out, x, y: native(at(out), at(x), at(y), len(out))
        if name == "vclip":
            return lambda out, x, low, high: native(at(out), at(x), low, high, len(out))
        if name in contract.WITH_NUMBER:
            return lambda out, x, number: native(at(out), at(x), number, len(out))
        return lambda out, x, offsets: native(at(out), at(x), _int64s(offsets), len(offsets) - 1)

    def _softmax_sums(self, native: Any, out: Array, x: Array, offsets: Offsets) -> None:
        native(_doubles(out), self._at(x), _int64s(offsets), len(out))

    def enumerate(self, out: Array, values: Array, windows: Windows, pad: int) -> None:
        self._native("enumerate")(self._at(out), self._at(values), _windows(windows), pad)

    def hash_windows(
        self, out: Array, values: Array, windows: Windows, is_signed: bool, buckets: int
    ) -> None:
        arrays = ffi.from_buffer("uint64_t[]", out), self._at(values)
        self._native("hash_windows")(*arrays, _windows(windows), is_signed, buckets)

    def _reduce(self, native: Any, out: Array, x: Array, offsets: Offsets) -> None:
        native(_doubles(out), self._at(x), _int64s(offsets), *out.shape)

    def extremes(self, low: Array, high: Array, x: Array, offsets: Offsets) -> None:
        self._native("extremes")(
            _doubles(low), _doubles(high), self._at(x), _int64s(offsets), *low.shape
        )

    def quantize(
        self, q: Array, x: Array, offsets: Offsets, scales: Array, round_down: bool
    ) -> None:
        self._native("quantize")(_scaled(q, offsets, scales), self._at(x), round_down)

    def dequantize(self, x: Array, q: Array, offsets: Offsets, scales: Array) -> None:
        self._native("dequantize")(_scaled(q, offsets, scales), self._at(x))

    def ctc_grad(self, loss: Array, status: Array, gradient: Array | None, batch: CtcBatch) -> None:
        rows = _ctc_batch(batch)
        dtype = "float16" if batch.logits.itemsize == 2 else self._dtype
        size = getattr(self._library, f"ctc_scratch_{dtype}")(rows, gradient is not None)
        out = ffi.NULL if gradient is None else self._at(gradient)
        native = getattr(self._library, f"ctc_{dtype}")
        native(_doubles(loss), _int8s(status), out, rows, _scratch(size))

    def ctc_loss(self, loss: Array, status: Array, batch: CtcBatch) -> None:
        self.ctc_grad(loss, status, None, batch)

    def ctc_align(
        self, score: Array, status: Array, spans: Array, means: Array, batch: CtcBatch
    ) -> None:
        rows = _ctc_batch(batch)
        results = _doubles(score), _int8s(status), _int64s(spans), _doubles(means)
        self._native("ctc_align")(*results, rows, _scratch(self._native("align_scratch")(rows)))

    def ctc_script(
        self,
        score: Array,
        gap: Array,
        status: Array,
        spans: Array,
        means: Array,
        lost: Array,
        is_unscripted: Array,
        batch: ScriptBatch,
    ) -> None:
        inputs = _ctc_batch(batch.rows), _script_batch(batch)
        per_row = _doubles(score), _doubles(gap), _int8s(status)
        results = *per_row, _int64s(spans), _doubles(means), _doubles(lost)
        scratch = _scratch(self._native("script_scratch")(*inputs))
        self._native("ctc_script")(*results, _uint8s(is_unscripted), *inputs, scratch)

    def ctc_argmax(self, best: Array, status: Array, batch: CtcBatch) -> None:
        self._native("ctc_argmax")(_int64s(best), _int8s(status), _ctc_batch(batch))


def _scratch(size: int) -> Any:
    return ffi.from_buffer(np.empty(size, np.uint8))


# These structs are valid for as long as their arrays live.
def _ctc_batch(batch: CtcBatch) -> Any:
    arrays = map(_int64s, (batch.frame_offsets, batch.labels, batch.label_offsets))
    sizes = len(batch.frame_offsets) - 1, batch.logits.shape[1], batch.blank
    flags = batch.refuse_probabilities, batch.optional_last
    starts = batch.frame_offsets if batch.frame_starts is None else batch.frame_starts
    frames = ffi.from_buffer(batch.logits), _int64s(starts), batch.frame_step
    return ffi.new("CtcBatch*", (*frames, *arrays, *sizes, *flags))


def _script_batch(batch: ScriptBatch) -> Any:
    offsets = map(_int64s, (batch.word_offsets, batch.reading_offsets, batch.label_offsets))
    borders = batch.opening_costs, batch.cutting_costs
    costs = batch.skip_costs, *borders, batch.free_costs, batch.wildcard_costs
    arrays = *offsets, _uint8s(batch.needs_blank), *map(_doubles, costs)
    return ffi.new("ScriptBatch*", (*arrays, batch.delimiter))


def _windows(windows: Windows) -> Any:
    arrays = _int64s(windows.offsets), _int64s(windows.out_offsets)
    sizes = len(windows.offsets) - 1, windows.win, windows.stride, windows.first
    return ffi.new("Windows*", (*arrays, *sizes))


def _scaled(q: Array, offsets: Offsets, scales: Array) -> Any:
    type_ = contract.SCALED_INTEGERS.index(q.dtype.name)
    return ffi.new(
        "Scaled*", (ffi.from_buffer(q), type_, _int64s(offsets), _doubles(scales), *scales.shape)
    )


def _load(
    build: str, kernel: str, dtype: str, index: int, graph: Node | None = None, **settings: object
) -> Kernel:
    binding = _Binding(build, dtype)
    return binding.kernel(kernel) if graph is None else chain.load(binding.kernel, graph, dtype)


PROVIDERS = [
    Provider(
        build,
        "cpu",
        contract.KERNELS,
        partial(_load, build),
        partial(_why_unusable, build),
        explain=chain.explain,
        widens_float16=True,
    )
    for build in reversed(BUILDS)
]
