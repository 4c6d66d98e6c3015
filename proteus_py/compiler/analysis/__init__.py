"""What the passes need to know of a function. No analysis changes the IR or loads LLVM."""
