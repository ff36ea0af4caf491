"""oneDNN 2's C interface: three kinds of primitive, on flat arrays."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any

from seqtool.arrays import Array
from seqtool.errors import SeqtoolError
from seqtool.kernels.external.loader import once, open_library

_MAJOR = 2
# Version 3 is looked for only so that it can be refused by name.
_NAMES = ("libdnnl.so.2", "libdnnl.2.dylib", "libdnnl.so", "libdnnl.so.3")
# The caller allocates descriptors but never reads them. In 2.6 the largest used takes 2,096 bytes.
_DECLARATIONS = """
typedef void *Handle;
typedef struct { int64_t opaque[512]; } Descriptor;
typedef struct { int major, minor, patch; } Version;
typedef struct { int role; Handle memory; } Argument;
const Version *dnnl_version(void);
const char *dnnl_status2str(int status);
int dnnl_engine_create(Handle *, int kind, size_t index);
int dnnl_stream_create(Handle *, Handle engine, unsigned flags);
int dnnl_memory_create(Handle *, Descriptor *, Handle engine, void *values);
int dnnl_primitive_attr_create(Handle *);
int dnnl_primitive_desc_create(Handle *, Descriptor *, Handle attr, Handle engine, Handle hint);
int dnnl_reorder_primitive_desc_create(Handle *, Descriptor *from, Handle engine, Descriptor *to,
    Handle to_engine, Handle attr);
int dnnl_primitive_create(Handle *, Handle description);
int dnnl_memory_desc_init_by_strides(Descriptor *, int rank, int64_t *shape, int type, int64_t *);
int dnnl_eltwise_forward_desc_init(Descriptor *, int use, int algorithm, Descriptor *,
    float alpha, float beta);
