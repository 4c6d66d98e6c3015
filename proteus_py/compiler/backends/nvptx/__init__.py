"""The back end for NVIDIA's GPUs: PTX, which nvJitLink makes a cubin of."""
