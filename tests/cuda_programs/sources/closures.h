// Lambdas, given to kernels that have no annotation.
#include "results.h"

template <class Body> __global__ void apply(Body body, Results *out) { body(threadIdx.x, out); }

template <class Body> struct Loop {
    char tag;
    Body body;
};

template <class Body> __global__ void apply_loop(Loop<Body> loop, Results *out) {
    loop.body(threadIdx.x + loop.tag, out);
}

static void run_closures(Results *out) {
    int shift = 100, first = 0, second = 0;
    for (int factor : {2, 3}) {
        auto body = proteus::register_lambda(
            [=, factor = proteus::jit_variable(factor)] __device__(int i, Results *results) {
                add(results, i, factor * i + shift);
                results->folded = IS_CONSTANT(factor);
            });
        // The first closure is launched after the second was made.
        static auto older = body;
        apply<<<1, 4>>>(older, out);
        report(first++ ? "older closure" : "first closure", out);
        apply_loop<<<1, 4>>>(Loop<decltype(body)>{2, body}, out);
        report(second++ ? "newer nested closure" : "nested closure", out);
    }

    // It has the signature of the one above, so that only its number tells them apart.
    auto twin = [shift = proteus::jit_variable(shift), first] __device__(int i, Results *results) {
        add(results, i, shift - first * i);
        results->folded = IS_CONSTANT(shift);
    };
    apply<<<1, 4>>>(proteus::register_lambda(twin), out);
    report("second lambda", out);
}
