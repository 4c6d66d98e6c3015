"""The user's compilers: their command lines, their jobs, and how to run them."""
