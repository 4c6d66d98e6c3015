"""Operations among the 32 threads of a warp, its lanes.

Every lane in `mask` that has not returned must make the same call with the same mask.
"""

from typing import Any

from .stub import stub

size = 32
ALL = 0xFFFFFFFF


@stub
def lane() -> Any:
    """This thread's number in its warp."""


@stub
def active_mask() -> Any:
    """Some of the lanes that are at this point together, this one among them, as a uint32."""


@stub
def sync(mask: Any = ALL) -> None:
    """Waits for the lanes in `mask`, and sees what they wrote."""


@stub
def shuffle(value: Any, lane: Any, mask: Any = ALL) -> Any:
    """The `value` of the given lane, modulo 32."""


@stub
def shuffle_up(value: Any, delta: Any, mask: Any = ALL) -> Any:
    """The `value` of the lane `delta` below; its own where there is none."""


@stub
def shuffle_down(value: Any, delta: Any, mask: Any = ALL) -> Any:
    """The `value` of the lane `delta` above; its own where there is none."""


@stub
def shuffle_xor(value: Any, bits: Any, mask: Any = ALL) -> Any:
    """The `value` of the lane whose number differs in `bits`."""


@stub
def ballot(predicate: Any, mask: Any = ALL) -> Any:
    """The lanes whose predicate holds, as the bits of a uint32."""


@stub
def any(predicate: Any, mask: Any = ALL) -> Any:
    """Whether the predicate holds in any lane."""


@stub
def all(predicate: Any, mask: Any = ALL) -> Any:
    """Whether the predicate holds in all lanes."""


@stub
def match_any(value: Any, mask: Any = ALL) -> Any:
    """The lanes whose number has the same bits as this one's, as a uint32."""


@stub
def match_all(value: Any, mask: Any = ALL) -> Any:
    """Whether the number has the same bits in all lanes."""
