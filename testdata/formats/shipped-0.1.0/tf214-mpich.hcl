stack "tf214-mpich" {
  framework = "tensorflow-cpu==2.14.0"
  toolchain = "gcc-11"
  mpi       = "mpich==4.1"
  python    = "3.10"

  packages = ["mpi4py>=4.1"] # Its wheel finds the image's MPI when it is imported.

  test "mpi4py" { script = "tests/shared_world.py" }
  test "keras" { script = "tests/keras_fit.py" }
}
