// NVIDIA's own calculator. For each line of a device and a kernel, it prints the resident blocks.
// A device has the most shared memory that the calculator accepts for its architecture.
#include <cuda_occupancy.h>

#include <cstdio>

int main() {
    cudaOccDeviceProp device;
    cudaOccFuncAttributes kernel;
    cudaOccDeviceState state;
    cudaOccResult result;
    int number, threads;
    while (scanf("%d %d %d %d %zu", &number, &device.maxThreadsPerMultiprocessor, &threads,
                 &kernel.numRegs, &kernel.sharedSizeBytes) == 5) {
        device.computeMajor = number / 10, device.computeMinor = number % 10;
        for (size_t size = 1; !cudaOccAlignUpShmemSizeVoltaPlus(&size, &device); size++)
            device.sharedMemPerMultiprocessor = size;
        device.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
        device.regsPerBlock = device.regsPerMultiprocessor = 65536;
        device.warpSize = 32, device.numSms = 1, device.sharedMemPerBlock = 48 << 10;
        device.reservedSharedMemPerBlock = number >= 80 ? 1024 : 0;
        device.sharedMemPerBlockOptin =
            device.sharedMemPerMultiprocessor - device.reservedSharedMemPerBlock;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, 0))
            return 1;
        printf("%d\n", result.activeBlocksPerMultiprocessor);
    }
}