int dnnl_binary_desc_init(Descriptor *, int algorithm, Descriptor *, Descriptor *, Descriptor *);
int dnnl_primitive_attr_set_output_scales(Handle attr, int64_t count, int mask, float *scales);
int dnnl_primitive_execute(Handle primitive, Handle stream, int count, Argument *);
int dnnl_stream_wait(Handle);
int dnnl_engine_destroy(Handle);
int dnnl_stream_destroy(Handle);
int dnnl_memory_destroy(Handle);
int dnnl_primitive_attr_destroy(Handle);
int dnnl_primitive_desc_destroy(Handle);
int dnnl_primitive_destroy(Handle);
int omp_get_max_threads(void);
void omp_set_num_threads(int);
"""
_CPU, _IN_ORDER, _INFERENCE = 1, 1, 96
_SOURCE, _SECOND_SOURCE, _DESTINATION, _SCALES = 1, 2, 17, 513
_TYPES = {"float32": 3, "int32": 4, "int8": 5, "uint8": 6}
_ELTWISE = {"tanh": 0x2F, "linear": 0x7F, "logistic": 0xAF, "exp": 0xBF, "clip": 0xFF}
_ELTWISE |= {"relu": 0x1F, "elu": 0x3F, "soft_relu": 0x9F}
_ELTWISE |= {"gelu_erf": 0x30, "gelu_tanh": 0xCF, "swish": 0xDF}
_BINARY = {"add": 0x1FFF0, "mul": 0x1FFF1, "div": 0x1FFF4, "sub": 0x1FFF5}
_BINARY |= {"max": 0x1FFF2, "min": 0x1FFF3}
# The bits of the NaN that stands for scales given at execution.
_GIVEN_LATER = 0x7FC000D0


class Engine:
    """The process's one engine and stream. Other handles last for one call."""

    def __init__(self) -> None:
        library = open_library("oneDNN", "SEQTOOL_ONEDNN_LIB", _NAMES, _DECLARATIONS)
        library.require("dnnl_version", title="oneDNN")
        self._ffi, self._functions, path = library
        version = self._functions.dnnl_version()
        if version.major != _MAJOR:
            raise SeqtoolError(
                f"{path} is oneDNN {version.major}.{version.minor}.{version.patch}, and only "
                f"version {_MAJOR} is supported",
                f"set SEQTOOL_ONEDNN_LIB to a libdnnl.so.{_MAJOR}",
            )
        self._lock = Lock()
        self._lasting = ExitStack()
        atexit.register(self._close)
        self._engine = self._create(self._lasting, "engine", _CPU, 0)
        self._stream = self._create(self._lasting, "stream", self._engine, _IN_ORDER)

    def _close(self) -> None:
        with self._lock:
            self._lasting.close()

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._functions, f"dnnl_{name}")(*arguments):
            cause = self._ffi.string(self._functions.dnnl_status2str(status)).decode()
            raise SeqtoolError(f"oneDNN's dnnl_{name} failed: {cause}")

    def _create(self, owner: ExitStack, kind: str, *arguments: Any) -> Any:
        handle = self._ffi.new("Handle *")
        self._call(f"{kind}_create", handle, *arguments)
        owner.callback(self._call, f"{kind.removeprefix('reorder_')}_destroy", handle[0])
        return handle[0]

    def _describe(self, initializer: str, *arguments: Any) -> Any:
        descriptor = self._ffi.new("Descriptor *")
        self._call(initializer, descriptor, *arguments)
        return descriptor

    def _describe_array(self, array: Array) -> Any:
        type_ = _TYPES[array.dtype.name]
        return self._describe("memory_desc_init_by_strides", 1, [len(array)], type_, [1])

    @contextmanager
    def _turn(self) -> Iterator[ExitStack]:
        """Locks the stream, and yields an ExitStack that destroys the call's handles."""
        with self._lock, ExitStack() as owner:
            # Otherwise each calling thread starts a team on every core, whatever --threads says.
            if hasattr(self._functions, "omp_set_num_threads"):
                set_threads: Callable[[int], None] = self._functions.omp_set_num_threads
                owner.callback(set_threads, self._functions.omp_get_max_threads())
                set_threads(1)
            yield owner

    def _execute(self, owner: ExitStack, description: Any, arrays: dict[int, Array]) -> None:
        primitive = self._create(owner, "primitive", description)
        arguments = []
        for role, array in arrays.items():
            memory = self._describe_array(array), self._engine, self._ffi.from_buffer(array)
            arguments.append((role, self._create(owner, "memory", *memory)))
        self._call("primitive_execute", primitive, self._stream, len(arguments), arguments)
        self._call("stream_wait", self._stream)

    def _run(self, operation: Any, arrays: dict[int, Array]) -> None:
        null = self._ffi.NULL
        with self._turn() as owner:
            description = self._create(owner, "primitive_desc", operation, null, self._engine, null)
            self._execute(owner, description, arrays)

    def eltwise(self, name: str, out: Array, x: Array, alpha: float = 0, beta: float = 0) -> None:
        arguments = _INFERENCE, _ELTWISE[name], self._describe_array(x), alpha, beta
        operation = self._describe("eltwise_forward_desc_init", *arguments)
        self._run(operation, {_SOURCE: x, _DESTINATION: out})

    def binary(self, name: str, out: Array, x: Array, y: Array) -> None:
        flat = self._describe_array(x)
        operation = self._describe("binary_desc_init", _BINARY[name], flat, flat, flat)
        self._run(operation, {_SOURCE: x, _SECOND_SOURCE: y, _DESTINATION: out})

    def reorder(self, out: Array, x: Array, factors: Array) -> None:
        """x * factors in float32, a factor to each value, rounded and saturated to out's type."""
        marker = self._ffi.new("uint32_t *", _GIVEN_LATER)
        ends = self._describe_array(x), self._engine, self._describe_array(out), self._engine
        with self._turn() as owner:
            attributes = self._create(owner, "primitive_attr")
            scales = 1, 0b1, self._ffi.cast("float *", marker)  # The mask: scales vary on axis 0.
            self._call("primitive_attr_set_output_scales", attributes, *scales)
            description = self._create(owner, "reorder_primitive_desc", *ends, attributes)
            self._execute(owner, description, {_SOURCE: x, _SCALES: factors, _DESTINATION: out})


engine = once(Engine)
