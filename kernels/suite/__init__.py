"""Ten kinds of work, each as Python kernels, as generic CUDA C and in NumPy."""
