"""What differs between targets. `interface.py` says what a back end provides."""
