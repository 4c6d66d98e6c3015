/* AMD's HIP runtime as a second set of entry points for the driver's table. Each has the name and
   the signature of its counterpart in CUDA, so the code that loads and launches is the same. */
#pragma once

#include "../support/error.h"

/* Whether HIP is in the process already, as with PyTorch's or CuPy's build for ROCm. */
bool pj_hip_is_loaded(void);

/* Loads HIP unless it is loaded. False if there is none. */
bool pj_hip_find(void);

/* After either of those: initializes it. Fails if it is too old or has no GPU. */
bool pj_hip_open(pj_error *error);

/* The entry point that stands for a function of CUDA, or null. */
void *pj_hip_function(const char *cuda_name);

/* What HIP calls that function, for messages. */
const char *pj_hip_name(const char *cuda_name);

/* For example "gfx90a", without its features. Returns HIP's result. */
int pj_hip_architecture(int device, char *name, size_t size);

/* Of a program's own kernels and device variables, by the addresses that they have in host code. */
int pj_hip_most_threads(const void *kernel, int *threads);
int pj_hip_occupancy(int *blocks, void *kernel, int threads, size_t shared_bytes);
bool pj_hip_address_of(const void *variable, void **address);
