"""What a function takes from outside itself: globals, cells and defaults."""
