"""`python -m aot_plugin` is proteus-cc."""

import sys

from .main import main

sys.exit(main())
