# A Slurm cluster with InfiniBand and Apptainer, modelled on CSC's Mahti.
#
# It is drawn from public documentation, and was not run there. Change it to match your cluster:
# `stackbuild probe --srun PARTITION` finds most of the values.
#
# Sources, in docs/computing of https://github.com/CSCfi/csc-user-guide:
#   systems-mahti.md, containers/overview.md, running/example-job-scripts-mahti.md

site "slurm-infiniband" {
  cpu           = ["avx2"]
  gpus          = [80]
  gpus_per_node = 4
  fabric        = "infiniband"
  runtime       = "apptainer"
  launcher      = "srun"
  binds         = ["/projappl", "/scratch"]
  sbatch        = ["--account=PROJECT", "--partition=gpumedium", "--gres=gpu:a100:4"]

  # Those pages give neither of these, so plan and check warn until you set them.
  # driver = "550.54.15"      # from `nvidia-smi` on a GPU node
  # pmi    = ["pmi2", "pmix"] # from `srun --mpi=list`
}
