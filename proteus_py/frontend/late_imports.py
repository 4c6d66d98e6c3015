"""Imports parts of the front end on first use, as if they had been imported with the package.

They learn the functions of Python and NumPy by identity. A program may have replaced one since, as
a mock does, and its replacement must not get the meaning of the original.
"""

import builtins
import cmath
import math
import operator
import sys
from importlib import import_module
from typing import Any

import numpy as np

LIBRARIES = builtins, cmath, math, operator, np
_ORIGINALS = [(vars(module), vars(module).copy()) for module in LIBRARIES]


def late_import(name: str) -> Any:
    if name in sys.modules:
        return import_module(name)  # which waits for another thread's import
    replaced = [
        (namespace, key, namespace[key], original)
        for namespace, originals in _ORIGINALS
        for key, original in originals.items()
        if namespace.get(key, original) is not original and callable(original) and key[0] != "_"
    ]
    try:
        for namespace, key, _, original in replaced:
            namespace[key] = original
        return import_module(name)
    finally:
        for namespace, key, replacement, _ in replaced:
            namespace[key] = replacement
