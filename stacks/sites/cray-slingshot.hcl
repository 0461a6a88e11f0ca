# An HPE Cray system with Slingshot, Slurm and the Container Engine, modelled on CSCS's Bristen.
#
# It is drawn from public documentation, and was not run there. Change it to match your cluster:
# `stackbuild probe --srun PARTITION` finds most of the values.
#
# Sources, in docs of https://github.com/eth-cscs/cscs-docs:
#   clusters/bristen.md, alps/hardware.md, and nccl.md, mpich.md and openmpi.md in software/communication

site "cray-slingshot" {
  cpu           = ["avx2"]
  gpus          = [80]
  gpus_per_node = 4
  fabric        = "slingshot"
  runtime       = "cscs-ce"
  launcher      = "srun"
  pmi           = ["pmi2", "pmix"]
  sbatch        = ["--account=PROJECT", "--partition=normal"]

  # Those pages do not give it, so plan and check warn until you set it.
  # driver = "550.54.15" # from `nvidia-smi` on a GPU node

  # The runtime brings in NCCL's plugin and libfabric. So can "shifter" and "podman-hpc".
  # With another runtime, give the path of the host's libnccl-net.so.
  nccl_plugin = "hook"

  # The centre's own tuning. The launch line already sets what every Slingshot system needs.
  env = {
    FI_CXI_DEFAULT_CQ_SIZE = "131072"
    FI_CXI_DEFAULT_TX_SIZE = "16384"
    FI_CXI_RX_MATCH_MODE   = "software"
    NCCL_CROSS_NIC         = "1"
    NCCL_PROTO             = "^LL128"
  }
}
