/* Every rank says where it runs, then all of them add up their numbers, counting from one. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size, length, sum;
    char host[MPI_MAX_PROCESSOR_NAME];
    const char *node = getenv("BERTH_NODE");

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(host, &length);
    printf("rank %d of %d: host %s, node %s\n", rank, size, host, node ? node : "unknown");
    fflush(stdout);

    int number = rank + 1;
    MPI_Allreduce(&number, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("allreduce: the sum of 1 to %d is %d\n", size, sum);
    }

    MPI_Finalize();
    return 0;
}
