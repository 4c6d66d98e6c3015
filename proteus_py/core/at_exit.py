"""What the package does when Python ends, last registered first.

Importing the package imports this module. So an exit handler that a program registers afterwards
runs before ours, however late the modules that need ours are loaded.
"""

import atexit
import contextlib

_handlers = contextlib.ExitStack()
register = _handlers.callback

atexit.register(_handlers.close)
