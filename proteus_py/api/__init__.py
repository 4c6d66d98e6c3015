"""The public names. `proteus_py` hands them out."""
