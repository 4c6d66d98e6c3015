/* Loads and launches the kernels of a module that was built for a GPU. */
#pragma once

#include "../../support/msgpack.h"
#include "../gpu/cuda_api.h"

typedef struct pj_module_kernel pj_module_kernel;

/* Opens the driver, which must be HIP's if `is_hip` and otherwise CUDA's. */
bool pj_gpu_code_open(bool is_hip, char **problem);

/* This thread's. One that has made no call of CUDA gets the first, as from CUDA's runtime. */
bool pj_gpu_code_device(int *device, char **problem);

/* The kernels of a packed BuiltModule, for this thread's GPU. They are never unloaded. */
pj_module_kernel **pj_gpu_code_load(pj_bytes built, int device, const char *python, char **problem);

/* Returns the driver's result. A null stream is the legacy default one. */
int pj_gpu_code_launch(pj_module_kernel *kernel, pj_launch_config config, void **arguments);
