# MXNet 1 cannot say which std::string it has, and Horovod guesses wrong.
# stackbuild reads it from the wheel's symbols.
stack "mxnet19-cpu" {
  framework = "mxnet==1.9.1"
  mpi       = "openmpi==4.1"
  python    = "3.10"
}
