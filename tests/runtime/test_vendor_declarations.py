"""The runtime declares for itself what it uses of CUDA and DLPack, so that it builds without them.
Here a compiler compares those declarations with the vendors' headers."""

import importlib.util
import re
from pathlib import Path

import pytest
from toolchains import ROOT, require, run

from proteus_py.compiler.backends.nvptx import jitlink
from proteus_py.core import link_input
from proteus_py.devices import arrays, driver

RUNTIME = ROOT / "runtime"

# Two types are alike if they travel the same way, and what they point to is alike or not declared.
ALIKE = """
#include <cstddef>
#include <type_traits>
#define _Alignas alignas
#define _Atomic
using namespace std;

template <class A, class B> constexpr bool alike();

template <class R, class... A, class S, class... B>
constexpr bool alike_calls(R (*)(A...), S (*)(B...)) {
    if constexpr (sizeof...(A) != sizeof...(B)) return false;
    else return alike<R, S>() && (alike<A, B>() && ...);
}

template <class A, class B> constexpr bool alike() {
    if constexpr (is_void_v<A> || is_void_v<B>) return true;
    else if constexpr (is_function_v<A>) return alike_calls((A *)nullptr, (B *)nullptr);
    else if constexpr (is_pointer_v<A> && is_pointer_v<B>)
        return alike<remove_pointer_t<A>, remove_pointer_t<B>>();
    else return sizeof(A) == sizeof(B) && is_pointer_v<A> == is_pointer_v<B> &&
                is_floating_point_v<A> == is_floating_point_v<B>;
}
"""

DRIVER_CONSTANTS = {
    "ERROR_NOT_INITIALIZED": "CUDA_ERROR_NOT_INITIALIZED",
    "ERROR_INVALID_IMAGE": "CUDA_ERROR_INVALID_IMAGE",
    "ERROR_NOT_READY": "CUDA_ERROR_NOT_READY",
    "ERROR_OUT_OF_RESOURCES": "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
    "ERROR_COOPERATIVE_TOO_LARGE": "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE",
    "ERROR_CAPTURE_IMPLICIT": "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT",
    "DEVICE_MULTIPROCESSORS": "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT",
    "FUNCTION_CLUSTER_WIDTH": "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH",
    "DEVICE_MAJOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
    "DEVICE_MINOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
    "DEVICE_SHARED_OPT_IN": "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "FUNCTION_MAX_THREADS": "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
    "FUNCTION_STATIC_SHARED": "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES",
    "FUNCTION_MAX_DYNAMIC_SHARED": "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
    "POINTER_DEVICE": "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL",
    "EVENT_DISABLE_TIMING": "CU_EVENT_DISABLE_TIMING",
    "CAPTURE_ACTIVE": "CU_STREAM_CAPTURE_STATUS_ACTIVE",
    "CAPTURE_MODE_RELAXED": "CU_STREAM_CAPTURE_MODE_RELAXED",
}
NATIVE_CONSTANTS = {
    "PJ_LAUNCH_COOPERATIVE": "cudaLaunchAttributeCooperative",
    "PJ_LAUNCH_DEVICE_UPDATABLE": "cudaLaunchAttributeDeviceUpdatableKernelNode",
    "PJ_LAUNCH_CLUSTER": "cudaLaunchAttributeClusterDimension",
    "PJ_LAUNCH_CARVEOUT": "cudaLaunchAttributePreferredSharedMemoryCarveout",
    "PJ_ERROR_OUT_OF_MEMORY": "cudaErrorMemoryAllocation",
    "PJ_FUNCTION_REAL_ARCHITECTURE": "CU_FUNC_ATTRIBUTE_BINARY_VERSION",
    "PJ_ERROR_CAPTURE_INVALIDATED": "cudaErrorStreamCaptureInvalidated",
    "PJ_ERROR_CAPTURE_UNJOINED": "cudaErrorStreamCaptureUnjoined",
    "PJ_FUNCTION_MAX_THREADS": "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
    "PJ_FUNCTION_VIRTUAL_ARCHITECTURE": "CU_FUNC_ATTRIBUTE_PTX_VERSION",
    "PJ_FUNCTION_MAX_DYNAMIC_SHARED": "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
    "PJ_FUNCTION_CARVEOUT": "CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT",
    "PJ_FUNCTION_CLUSTER_WIDTH": "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH",
    "PJ_FUNCTION_CLUSTER_HEIGHT": "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT",
    "PJ_FUNCTION_CLUSTER_DEPTH": "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH",
    "PJ_FUNCTION_LARGE_CLUSTERS": "CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED",
    "PJ_FUNCTION_CLUSTER_POLICY": "CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE",
    "PJ_POINTER_RANGE_START": "CU_POINTER_ATTRIBUTE_RANGE_START_ADDR",
    "PJ_POINTER_RANGE_SIZE": "CU_POINTER_ATTRIBUTE_RANGE_SIZE",
    "PJ_STREAM_NON_BLOCKING": "CU_STREAM_NON_BLOCKING",
}
DLPACK_CONSTANTS = {
    "DL_CPU": "kDLCPU",
    "DL_CUDA": "kDLCUDA",
    "DL_CUDA_HOST": "kDLCUDAHost",
    "DL_CUDA_MANAGED": "kDLCUDAManaged",
    "DL_ROCM": "kDLROCM",
    "DL_ROCM_HOST": "kDLROCMHost",
    "DL_INT": "kDLInt",
    "DL_UINT": "kDLUInt",
    "DL_FLOAT": "kDLFloat",
    "DL_BFLOAT": "kDLBfloat",
    "DL_COMPLEX": "kDLComplex",
    "DL_BOOL": "kDLBool",
    "DL_READ_ONLY": "DLPACK_FLAG_BITMASK_READ_ONLY",
    "DL_COPIED": "DLPACK_FLAG_BITMASK_IS_COPIED",
}


