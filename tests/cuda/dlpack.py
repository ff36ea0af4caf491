"""What the emulator needs to exchange tensors with other libraries, and to copy steps."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from tests.cuda.emulator import Device, DeviceArray, EmulatedCupy, _current

CPU, CUDA = 1, 2


class Exported:
    """An array of some library that offers only DLPack, and says that it is on that device."""

    def __init__(self, array, device=(CPU, 0)):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = lambda: device


@contextmanager
def extended(cupy):
    """Adds those parts to the emulator. The real CuPy has them."""
    if not isinstance(cupy, EmulatedCupy):
        yield cupy
        return
    array_function = DeviceArray.__array_function__

    def from_dlpack(tensor):
        kind, number = tensor.__dlpack_device__()
        assert kind == CUDA
        return DeviceArray(cupy, tensor, np.from_dlpack(tensor), Device(number))

    def to_dlpack(array, **options):
        cupy.get_current_stream().synchronize()
        return array._contents.__dlpack__(**options)

    def take(array, indices, axis):
        assert array.device.id == _current.devices[-1]
        return cupy.asarray(array.get().take(indices, axis))

    def with_concatenate(array, function, types, arguments, options):
        if function is np.concatenate:
            return cupy.asarray(np.concatenate([part.get() for part in arguments[0]]))
        return array_function(array, function, types, arguments, options)

    with (
        patch.multiple(cupy, create=True, from_dlpack=from_dlpack, ndarray=DeviceArray),
        patch.multiple(
            DeviceArray,
            create=True,
            take=take,
            __array_function__=with_concatenate,
            __dlpack__=to_dlpack,
            __dlpack_device__=lambda array: (CPU, 0),
        ),
    ):
        yield cupy
