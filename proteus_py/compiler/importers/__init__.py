"""Each importer brings one kind of code to the form in `kernel.py`."""
