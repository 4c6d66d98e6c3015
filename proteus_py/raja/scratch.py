"""Small arrays on a GPU that are used again, since allocating is slow and freeing waits for it.

One can be given back while its kernel still runs: the launches on a DeviceArray keep their order.
"""

from collections import defaultdict
from typing import Any

import numpy as np

import proteus_py as pj

_spare: defaultdict[tuple[int, int, np.dtype[Any]], list[pj.DeviceArray]] = defaultdict(list)


def borrow(gpu: int | None, length: int, dtype: np.dtype[Any]) -> pj.DeviceArray:
    """On the current GPU if none is named."""
    gpu = pj.device_array(0).device if gpu is None else gpu
    try:
        return _spare[gpu, length, dtype].pop()
    except IndexError:
        return pj.device_array(length, dtype, gpu)


def give_back(array: pj.DeviceArray) -> None:
    _spare[array.device, array.size, array.dtype].append(array)
