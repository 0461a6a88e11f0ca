"""Reads what the launcher says about the ranks from the environment."""

import os
from typing import Mapping, Optional

from .errors import CheckError

# The innermost launcher comes first, because under mpirun Slurm counts mpirun's daemons and not the ranks.
SIZE_VARIABLES = ("HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE")
LOCAL_RANK_VARIABLES = (
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "PMI_LOCAL_RANK",
    "SLURM_LOCALID",
)
# What torch.distributed needs to form a world without MPI.
TORCH_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
MAX_PORT = 65535


def first_number(environment: Mapping[str, str], *names: str) -> Optional[int]:
    """Returns the value of the first of these variables that holds a number."""
    for name in names:
        value = environment.get(name, "").strip()
        if value.isdecimal():
            return int(value)
    return None


def is_under_torchrun(environment: Mapping[str, str]) -> bool:
    return "TORCHELASTIC_RUN_ID" in environment


def local_rank(environment: Mapping[str, str]) -> int:
    return first_number(environment, *LOCAL_RANK_VARIABLES) or 0


def expected_ranks(environment: Mapping[str, str]) -> Optional[int]:
    """Returns the number of ranks that the launcher started, or None if only least_pals_ranks() can tell."""
    world_size = first_number(environment, "WORLD_SIZE")
    if world_size and is_under_torchrun(environment):
        # Any other launcher has started only one torchrun on each node.
        return world_size

    tasks = first_number(environment, *SIZE_VARIABLES, "SLURM_STEP_NUM_TASKS")
    if world_size and environment.get("RANK"):
        # Each task is at least one rank, so a smaller WORLD_SIZE is a mistake that splits the job.
        return max(world_size, tasks or 0)
    if "PALS_RANKID" in environment:
        # With PMIx, the mpiexec of HPE's PALS exports no size.
        return tasks

    ranks = first_number(environment, *SIZE_VARIABLES, "WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
    if ranks is None:
        raise CheckError(
            "no launcher says how many ranks there are. Start it as in `mpirun -np 2 stackbuild-selftest`, "
            "or give --ranks. A container runtime that cleans the environment hides the launcher too."
        )
    return ranks


def least_pals_ranks(environment: Mapping[str, str]) -> int:
    """Returns the fewest ranks that PALS can have started. On the last rank, that is their true number."""
    rank = first_number(environment, "PALS_RANKID") or 0
    return max(rank + 1, first_number(environment, "PALS_LOCAL_SIZE") or 0)


def expect_world_size(size: int, ranks: Optional[int]) -> None:
    """Fails if the ranks did not find each other, in which case each usually runs as a world of its own."""
    if ranks is None:
        ranks = max(size, least_pals_ranks(os.environ))
    if size != ranks:
        raise CheckError(
            f"{ranks} ranks were expected, but this one is in a world of {size}. "
            "If the launcher started them all, it does not speak this MPI's protocol: "
            "compare `srun --mpi` with mpi.pmi in /etc/stackbuild/abi.json."
        )


def require_torch_variables(environment: Mapping[str, str], ranks: int) -> None:
    """Fails unless the environment describes a world of this many ranks to torch.distributed."""
    advice = f"Start the ranks with torchrun, or give each of them {', '.join(TORCH_VARIABLES)}."
    missing = [name for name in TORCH_VARIABLES if not environment.get(name, "").strip()]
    if missing:
        raise CheckError(f"{ranks} ranks cannot find each other without {', '.join(missing)}. {advice}")

    limits = {"WORLD_SIZE": (ranks, ranks), "RANK": (0, ranks - 1), "MASTER_PORT": (1, MAX_PORT)}
    for name, (lowest, highest) in limits.items():
        number = first_number(environment, name)
        if number is None or not lowest <= number <= highest:
            wanted = str(lowest) if lowest == highest else f"from {lowest} to {highest}"
            raise CheckError(f"{name} is {environment[name]!r}, and for {ranks} ranks it should be {wanted}. {advice}")
