"""Arrays of no known library, which offer one protocol and nothing else."""

import ctypes

MAJOR, FLAGS, DEVICE, NDIM = 0, 24, 40, 48  # offsets in a DLManagedTensorVersioned


class Interface:
    """Has the CUDA array interface on the instance alone, with any entries changed."""

    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = {**array.__cuda_array_interface__, **changes}


class DLPack:
    """Passes DLPack on, and notes the streams that it is asked for."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        self.streams.append(options.get("stream"))
        return self.array.__dlpack__(**options)


class OldDLPack(DLPack):
    """From before version 1.0."""

    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class ClaimsGpu(DLPack):
    """A NumPy array that DLPack describes as being on a GPU. Only for the fake driver."""

    def __init__(self, array, device=0, device_type=2):
        super().__init__(array)
        self.place = (device_type, device)

    def __dlpack_device__(self):
        return self.place

    def __dlpack__(self, stream=None, max_version=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(max_version=max_version)
        (ctypes.c_int32 * 2).from_address(_versioned(capsule) + DEVICE)[:] = self.place
        return capsule


class Altered(DLPack):
    """Its capsule has another 32-bit value at an offset."""

    def __init__(self, array, offset, value):
        super().__init__(array)
        self.offset, self.value = offset, value

    def __dlpack__(self, **options):
        capsule = super().__dlpack__(**options)
        ctypes.c_int32.from_address(_versioned(capsule) + self.offset).value = self.value
        return capsule


def with_exchange(major):
    """A class whose table of DLPack's C interface is of this version, and has no functions."""
    table, name = (ctypes.c_uint64 * 7)(major), b"dlpack_exchange_api"
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = new(("PyCapsule_New", ctypes.pythonapi))(table, name, None)
    return type(
        "Exchanged", (DLPack,), {"__dlpack_c_exchange_api__": capsule, "kept": (table, name)}
    )


def _versioned(capsule):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
