"""Small arrays on a GPU that are used again, since allocating is slow and freeing waits for it.

One can be given back while its kernel still runs: the launches on a DeviceArray keep their order.
"""

from collections import defaultdict
from typing import Any

import numpy as np

import proteus_py as pj

LENGTH = 4096

_spare: defaultdict[tuple[int, np.dtype[Any]], list[pj.DeviceArray]] = defaultdict(list)


def borrow(gpu: int | None, dtype: np.dtype[Any]) -> pj.DeviceArray:
    """Of LENGTH elements; on the current GPU if none is named."""
    gpu = pj.device_array(0).device if gpu is None else gpu
    try:
        return _spare[gpu, dtype].pop()
    except IndexError:
        return pj.device_array(LENGTH, dtype, gpu)


def give_back(array: pj.DeviceArray) -> None:
    _spare[array.device, array.dtype].append(array)
