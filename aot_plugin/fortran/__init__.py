"""From flang's output for a source file to the code of its marked procedures.

flang gives two views. Its HLFIR says what each name is, with the type, the intent and the bounds.
Its LLVM IR is the code, which is cut out and given a stub as a C function's is.
This module holds what is needed before them, and imports nothing.
"""

LANGUAGES = ("f95", "f95-cpp-input", "f77", "f77-cpp-input", "fortran")  # the last is pj.load's
# As in proteus_py.core.fortran, which every command would otherwise have to load.
_SUFFIXES = (".f", ".for", ".fpp", ".f77", ".f90", ".f95", ".f03", ".f08", ".f18")
SUFFIXES = (*_SUFFIXES, *map(str.upper, _SUFFIXES))
