"""From flang's output for a source file to the code of its marked procedures.

flang gives two views. Its HLFIR says what each name is, with the type, the intent and the bounds.
Its LLVM IR is the code, which is cut out and given a stub as a C function's is.
"""
