"""How hard the compiler works. runtime/engine/effort.h has the same names.

A job says it in its tuning, as "effort=low". The highest effort has no word there.
"""

from .errors import ConfigError

AUTO, HIGH, MEDIUM, LOW = "auto", "high", "medium", "low"
LEVELS = (HIGH, MEDIUM, LOW)
CHOICES = "'auto', 'high', 'medium' or 'low'"

_WORD = "effort="


def is_effort(value: object) -> bool:
    return isinstance(value, str) and value in (AUTO, *LEVELS)


def checked_effort(owner: str, value: object) -> str | None:
    """An option as the user gave it. None leaves the choice to the setting."""
    if value is not None and not is_effort(value):
        raise ConfigError(f"{owner}: effort must be {CHOICES}, not {value!r}")
    return None if value is None else str(value)


def effort_in(tuning: str) -> str:
    return tuning.partition(_WORD)[2].partition("+")[0] or HIGH


def with_effort(tuning: str, effort: str) -> str:
    words = [word for word in tuning.split("+") if word and not word.startswith(_WORD)]
    return "+".join(words if effort in (AUTO, HIGH) else [*words, _WORD + effort])
