#include <mpi.h>

int middle_value(void);

int top_value(void) {
  int started;
  MPI_Initialized(&started);
  return middle_value() + started;
}
