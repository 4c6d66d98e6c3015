"""Builds the text of a native program's CppJitModule or LLVMIRJitModule. It runs in a worker."""
