"""Runs one test's launches on the CPU or on the GPU, with NumPy arrays either way."""

import ctypes
import dataclasses
import os

import numpy as np

import proteus_py as pj

# What a test that runs on the CPU also compiles its kernels for.
COMPILED_FOR = os.environ.get("TEST_COMPILE_FOR", "sm_90")


class DeviceView:
    """A view of device memory with any strides, by the CUDA array interface."""

    def __init__(self, memory, offset, like):
        self.memory, self.dtype = memory, like.dtype
        address = memory.__cuda_array_interface__["data"][0] + offset
        self._interface = {
            "version": 3,
            "shape": like.shape,
            "strides": like.strides,
            "typestr": like.dtype.str,
            "data": (address if like.size else 0, not like.flags.writeable),
            "stream": 1,
        }

    @property
    def __cuda_array_interface__(self):
        return self._interface


def map_arrays(function, value):
    if isinstance(value, np.ndarray):
        return function(value)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [map_arrays(function, item) for item in value])
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
        return type(value)(**{name: map_arrays(function, v) for name, v in fields.items()})
    return value


class Mirror:
    """Device copies of host arrays that keep their strides, alignment and overlaps."""

    def __init__(self, arrays):
        spans = []
        for low, high in sorted(np.lib.array_utils.byte_bounds(a) for a in arrays if a.size):
            if spans and low < spans[-1][1]:
                spans[-1][1] = max(high, spans[-1][1])
            else:
                spans.append([low, high])
        self.copies = []
        for low, high in spans:
            host = np.ctypeslib.as_array((ctypes.c_uint8 * (high - low)).from_address(low))
            padding = low % 16
            memory = pj.to_device(np.concatenate([np.zeros(padding, np.uint8), host]))
            self.copies.append((low, host, padding, memory))

    def view(self, array):
        for low, host, padding, memory in self.copies:
            if low <= array.ctypes.data < low + host.size:
                return DeviceView(memory, padding + array.ctypes.data - low, array)
        return DeviceView(pj.device_array(0), 0, array)

    def copy_back(self):
        for _, host, padding, memory in self.copies:
            after = memory.to_host()[padding:]
            if not np.array_equal(host, after):
                host[:] = after


class Target:
    def __init__(self, name):
        self.name, self.is_gpu = name, name == "gpu"

    def launch(self, kernel, grid, block, *arguments, shared_bytes=0, **keywords):
        """kernel[grid, block](...), with the results in the NumPy arrays."""
        launcher = kernel[grid, block, None, shared_bytes]
        self._run(kernel, launcher, {"grid": grid, "block": block}, arguments, keywords)

    def forall(self, kernel, count, *arguments, **keywords):
        self._run(kernel, kernel.forall(count), {"count": count}, arguments, keywords)

    def _run(self, kernel, launcher, shape, arguments, keywords):
        if not self.is_gpu:
            launcher(*arguments, **keywords)
            # So that a machine with no GPU still finds code that cannot be built for one.
            binary = kernel.compile(*arguments, **keywords, **shape, target=COMPILED_FOR).binary
            assert binary.startswith(b"\x7fELF")
            return

        def convert(function):
            def one(name, value):
                return value if name in kernel._specialize_names else map_arrays(function, value)

            positional = list(map(one, kernel._names, arguments))
            return positional, {name: one(name, value) for name, value in keywords.items()}

        arrays = []
        convert(lambda array: arrays.append(array) or array)
        mirror = Mirror(arrays)
        positional, named = convert(mirror.view)
        try:
            launcher(*positional, **named)
        finally:
            mirror.copy_back()
