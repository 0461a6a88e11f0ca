"""Checks that only PyTorch has. Each starts what it needs, runs on the CPU, and returns its rank and world size."""

import os
import sys
from typing import Optional, Tuple

import numpy as np
import torch

from .checks import expect
from .errors import CheckError
from .launcher import expect_world_size
from .settings import HAS_HOROVOD
from .startup import importing

# Tells PyTorch's compiler to use the CPU's widest vectors, without first building and loading a sample for each width.
TRUST_VECTORS = "TORCHINDUCTOR_VEC_ISA_OK"


def rewrapping_raises() -> bool:
    """Reports whether giving a model a new DistributedOptimizer in each epoch raises an error."""
    import horovod.torch as hvd

    model = torch.nn.Linear(4, 1)
    try:
        for _ in range(3):
            optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), 0.1), model.named_parameters())
            optimizer.zero_grad()
            model(torch.ones(8, 4)).sum().backward()
            optimizer.step()
    except (AssertionError, RuntimeError, ValueError):
        return True
    return False


def check_optimizers(ranks: Optional[int]) -> Tuple[int, int]:
    """Wrapping a model again each epoch is a mistake, which once ended in a segfault (horovod/horovod#549)."""
    if not HAS_HOROVOD:
        raise CheckError("the check optimizers is Horovod's, and this image has none.")
    with importing():
        from .pytorch_backend import start

    backend = start(ranks)
    expect_world_size(backend.size, ranks)
    raised = rewrapping_raises()
    backend.shutdown()
    if not raised:
        raise CheckError("a new DistributedOptimizer each epoch raised no error, though the old ones still reduce.")
    return backend.rank, backend.size


def compile_and_run() -> None:
    with importing():
        from torch._inductor import metrics

        compiled = torch.compile(lambda x: torch.sin(x) * 2 + x, fullgraph=True)
    values = np.linspace(-1, 1, 64, dtype=np.float32)
    expect("torch.compile", compiled(torch.tensor(values)).numpy(), np.sin(values) * 2 + values, 1e-5)
    if metrics.generated_kernel_count == 0:
        raise CheckError("torch.compile made no kernel, so the image's compiler was not used.")


def check_compile(ranks: Optional[int]) -> Tuple[int, int]:
    """Checks that torch.compile works with the compiler in the image."""
    expect_world_size(1, ranks)
    trusts_vectors = os.environ.setdefault(TRUST_VECTORS, "1") == "1"
    try:
        compile_and_run()
    except Exception:
        if not trusts_vectors:
            raise
        # The samples might have led PyTorch to narrower vectors, which work. It chooses once in each process.
        command = [sys.executable, "-m", "stackbuild_selftest", *sys.argv[1:]]
        os.execve(sys.executable, command, {**os.environ, TRUST_VECTORS: ""})
    return 0, 1


CHECKS = {"optimizers": check_optimizers, "compile": check_compile}
