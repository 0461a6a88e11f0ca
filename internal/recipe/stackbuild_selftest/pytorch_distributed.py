"""PyTorch without Horovod. All of the self-test's use of torch.distributed goes through this module.

The ranks first meet without a process group, over MPI or through PyTorch's store, and agree on their GPUs. Only then
do they start NCCL or Gloo. So a problem with the GPUs gets a clear error, and testing NCCL does not depend on Gloo.
"""

import atexit
import os
import socket
import zlib
from typing import TYPE_CHECKING, Any, Dict, List, Optional, Tuple

import numpy as np
import torch
from torch.distributed.rendezvous import rendezvous

from . import launcher, plain
from .backend import Backend
from .checks import check_collectives
from .errors import CheckError

if TYPE_CHECKING:
    from .backend import Array


def device(gpu: int) -> str:
    return "cpu" if gpu < 0 else f"cuda:{gpu}"


def select_gpu(index: int) -> None:
    try:
        torch.cuda.set_device(index)
    except RuntimeError as error:
        raise CheckError(
            f"the driver offers GPU {index}, but PyTorch cannot use it: {error}. Fix that, or give --device cpu."
        ) from None


class PlainPyTorch(plain.Framework):
    def __init__(self, always_distributed: bool) -> None:
        self.always_distributed = always_distributed

    def has_cuda(self) -> bool:
        return bool(torch.version.cuda)

    def require_gpu(self, index: int) -> None:
        select_gpu(index)

    def connect(self, world: plain.PlainBackend) -> Backend:
        if self.always_distributed or world.gpu >= 0:
            return DistributedBackend(world)
        return world

    def gradient(self, weights: "Array", inputs: "Array", targets: "Array", gpu: int) -> "Array":
        w, x, y = (torch.tensor(each, device=device(gpu)) for each in (weights, inputs, targets))
        (((x @ w.requires_grad_().t() - y) ** 2).mean() / 2).backward()
        return np.asarray(w.grad.cpu().numpy())


class StoreBackend(plain.PlainBackend):
    """Ranks that have met at MASTER_ADDR and MASTER_PORT. They can exchange small arrays through the store there."""

    def __init__(self) -> None:
        self.store, rank, size = next(rendezvous("env://"))
        self.exchanges = 0
        super().__init__(PlainPyTorch(always_distributed=True), rank, size, "PyTorch's store")

    def allgather(self, values: "Array") -> "Array":
        self.exchanges += 1
        prefix = f"stackbuild/{self.exchanges}"
        self.store.set(f"{prefix}/sent/{self.rank}", values.tobytes())
        if self.rank == 0:
            parts = [self.store.get(f"{prefix}/sent/{rank}") for rank in range(self.size)]
            # From PyTorch 2.4, the store refuses a value of over 8 MiB, which a thousand ranks would fill.
            self.store.set(f"{prefix}/all", zlib.compress(b"".join(parts)))
        gathered = zlib.decompress(self.store.get(f"{prefix}/all"))

        # The store may live in rank 0, which therefore must not exit before the others have their answer.
        self.store.set(f"{prefix}/received/{self.rank}", "yes")
        if self.rank == 0:
            self.store.wait([f"{prefix}/received/{rank}" for rank in range(self.size)])
        return np.frombuffer(gathered, values.dtype).reshape(-1, *values.shape[1:])

    def shutdown(self) -> None:
        self.allgather(np.zeros(1, np.float32))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def open_store(world: plain.PlainBackend) -> Any:
    """Returns a store that all the ranks share. If they have met over MPI, rank 0 starts one and says where."""
    if isinstance(world, StoreBackend):
        return world.store

    ranks = world.gather_json({"host": socket.gethostname(), "port": free_port() if world.rank == 0 else 0})
    if len({rank["host"] for rank in ranks}) == 1:
        address = "127.0.0.1"
    else:
        address = os.environ.get("MASTER_ADDR") or ranks[0]["host"]
    os.environ.update(
        RANK=str(world.rank), WORLD_SIZE=str(world.size), MASTER_ADDR=address, MASTER_PORT=str(ranks[0]["port"])
    )
    store, _, _ = next(rendezvous("env://"))
    return store


