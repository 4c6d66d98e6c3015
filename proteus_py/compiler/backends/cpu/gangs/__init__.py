"""Runs threads that meet, at barriers or warp operations, as loops over a gang of them.

A gang is a block, a warp or part of a row. `blocks.py` is the way in.
"""
