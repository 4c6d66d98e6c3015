"""What PyTorch and JAX share: a launch that is recorded now, with stand-ins, and run later."""

# Importing the public names may import the modules here, for Dynamo, so it has to come first.
from .. import api  # noqa: F401
