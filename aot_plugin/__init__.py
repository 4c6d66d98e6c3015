"""The AOT step for C, C++ and CUDA: the compiler wrapper, and what it extracts and embeds."""
