"""Runs a kernel as Python, on NumPy arrays, so that a debugger sees the user's own lines.

`rewrite` sends a function's operators, calls and subscripts to `run`, which gives them the
language's meaning by `numbers`, `functions`, `memory` and `threads`. Those share no code with the
code generator, so each checks the other. All that comes from it is what `joins` notes, and the
formulas of the math functions.
"""
