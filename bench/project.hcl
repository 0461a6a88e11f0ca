# A PyTorch project that compiles nothing. uv.Dockerfile installs the same packages.
stack "project" {
  framework = "torch==2.7.1"
  python    = "3.11"
  mpi       = "none"
  horovod   = "none"
  packages  = ["numpy==2.2.6", "pandas==2.3.1", "transformers==4.53.2"]
}