@pytest.fixture
def holds(tmp_path):
    compiler = require("c++", "clang++-22")

    def holds(includes, claims, *flags):
        """Compiles and runs a program that prints each claim that is false."""
        checks = "".join(f'if (!({claim})) puts("{claim}");\n' for claim in [*claims, "false"])
        source, program = tmp_path / "claims.cpp", tmp_path / "claims"
        source.write_text(f"{ALIKE}\n#include <cstdio>\n{includes}\nint main() {{\n{checks}}}")
        run(compiler, "-std=c++17", "-w", *flags, source, "-o", program)
        assert run(program).stdout.splitlines() == ["false"]

    return holds


def equal(pairs):
    return [f"(long long)({ours}) == (long long)({theirs})" for ours, theirs in pairs]


def constants(text, meanings):
    """Every enumerator in `text` must have its meaning."""
    assert set(re.findall(r"\b([A-Z_]+) = \d", text)) == set(meanings)
    return equal(meanings.items())


def layout(ours, theirs, fields):
    """`fields` has a word for each field: its name, or ours=theirs."""
    claims = [f"sizeof({ours}) == sizeof({theirs})", f"alignof({ours}) == alignof({theirs})"]
    for own, _, other in (word.partition("=") for word in fields.split()):
        claims.append(f"offsetof({ours}, {own}) == offsetof({theirs}, {other or own})")
        claims.append(f"alike<decltype({ours}().{own}), decltype({theirs}().{other or own})>()")
    return claims


def signatures(text):
    """Of a list of X(name, parameters). cuda.h renames a symbol when it has a later version."""
    listed = re.findall(r"^ +X\((\w+), ([^)]*)\)", text.replace("\\\n", "\n"), re.MULTILINE)
    assert len(listed) > 5
    claims = [f"alike<int({' '.join(given.split())}), decltype({n})>()" for n, given in listed]
    return "".join(f"#ifdef {n}\n#error {n} is outdated\n#endif\n" for n, _ in listed), claims


