# A Slurm cluster of p5.48xlarge instances on AWS, with EFA, enroot and Pyxis.
#
# It is drawn from public documentation, and was not run there. Change it to match your cluster:
# `stackbuild probe --srun PARTITION` finds most of the values.
#
# Sources, in https://github.com/awslabs/awsome-distributed-ai:
#   1.architectures/efa-cheatsheet.md, micro-benchmarks/nccl-tests/slurm

site "aws-efa" {
  gpus          = [90]
  gpus_per_node = 8
  fabric        = "efa"
  runtime       = "enroot"
  launcher      = "srun"
  pmi           = ["pmix"]
  binds         = ["/fsx"]
  sbatch        = ["--exclusive"]

  # It depends on the machine image, so plan and check warn until you set it.
  # driver = "550.54.15" # from `nvidia-smi` on a GPU node

  # AWS's EFA installer provides both. Run check on a node that has them, so that it can read them.
  # Some releases of the installer name the plugin libnccl-net-ofi.so, or put it in lib/x86_64-linux-gnu.
  nccl_plugin       = "/opt/amazon/ofi-nccl/lib/libnccl-net.so"
  libfabric_library = "/opt/amazon/efa/lib/libfabric.so.1"

  env = {
    # With huge pages, a data loader can fail to fork its workers.
    FI_EFA_USE_HUGE_PAGE = "0"
    NCCL_SOCKET_IFNAME   = "en"
  }
}
