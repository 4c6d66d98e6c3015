"""Folds and optimizes what clang made of a C, C++ or CUDA function. Start at `stages`."""
