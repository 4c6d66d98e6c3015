/* Each rank calls three specializations that all share, and one that only its parity does. */
#include <stdio.h>

#include <proteus/mpi.h>

__attribute__((annotate("jit", 1))) long power(int exponent, long x) {
    long result = 1;
    while (exponent--) result *= x;
    return result;
}

int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char folder[4096];
    snprintf(folder, sizeof folder, "%s/%d", words[1], rank);
    proteus_configure("cache_dir", folder);
    const char *problem = proteus_share_compiles(MPI_COMM_WORLD, NULL);
    long sum = power(10 + rank % 2, 2);
    for (int i = 0; i < 3; i++) sum += power((rank + i) % 3 + 1, rank);
    proteus_counts counts = proteus_stats(NULL);
    printf("%d %ld %d %d %s\n", rank, sum, (int)counts.compiles, (int)counts.disk_hits,
           problem ? problem : "shared");
    return MPI_Finalize();
}
