stack "torch27-cu126" {
  framework = "torch==2.7.1" # The default build, on CUDA 12.6. nvcc and NCCL follow from it.
  toolchain = "gcc-11"
  mpi       = "openmpi==4.1"
  python    = "3.10"
  jit       = true
}
