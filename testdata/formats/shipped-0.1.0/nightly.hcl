variable "python" { default = ["3.8", "3.10"] }

stack "nightly" {
  framework = ["mxnet==2.0.0b1", "tensorflow-cpu==2.14.0"]
  toolchain = ["devtoolset-7", "gcc-11"]
  mpi       = ["openmpi==4.0.4", "mpich==4.1.2"]
  python    = var.python

  exclude {
    framework = "mxnet*"
    toolchain = "devtoolset-7"
    mpi       = "mpich*"
  }
}
