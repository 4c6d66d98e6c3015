"""Example kernels, and the benchmarks that compare them with their peers."""
