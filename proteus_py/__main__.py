"""`python -m proteus_py` is the `proteus-py` command."""

import sys

from .cli import main

sys.exit(main())
