"""The processes that compile. llvmlite has one global lock, and an error in LLVM ends its process,
so none of it runs in the user's."""
