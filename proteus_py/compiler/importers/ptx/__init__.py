"""Imports the PTX that the user's own compiler made of a kernel. `importer.py` is the way in."""
