"""The classes that may be made from stored bytes. `packing.py` packs and unpacks them."""

from typing import TypeVar

_T = TypeVar("_T")
CLASSES: dict[str, type] = {}


def packable(class_: type[_T]) -> type[_T]:
    """Lets `unpack` make the class. Nothing else is ever made from stored bytes."""
    CLASSES[class_.__name__] = class_
    return class_
