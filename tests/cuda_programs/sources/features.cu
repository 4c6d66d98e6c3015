#include "arguments.h"
#include "closures.h"
#include "launches.h"
#include "variables.h"
#include <string_view>

void run_twin(Results *out), run_bystander(Results *out);

static __device__ int state = 1;

static __global__ JIT(1) void namesake(int value, Results *out) {
    out->values[0] = 100 + value + state;
    out->folded = IS_CONSTANT(value);
}

int main(int count, char **words) {
    Results *out = new_results();
    // Apart from the rest, since an address differs between runs and so is never cached.
    if (count > 1 && words[1] == std::string_view("address")) {
        const int number = 42;
        pointers<<<1, 1>>>(on_device(&number, 1), out);
        report("address", out);
        return 0;
    }
    if (count > 1) {
        talk<<<1, 1>>>(0, 0.0, out);
        printf("a failed assertion gives %s\n", cudaGetErrorName(cudaDeviceSynchronize()));
        return 0;
    }
    run_arguments(out);
    run_launches(out);
    run_variables(out);
    run_closures(out);

    cudaMemcpyToSymbol(state, &count, sizeof count);
    namesake<<<1, 1>>>(5, out);
    report("static kernel", out);
    run_twin(out);
    run_bystander(out);
}
