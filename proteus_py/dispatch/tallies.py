"""The counts behind `pj.stats()`. They outlive the code that they count."""


class Tally:
    """Of all kernels of one name."""

    def __init__(self) -> None:
        self.native = bytearray(24)  # launches, memory hits and fallbacks: see runtime/python/run.c
        self._pinned = memoryview(self.native)  # so that it can never move
        self.reset()

    def reset(self) -> None:
        self._pinned[:] = bytes(len(self.native))
        self.compiles, self.disk_hits, self.compile_seconds = 0, 0, 0.0

    @property
    def launch_counts(self) -> list[int]:
        return self._pinned.cast("Q").tolist()

    def add(self, origin: str, seconds: float) -> None:
        if origin == "disk":
            self.disk_hits += 1
        else:
            self.compiles += 1
            self.compile_seconds += seconds


tallies: dict[str, Tally] = {}


def tally_of(name: str) -> Tally:
    return tallies.get(name) or tallies.setdefault(name, Tally())
