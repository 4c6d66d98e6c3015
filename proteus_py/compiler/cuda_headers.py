"""What stands in for the headers of C and C++, since NVRTC can read none of the host's.

It has the device functions of the C library built in, and CCCL has much of the C++ library.
"""

# Those that CCCL has under the same name, in `cuda::std`.
_OF_CCCL = "array bit cfloat climits complex cstddef cstdint limits tuple type_traits utility"
_OF_C = {"float.h": "cfloat", "limits.h": "climits", "stddef.h": "cstddef", "stdint.h": "cstdint"}
_BUILT_IN = "assert.h cassert math.h cmath stdio.h cstdio stdlib.h cstdlib string.h cstring"

STANDARD_HEADERS = {
    name: f"#pragma once\n{text}\n"
    for name, text in {
        **dict.fromkeys(_BUILT_IN.split(), ""),
        **{name: f"#include <{other}>" for name, other in _OF_C.items()},
        **{
            name: f"#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}"
            for name in _OF_CCCL.split()
        },
    }.items()
}
