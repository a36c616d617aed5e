/* Every rank says where it runs, then all of them add up their numbers, counting from one.
 * Given a file, they then keep in step until the first rank sees it. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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
    fflush(stdout);

    for (int seen = argc < 2; !seen;) {
        usleep(200000);
        int mine = rank == 0 && access(argv[1], F_OK) == 0;
        MPI_Allreduce(&mine, &seen, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }

    MPI_Finalize();
    return 0;
}
