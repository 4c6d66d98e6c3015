"""pj.jax.call."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from .. import _runtime
from ..core.config import settings
from ..core.errors import LaunchError
from ..tracing.shapes import Shape
from ..tracing.template import by_keyword, in_order, make_template
from .sites import TARGET, Site, site_for


def _is_array(value: object) -> bool:
    return isinstance(value, jax.Array | jax.core.Tracer | jax.ShapeDtypeStruct | np.ndarray)


def _interpret(site: Site, *operands: Any) -> list[Any]:
    arrays = dict(site.tables) | {n: np.zeros(*site.layouts[n]) for n in site.results}
    arrays |= {n: np.array(operand) for n, operand in zip(site.operands, operands, strict=True)}
    by_keyword(site.kernel, site.launcher, site.template.fill([arrays[n] for n in sorted(arrays)]))
    return [arrays[n] for n in site.results]


def _bind(site: Site, operands: Sequence[Any]) -> Sequence[Any]:
    types = [jax.ShapeDtypeStruct(*site.layouts[n]) for n in site.results]
    results: Sequence[Any]
    if settings().interpret:
        run = functools.partial(_interpret, site)
        results = jax.pure_callback(run, types, *operands, vmap_method="sequential")
        return results
    aliases = {site.operands.index(n): k for k, n in enumerate(site.results) if n in site.operands}
    # An operand that is updated must be as large as its result, so then vmap has to copy.
    method = "broadcast_all" if aliases else "expand_dims"
    bound = jax.ffi.ffi_call(TARGET, types, vmap_method=method, input_output_aliases=aliases)
    results = bound(*operands, launch=np.int64(site.id))
    return results


def call(launch: _runtime.Launcher, /, *arguments: Any, **keywords: Any) -> Any:
    """Runs `launch`, which is `kernel[grid, block]` or `kernel.forall(count)`, as a JAX operation.

    A `jax.ShapeDtypeStruct` among the arguments stands for a new array, which the kernel fills. An
    array that the kernel writes is left as it is, and its new value is a result. It returns those
    two kinds in the order of the parameters: one alone, or several in a tuple.
    """
    if not isinstance(launch, _runtime.Launcher):
        raise LaunchError(
            f"pj.jax.call takes kernel[grid, block] or kernel.forall(count) first, not {launch!r}"
        )
    kernel, parts = _runtime.launcher_parts(launch)
    shape = Shape(*parts)
    if shape.has_stream:
        raise LaunchError(f"{kernel.__name__}: XLA chooses the stream; leave it out of the launch")
    template, arrays = make_template(kernel, in_order(kernel, arguments, keywords), _is_array)
    site = site_for(kernel, shape, template, arrays)
    results = _bind(site, [arrays[n] for n in site.operands])
    return results[0] if len(results) == 1 else tuple(results)
