stack "torch-extensions" {
  framework = "torch==2.16.0"
  python    = "3.12"
  horovod   = "none"
  nccl      = "none" # So the extensions get no CUDA kernels. Remove this line to compile those too.

  extension "torch-scatter" { version = "2.1.2" }
  extension "mpi4py" { version = "4.1.2" }
  extension "deepspeed" {
    version = "0.20.3"
    ops     = ["cpu_adam"]
  }

  test "extensions" { script = "tests/extensions.py" }
}