def test_the_drivers_symbols_signatures_and_constants(holds, cuda_home):
    text = (RUNTIME / "devices/cuda.c").read_text()
    declared = text[text.index("/* The driver API's") : text.index("#define DRIVER_FUNCTIONS")]
    versions, claims = signatures(text)
    claims += constants(declared, DRIVER_CONSTANTS)
    claims += equal(
        [
            ("PARAMETER_BUFFER", "CU_LAUNCH_PARAM_BUFFER_POINTER"),
            ("PARAMETER_SIZE", "CU_LAUNCH_PARAM_BUFFER_SIZE"),
            ("PJ_LEGACY_STREAM", "CU_STREAM_LEGACY"),
            (driver.LEGACY_STREAM, "CU_STREAM_LEGACY"),
            (driver._NON_BLOCKING, "CU_STREAM_NON_BLOCKING"),
            (driver._UNTIMED, "CU_EVENT_DISABLE_TIMING"),
            (driver._RELAXED, "CU_STREAM_CAPTURE_MODE_RELAXED"),
        ]
    )
    legacy = re.search(r"#define PJ_LEGACY_STREAM .*", (RUNTIME / "devices/driver.h").read_text())[
        0
    ]
    holds(f"#include <cuda.h>\n{versions}{declared}{legacy}", claims, f"-I{cuda_home}/include")


def test_the_functions_that_a_driver_may_lack(holds, cuda_home):
    idle, capture = ((RUNTIME / "devices" / name).read_text() for name in ("idle.c", "capture.c"))
    types = capture[capture.index("/* CUDA_KERNEL") : capture.index("#define GRAPH")]
    versions, claims = signatures(idle + capture)
    claims += equal(
        [
            ("sizeof(kernel_node)", "sizeof(CUDA_KERNEL_NODE_PARAMS)"),
            ("offsetof(kernel_node, extra)", "offsetof(CUDA_KERNEL_NODE_PARAMS, extra)"),
            ("NODE_PRIORITY", "CU_LAUNCH_ATTRIBUTE_PRIORITY"),
            ("SET_DEPENDENCIES", "CU_STREAM_SET_CAPTURE_DEPENDENCIES"),
        ]
    )
    holds(f"#include <cuda.h>\n{versions}{types}", claims, f"-I{cuda_home}/include")


def test_the_functions_that_run_stands_in_for(holds, cuda_home):
    text = "".join(path.read_text() for path in (RUNTIME / "run").glob("*.c"))
    hooks = re.findall(r"^PJ_HOOK\((cu\w+), ([^)]*)\)", text, re.MULTILINE)
    assert len(hooks) > 20
    claims = [f"alike<int({' '.join(given.split())}), decltype({n})>()" for n, given in hooks]
    versions = "".join(f"#ifdef {n}\n#error {n} is outdated\n#endif\n" for n, _ in hooks)
    options = re.search("#define OPTIONS .*", text)[0]
    holds(f"#include <cuda.h>\n{versions}{options}", claims, f"-I{cuda_home}/include")


def test_what_launches_on_copies_use(holds, cuda_home):
    header, text = ((RUNTIME / "devices" / f"workspace.{end}").read_text() for end in "hc")
    declared = text[text.index("/* The driver API's") : text.index("pj_workspace_functions")]
    versions, claims = signatures(header)
    meanings = {
        "HOST_PORTABLE": "CU_MEMHOSTALLOC_PORTABLE",
        "HOST_MAPPED": "CU_MEMHOSTALLOC_DEVICEMAP",
        "ALLOCATION_PINNED": "CU_MEM_ALLOCATION_TYPE_PINNED",
        "LOCATION_DEVICE": "CU_MEM_LOCATION_TYPE_DEVICE",
    }
    fields = "type=allocType handle_types=handleTypes location_type=location.type"
    claims += constants(declared, meanings)
    claims += layout("pool_properties", "CUmemPoolProps", f"{fields} location=location.id")
    holds(f"#include <cuda.h>\n{versions}{declared}", claims, f"-I{cuda_home}/include")


