"""The peers: the same algorithms in CUDA C, numba-cuda and Numba."""
