"""What the autotuner tells of one set of constants."""

from typing import Any

from ..core.frozen import frozen


@frozen
class Choice:
    """How the candidates for one set of constants stand."""

    constants: dict[str, Any]
    settled: bool  #: nothing is timed any more
    winner: str  #: so far
    seconds: dict[str, float]  #: of one launch, for each candidate that has been measured
    outcomes: dict[str, str]  #: such as "slower", for each candidate
    reason: str  #: why the winner runs
    values: dict[str, str]  #: the text of each constant
