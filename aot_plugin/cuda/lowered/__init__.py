"""Reads the C that nvcc's front end makes of a file's device code, and keeps as NAME.cudafe1.gpu.

Templates are instantiated there, closures are structs, and every function has the symbol that it
has in the PTX. So it names each kernel's parameters and their members, and costs no compile.
"""
