"""The kernel language: from a Python function and the types of its arguments to generic IR.

`entry.lower` is the way in. Each folder imports only those after it: `calls`, `intrinsics`,
`syntax`, `captures`, `operations`, `emission`, `source` and `model`. `language` has the names that
kernels use, and `library` the routines that are written with them. None imports `interpreter`.
A warm start imports only `source` and `model`.
"""
