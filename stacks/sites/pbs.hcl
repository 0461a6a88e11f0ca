# A PBS cluster with Slingshot, Apptainer and HPE's mpiexec (PALS), modelled on ALCF's Polaris.
#
# It is drawn from public documentation, and was not run there. Change it to match your cluster:
# `stackbuild probe --qsub QUEUE` finds most of the values.
#
# Sources, in docs/polaris of https://github.com/argonne-lcf/user-guides:
#   index.md, system-updates.md, containers/containers.md, applications-and-libraries/libraries/nccl.md
#
# On Polaris, only compute nodes run Apptainer, and only with --fakeroot. In the job script, load its
# module and export APPTAINER_FAKEROOT=1 before the launch line.

site "pbs" {
  cpu           = ["avx2"]
  driver        = "580.65.06"
  gpus          = [80]
  gpus_per_node = 4
  fabric        = "slingshot"
  runtime       = "apptainer"
  scheduler     = "pbs"
  launcher      = "mpiexec"

  qsub = [
    "-A PROJECT",
    "-q debug",
    "-l select=2:system=polaris",
    "-l walltime=00:30:00",
    "-l filesystems=home:eagle",
  ]

  # mpiexec belongs to this MPI. On a cluster that has Open MPI, name that, and set launcher = "mpirun".
  mpi = "cray-mpich"

  # An image that has an MPI needs the host's in place of its own. The path has release numbers:
  # probe prints it.
  # mpi_mode    = "bind"
  # mpi_library = "/opt/cray/pe/mpich/RELEASE/ofi/gnu/RELEASE/lib-abi-mpich/libmpi.so.12"

  # Run check on the cluster with its modules loaded, so that it can read the plugin and what that needs.
  nccl_plugin = "/soft/libraries/aws-ofi-nccl/v1.9.1-aws/lib/libnccl-net.so"

  # The centre's own tuning. The launch line already sets what every Slingshot system needs.
  env = {
    FI_CXI_DEFAULT_CQ_SIZE = "131072"
    NCCL_COLLNET_ENABLE    = "1"
    NCCL_CROSS_NIC         = "1"
  }
}
