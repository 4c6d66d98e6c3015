from types import SimpleNamespace

import pytest

from proteus_py import cli


@pytest.fixture
def command(capsys):
    """Runs `proteus-py` in this process."""

    def run(*words):
        capsys.readouterr()
        status = cli.main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
