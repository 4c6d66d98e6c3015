/* Launches `affine` on the fake toolkit's GPU of the number given, and says what ran. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bundle.h"
#include "fake_toolkit.h"
#include "program.h"

static fake_kernel affine = {"generic", {24, 8}};
static proteus_function_v1 functions[] = {{&affine}, {&affine}};
static const proteus_unit_v1 unit = {BUNDLE, sizeof BUNDLE, functions, 2, PYTHON};

int main(int count, char **words) {
    fake_define(&affine);
    proteus_register_kernels_v1(&unit);
    cudaSetDevice(atoi(words[1]));
    float first[6] = {2.5f};
    void *second = NULL, *arguments[] = {first, &second};
    if (cudaLaunchKernel(&affine, (dim3){4, 1, 1}, (dim3){64, 1, 1}, arguments, 0, NULL)) return 1;
    puts(strcmp(fake_last()->function->kernel->text, "generic") ? "specialized" : "generic");
}
