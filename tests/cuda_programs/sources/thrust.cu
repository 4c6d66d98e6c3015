#include "results.h"
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

int main() {
    Results *out = new_results();
    for (int factor : {2, 3}) {
        auto body = [out, factor = proteus::jit_variable(factor)] __device__(int i) {
            add(out, i % 16, factor * i);
            out->folded = IS_CONSTANT(factor);
        };
        thrust::counting_iterator<int> first(0);
        thrust::for_each(thrust::device, first, first + 1000, proteus::register_lambda(body));
        report("for_each", out);
    }
}
