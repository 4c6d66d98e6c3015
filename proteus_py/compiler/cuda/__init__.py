"""Specializes kernels that arrive as CUDA source or LTO IR, with NVRTC and nvJitLink alone."""