class DistributedBackend(plain.PlainBackend):
    """The default process group, over NCCL on GPUs and Gloo on the CPU. It owns every tensor that is passed to it.

    Gloo's worker thread keeps a collective's tensors for a moment after the collective has returned. If it is then
    their last owner, it needs the GIL to free them. Up to PyTorch 2.7, destroy_process_group() holds the GIL while
    it waits for that thread, which is a deadlock. So no tensor is released until the group has been destroyed.
    """

    def __init__(self, world: plain.PlainBackend) -> None:
        super().__init__(world.framework, world.rank, world.size, "NCCL" if world.gpu >= 0 else "Gloo")
        self.gpu = world.gpu
        self.world = world
        self.buffers: Dict[Tuple[Any, ...], List[Any]] = {}
        if self.gpu >= 0 and not torch.distributed.is_nccl_available():
            raise CheckError("this PyTorch was built without NCCL. Use a build that has it, or give --device cpu.")
        if isinstance(world, plain.MPIBackend):
            # Programs in such an image use MPI as well.
            check_collectives(world)
        if self.gpu >= 0:
            # PyTorch 2.16 binds the group to this GPU. Without the variable it guesses one from the rank.
            os.environ["LOCAL_RANK"] = str(self.gpu)

        self.store = open_store(world)
        backend = self.collectives.lower()
        torch.distributed.init_process_group(backend, store=self.store, rank=self.rank, world_size=self.size)
        # This keeps the tensors alive, and destroys the group first, when a check fails too.
        atexit.register(self.destroy)

    def tensors(self, values: "Array", count: int) -> List[Any]:
        """Returns count tensors like values, the first of which holds them. They are reused, to bound memory."""
        source = torch.tensor(values, device=device(self.gpu))
        key = (values.shape, values.dtype, count)
        if key not in self.buffers:
            self.buffers[key] = [torch.empty_like(source) for _ in range(count)]
        tensors = self.buffers[key]
        tensors[0].copy_(source)
        return tensors

    def allreduce(self, values: "Array") -> "Array":
        (total,) = self.tensors(values, 1)
        torch.distributed.all_reduce(total)
        return np.array(total.cpu().numpy())

    def repeat_allreduce(self, values: "Array", rounds: int) -> None:
        (total,) = self.tensors(values, 1)
        for _ in range(rounds):
            torch.distributed.all_reduce(total)
        # Reading a value waits for the device to finish.
        total[0].item()

    def broadcast(self, values: "Array", root: int) -> "Array":
        (tensor,) = self.tensors(values, 1)
        torch.distributed.broadcast(tensor, root)
        return np.array(tensor.cpu().numpy())

    def allgather(self, values: "Array") -> "Array":
        own, *parts = self.tensors(values, 1 + self.size)
        torch.distributed.all_gather(parts, own)
        return np.asarray(torch.cat(parts).cpu().numpy())

    def destroy(self) -> None:
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()

    def shutdown(self) -> None:
        self.destroy()
        self.world.shutdown()


def start(ranks: Optional[int], always_distributed: bool) -> Backend:
    """Brings the ranks together. With MPI, it carries the CPU's collectives unless always_distributed is set."""
    # A site's hook may set RANK for every job. That must not keep the standard checks from testing the image's MPI.
    prefers_variables = launcher.is_under_torchrun(os.environ) or (always_distributed and os.environ.get("RANK"))
    if not prefers_variables and plain.find_mpi():
        return plain.start(PlainPyTorch(always_distributed))

    ranks = ranks or launcher.least_pals_ranks(os.environ)
    if ranks == 1 and not prefers_variables:
        return plain.PlainBackend(PlainPyTorch(always_distributed))
    launcher.require_torch_variables(os.environ, ranks)
    return StoreBackend()
