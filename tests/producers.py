"""Arrays of no known library, which offer one protocol and nothing else."""

import ctypes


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
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        tensor = pointer(capsule, b"dltensor_versioned") + 32
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = self.place
        return capsule
