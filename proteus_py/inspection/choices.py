"""What the autotuner tells of one set of constants."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Choice:
    """How the candidates for one set of constants stand."""

    constants: dict[str, Any]
    settled: bool  #: nothing is timed any more
    winner: str  #: so far
    seconds: dict[str, float]  #: of one launch, for each candidate that has been measured
    outcomes: dict[str, str] = field(default_factory=dict)  #: such as "slower", for each candidate
    reason: str = ""  #: why the winner runs
    values: dict[str, str] = field(default_factory=dict)  #: the text of each constant
