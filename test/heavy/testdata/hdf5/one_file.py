"""Has every rank write its part of one HDF5 file."""

import h5py
from mpi4py import MPI

world = MPI.COMM_WORLD
with h5py.File("ranks.h5", "w", driver="mpio", comm=world) as file:
    file.create_dataset("ranks", (world.size,), dtype="i")[world.rank] = world.rank + 1
with h5py.File("ranks.h5", "r", driver="mpio", comm=world) as file:
    assert list(file["ranks"]) == [1, 2]
