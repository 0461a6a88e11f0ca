stack "hdf5" {
  framework = "mxnet==2.0.0b1"
  python    = "3.8"
  horovod   = "none"
  mpi       = "openmpi==4.0.4"
  toolchain = "devtoolset-7"

  # Nothing is optimised, which halves the time.
  library "hdf5" {
    path      = "hdf5.tar.gz"
    configure = ["--enable-parallel", "--with-zlib", "--disable-tests", "--disable-tools", "--enable-optimization=none"]
    needs     = ["mpi"]
  }
  extension "mpi4py" {
    version = "3.1.6"
    env     = { CFLAGS = "-O0" }
  }
  extension "h5py" {
    version = "3.11.0"
    env     = { CC = "mpicc", HDF5_MPI = "ON", HDF5_DIR = "/opt/stack", CFLAGS = "-O0" }
    needs   = ["hdf5", "mpi4py"]
  }

  test "one-file" { script = "one_file.py" }
}
