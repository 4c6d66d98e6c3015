"""What the package reads of the environment, besides the settings. It loads nothing else."""

import os


def environment() -> dict[str, str]:
    return dict(os.environ)


def chosen_cuda() -> str:
    """It is no setting, since a process cannot change its tools once it has loaded them."""
    return os.environ.get("PROTEUS_CUDA", "")
