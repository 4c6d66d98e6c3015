"""Builds CUDA text as a user does, then the candidates of its kernels, and runs either on a GPU."""

import ctypes
import zlib
from dataclasses import dataclass, replace

import numpy as np
from native_jobs import job_for, value
from toolchains import run

import proteus_py as pj
from proteus_py import ptx
from proteus_py.core.job import Fact
from proteus_py.devices import driver
from proteus_py.ptx.reference import Cubin, reference_for

CANDIDATES = (
    "",
    "fold=floats",
    "fold=integers",
    "unroll=more",
    "unroll=less",
    "unswitch",
    "registers=24",
    "blocks=1",
    "effort=low",
    "effort=medium",
)


def axes(size):
    return (size, 1, 1) if isinstance(size, int) else size


@dataclass(frozen=True)
class Build:
    """Each kernel takes a pointer to its output, one to its input, and then numbers."""

    text: str
    module: ptx.Module
    cubin: bytes
    flags: tuple[str, ...]

    def job(self, name, numbers, threads, candidate="", grid=(None,) * 3):
        """`threads` is a count, or a block."""
        excerpt = self.module.excerpt(name)
        job = job_for(
            b"",
            name,
            *(value(2 + at, each) for at, each in enumerate(numbers)),
            target=self.module.target,
            block=axes(threads),
            grid=grid,
            ptx=zlib.compress(str(excerpt).encode()),
            reference=reference_for(excerpt, [Cubin(self.cubin)], self.flags),
        )
        if not candidate.startswith("fold="):
            return replace(job, tuning=candidate)
        kept = (each.dtype.kind == candidate.removeprefix("fold=")[0] for each in numbers)
        facts = (fact if is_kept else Fact() for is_kept, fact in zip(kept, job.facts, strict=True))
        return replace(job, facts=tuple(facts))


def build(nvcc, folder, text, *flags, target="sm_90"):
    (folder / "kernels.cu").write_text(text)
    code = f"-gencode=arch={target.replace('sm', 'compute')},code={target}"
    run(nvcc, "-cubin", code, *flags, "-w", "--keep", "kernels.cu", cwd=folder)
    text = (folder / "kernels.ptx").read_text()
    return Build(text, ptx.parse_module(text), (folder / "kernels.cubin").read_bytes(), flags)


def parameters(output, input_, numbers):
    """As a launch passes them, given the two addresses."""
    layout = np.dtype([("", each) for each in ("u8", "u8", *(n.dtype for n in numbers))], True)
    fields = [layout.fields[name] for name in layout.names]
    end = fields[-1][1] + fields[-1][0].itemsize
    return np.array((output, input_, *numbers), layout).tobytes()[:end]


class OnGpu:
    """A cubin that is loaded while this is entered."""

    def __init__(self, cubin):
        self._cubin, self._context = cubin, driver.on_device(0)

    def __enter__(self):
        self._context.__enter__()
        self._module = driver.call("cuModuleLoadData", self._cubin)
        return self

    def __exit__(self, *_):
        driver.call("cuModuleUnload", self._module)
        self._context.__exit__(None, None, None)

    def run(self, name, output, input_, numbers, threads, blocks=1, shared_bytes=0):
        """Returns the output's bytes."""
        arrays = [pj.to_device(each.reshape(-1).view(np.uint8)) for each in (output, input_)]
        addresses = (np.uint64(each.__cuda_array_interface__["data"][0]) for each in arrays)
        values = [np.array(each) for each in (*addresses, *numbers)]
        pointers = (ctypes.c_void_p * len(values))(*(each.ctypes.data for each in values))
        function = driver.call("cuModuleGetFunction", self._module, name.encode())
        shape = *axes(blocks), *axes(threads), shared_bytes
        driver.call("cuLaunchKernel", function, *shape, 0, ctypes.addressof(pointers), 0)
        return arrays[0].to_host()
