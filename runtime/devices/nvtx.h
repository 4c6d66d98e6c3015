/* Ranges for a profiler such as Nsight Systems, which names its library in NVTX_INJECTION64_PATH.
   Without that nothing is loaded. */
#pragma once

void pj_range_push(const char *what, const char *kernel);
void pj_range_pop(void);
