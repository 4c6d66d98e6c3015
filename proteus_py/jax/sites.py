"""A launch that JAX has traced. XLA's program names it by a number, and runtime/python/xla.c
runs it. All but the contents of its operands is fixed at the trace, as JAX's users expect."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .. import _runtime
from ..api.decorators import Kernel
from ..api.loaded import LoadedKernel
from ..core.errors import LaunchError
from ..dispatch import folding
from ..dispatch.recipe import int64s
from ..dispatch.signature import HOST
from ..tracing.probe import Blank, Probe
from ..tracing.shapes import Shape
from ..tracing.template import Template

TARGET = "proteus_launch"


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def alignment(self) -> int:
        """What holds for each item of a batch too."""
        return math.gcd(16, self.bytes)

    def blank(self, number: int, device: int) -> Blank:
        return Blank(number, self.shape, self.dtype, device, self.alignment % 16)


def _likeliest_device(kernel: Kernel) -> int:
    chosen = jax.config.jax_default_device
    if chosen is None or isinstance(chosen, str):
        chosen = jax.local_devices(backend=chosen)[0]
    is_host = chosen.platform == "cpu" or kernel._routine.device == "cpu"
    return HOST if is_host else int(chosen.local_hardware_id)


class Site:
    """Arrays are known by the numbers of their holes in the template."""

    def __init__(
        self,
        kernel: Kernel,
        shape: Shape,
        template: Template,
        layouts: Sequence[Layout],
        tables: dict[int, np.ndarray[Any, Any]],
        outputs: Sequence[int],
    ) -> None:
        self.kernel, self.launcher, self.template = kernel, shape.launcher(kernel), template
        self.layouts, self.tables = layouts, tables
        self.operands = [n for n in range(len(layouts)) if n not in tables and n not in outputs]
        device = _likeliest_device(kernel)
        values, self._probe, self._plan = self._prepare(device)
        self.results = self._probe.written(self._plan.recipe)
        if unwritten := [template.paths[n] for n in outputs if n not in self.results]:
            raise self._error(f"`{unwritten[0]}` is given as an output, but is never written")
        if not self.results:
            raise self._error("it writes no array, so the call would have no result")
        digest = self._probe.digest(self._plan.recipe, shape, layouts, outputs)
        self.id = int.from_bytes(digest[:7], "little")
        while _by_id.setdefault(self.id, self) is not self:
            self.id += 1
        self._add(device, values, self._probe, self._plan)

    def _error(self, text: str) -> LaunchError:
        return LaunchError(f"{self.kernel.__name__}: {text}")

    def _prepare(self, device: int) -> tuple[tuple[Any, ...], Probe, _runtime.Plan]:
        blanks = [layout.blank(n, device) for n, layout in enumerate(self.layouts)]
        values = self.template.fill([self.tables.get(n, blank) for n, blank in enumerate(blanks)])
        probe = Probe(self.kernel, self.launcher, values)
        plan = probe.plan(None)
        if named := [t.path for t in plan.recipe.folding.tables if t in probe.blanks.values()]:
            raise self._error(
                f"`{named[0]}` is folded, but JAX does not know its contents while it traces; "
                f"pass a NumPy array, or name only '{named[0]}.shape' in `specialize`"
            )
        return values, probe, plan

    def _add(self, device: int, values: tuple[Any, ...], probe: Probe, plan: _runtime.Plan) -> None:
        def slot(n: int, is_passed: bool) -> tuple[int, ...]:
            layout, word = self.layouts[n], probe.blanks[n].word if is_passed else -1
            return word, len(layout.shape), layout.bytes, layout.alignment

        slots = [slot(n, n not in self.results) for n in self.operands]
        slots += [slot(n, True) for n in self.results]
        packed = int64s(number for each in slots for number in each)
        _runtime.add_xla_site(self.id, device, self.launcher, values, plan, packed)

    def is_current(self) -> bool:
        return self._plan.guards_hold()

    def add_device(self, device: int) -> None:
        values, probe, plan = self._prepare(device)
        if not self.is_current() or probe.call.words != self._probe.call.words:
            raise self._error(
                "a variable that it reads has changed since JAX traced it, and now it is to run "
                "on another device; call jax.clear_caches()"
            )
        self._add(device, values, probe, plan)


_by_id: dict[int, Site] = {}
_by_key: dict[Hashable, Site] = {}


def _layout_of(array: Any) -> Layout:
    return Layout(tuple(map(int, array.shape)), jax.dtypes.canonicalize_dtype(array.dtype))


def site_for(kernel: Kernel, shape: Shape, template: Template, arrays: Sequence[Any]) -> Site:
    """An equal launch gets the same one, so that JAX compiles it only once."""
    for path, array in zip(template.paths, arrays, strict=True):
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.extended):
            raise LaunchError(
                f"{kernel.__name__}: cannot pass argument `{path}`: kernels have no type for "
                f"{array.dtype}; pass jax.random.key_data() of a key"
            )
    layouts = [_layout_of(array) for array in arrays]
    blanks = [layout.blank(n, HOST) for n, layout in enumerate(layouts)]
    probe = Probe(kernel, shape.launcher(kernel), template.fill(blanks))
    if probe.real_arrays:
        raise LaunchError(
            f"{kernel.__name__}: JAX cannot see the array `{probe.real_arrays[0].path}`; pass a "
            "JAX or NumPy array as an argument, or in a tuple or a frozen dataclass"
        )
    with kernel._named():
        names = kernel._specialize_names
        if isinstance(kernel, LoadedKernel):  # its source may mark more
            names = kernel._demands(probe.call).folded
        folded = folding.choose(probe.arguments, names).tables
    outputs = [n for n, array in enumerate(arrays) if isinstance(array, jax.ShapeDtypeStruct)]
    tables = {
        n: np.array(array, order="C")
        for n, array in enumerate(arrays)
        if probe.blanks[n] in folded and n not in outputs and not isinstance(array, jax.core.Tracer)
    }
    contents = tuple((n, table.dtype, table.tobytes()) for n, table in tables.items())
    signature = probe.call.tokens, probe.call.words
    key = kernel, shape, signature, contents, tuple(outputs), _runtime.current_epoch()
    site = _by_key.get(key)
    if site is None or not site.is_current():
        site = _by_key[key] = Site(kernel, shape, template, layouts, tables, outputs)
    return site


def _add_device(id_: int, device: int) -> None:
    if id_ not in _by_id:
        raise LaunchError(
            "this program calls a kernel that this process has not traced; trace the function "
            "that it was exported from first"
        )
    _by_id[id_].add_device(device)


_on_cpu, _on_gpu = _runtime.xla_handlers(_add_device)
for _platform, _handler in (("cpu", _on_cpu), ("CUDA", _on_gpu), ("ROCM", _on_gpu)):
    jax.ffi.register_ffi_target(TARGET, _handler, platform=_platform)
