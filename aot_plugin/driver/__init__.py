"""Decides what a command of clang, flang or nvcc needs, and runs its steps with ours among them."""
