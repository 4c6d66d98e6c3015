/* Makes an MPI job compile each specialization once. All that calls MPI is in this header, so the
   runtime works with any MPI library, and links none. */
#ifndef PROTEUS_MPI_H
#define PROTEUS_MPI_H

#include <mpi.h>

#include <proteus/runtime.h>

/* Every rank of `comm` calls it, as it would MPI_Comm_dup. No MPI call is made afterwards.

   `address` is the name or address of the first rank's host on the network to use. With NULL that
   is the loopback address if all ranks are on one host, and otherwise the host's name.

   Returns NULL. Or it returns a message, on every rank, and each compiles for itself. */
static inline const char *proteus_share_compiles(MPI_Comm comm, const char *address) {
    proteus_ticket ticket = {{0}};
    MPI_Comm host;
    int rank, size, size_on_host, is_inter;
    if (comm == MPI_COMM_NULL || MPI_Comm_test_inter(comm, &is_inter) != MPI_SUCCESS || is_inter)
        return "compiles can be shared only within an intracommunicator";
    if (MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host) != MPI_SUCCESS)
        return "MPI_Comm_split_type failed";
    MPI_Comm_size(host, &size_on_host);
    MPI_Comm_free(&host);
    MPI_Comm_size(comm, &size);
    MPI_Comm_rank(comm, &rank);
    if (rank == 0)
        proteus_start_hub(address || size_on_host < size ? address : "127.0.0.1", &ticket);
    if (MPI_Bcast(ticket.text, (int)sizeof ticket.text, MPI_BYTE, 0, comm) != MPI_SUCCESS)
        return "MPI_Bcast failed";
    return proteus_join_hub(&ticket);
}

#endif