def test_what_native_programs_share_with_both_of_cudas_apis(holds, cuda_home):
    header = RUNTIME / "program/gpu/cuda_api.h"
    text, wrappers = header.read_text(), (RUNTIME / "program/gpu/wrappers.c").read_text()
    versions, claims = signatures(text)
    claims += constants(re.sub(r"enum { PJ_FUNCTION_SHARED_MODE.*", "", text), NATIVE_CONSTANTS)
    claims += equal([("PJ_PER_THREAD_STREAM", "cudaStreamPerThread")])
    claims += equal([("PJ_LAUNCH_OVERLAPS", "cudaLaunchAttributeProgrammaticStreamSerialization")])
    claims += layout("pj_dim3", "dim3", "x y z")
    claims += layout("pj_launch_attribute", "cudaLaunchAttribute", "id value=val")
    shape = "grid=gridDim block=blockDim"
    claims += layout(
        "pj_launch_config",
        "cudaLaunchConfig_t",
        f"{shape} shared_bytes=dynamicSmemBytes stream attributes=attrs attribute_count=numAttrs",
    )
    node = "function=func shared_bytes=sharedMemBytes arguments=kernelParams extra"
    claims += layout("pj_node", "cudaKernelNodeParams", f"{shape} {node}")
    shape = " ".join(
        f"{part}.{a}={part}Dim{a.upper()}" for part in ("grid", "block") for a in "xyz"
    )
    fields = " ".join(f"node.{word}" for word in f"{shape} {node}=extra".split())
    claims += layout(
        "pj_driver_node", "CUDA_KERNEL_NODE_PARAMS_v2", f"{fields} kernel=kern context=ctx"
    )

    functions = re.findall(r"^WRAP\(((?:__)?cuda\w+), ([^)]*)\)", wrappers, re.MULTILINE)
    functions += re.findall(r"^int (cuda\w+)\((.*)\);", text, re.MULTILINE)
    assert len(functions) > 15
    for name, given in functions:
        public = name.removesuffix("_ptsz")
        claims.append(f"alike<int({' '.join(given.split())}), decltype({public})>()")
    # nvcc's stubs call these two, whose header only nvcc can read.
    private = re.findall(
        r'extern "C" +cudaError_t CUDARTAPI __cuda(?:Launch|Get)Kernel\([^;]*;',
        "".join(path.read_text() for path in Path(cuda_home, "include/crt").glob("*.h")),
    )
    shared = (RUNTIME / "program/gpu/issuing.h").read_text()
    parameters = "\n".join(re.findall(r"#define \w+_PARAMETERS.*\n.*", shared + wrappers))
    includes = ["#include <cuda.h>", "#include <cuda_runtime_api.h>", f'#include "{header}"']
    holds("\n".join([*includes, versions, parameters, *private]), claims, f"-I{cuda_home}/include")


def test_nvjitlinks_kinds_of_input(holds):
    folders = importlib.util.find_spec("nvidia").submodule_search_locations
    (header, *_) = (path for folder in folders for path in Path(folder).glob("*/*/nvJitLink.h"))
    names = {
        link_input.CUBIN: "CUBIN",
        link_input.PTX: "PTX",
        link_input.LTO_IR: "LTOIR",
        link_input.FATBIN: "FATBIN",
        link_input.OBJECT: "OBJECT",
        link_input.ARCHIVE: "LIBRARY",
    }
    pairs = [(n, f"NVJITLINK_INPUT_{names[kind]}") for kind, n in jitlink._INPUT_TYPES.items()]
    holds(f'#include "{header}"', equal(pairs))


def test_dlpacks_structures_and_constants(holds):
    torch = importlib.util.find_spec("torch")
    header = torch and Path(torch.origin).parent / "include/ATen/dlpack.h"
    if not header or not header.exists() or "DLPackExchangeAPIHeader" not in header.read_text():
        pytest.skip("needs the dlpack.h of a recent PyTorch")
    own = RUNTIME / "python/dlpack.h"
    claims = constants(own.read_text(), DLPACK_CONSTANTS)
    kinds = (*arrays._DLPACK_CUDA, arrays._DLPACK_ROCM)
    claims += equal(zip(kinds, ("kDLCUDA", "kDLCUDAManaged", "kDLROCM"), strict=True))
    claims += layout(
        "dl_tensor",
        "DLTensor",
        "data device_type=device.device_type device_id=device.device_id ndim code=dtype.code "
        "bits=dtype.bits lanes=dtype.lanes shape strides byte_offset",
    )
    claims += layout(
        "dl_versioned_tensor",
        "DLManagedTensorVersioned",
        "major=version.major minor=version.minor flags tensor=dl_tensor",
    )
    claims += layout(
        "dl_exchange",
        "DLPackExchangeAPI",
        "major=header.version.major minor=header.version.minor "
        "view=dltensor_from_py_object_no_sync current_stream=current_work_stream",
    )
    holds(f'#include "{header}"\n#include "{own}"', claims)
