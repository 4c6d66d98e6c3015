// Its kernel has the name of those in features.cu and twin.cu, and no annotation.
#include "results.h"

static __global__ void namesake(int value, Results *out) { out->values[2] = 300 + value; }

void run_bystander(Results *out) {
    namesake<<<1, 1>>>(5, out);
    report("plain namesake", out);
}
