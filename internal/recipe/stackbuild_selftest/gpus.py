"""Finds a GPU for each rank."""

import ctypes
import socket
from typing import Any, Dict, List, NamedTuple, Optional

from .backend import Backend
from .errors import CheckError

# From the CUDA driver's API.
ERROR_STUB_LIBRARY = 34
ERROR_NO_DEVICE = 100
ATTRIBUTE_CAPABILITY_MAJOR = 75
ATTRIBUTE_CAPABILITY_MINOR = 76


class Gpu(NamedTuple):
    uuid: bytes
    # The compute capability, as in 75 for 7.5.
    capability: int
    name: str = ""


def require_success(status: int) -> None:
    if status != 0:
        raise CheckError(f"the GPU driver answers with CUDA error {status}. Fix that, or give --device cpu.")


def visible_gpus() -> List[Gpu]:
    """Asks the driver for its GPUs. A broken driver is a failure, so that the test never silently uses the CPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        if str(error).startswith("libcuda.so.1: cannot open"):
            return []
        raise CheckError(f"the GPU driver does not load: {error}. Fix that, or give --device cpu.") from None
    status = driver.cuInit(0)
    if status in (ERROR_STUB_LIBRARY, ERROR_NO_DEVICE):
        return []
    require_success(status)
    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    require_success(driver.cuDeviceGetCount(ctypes.byref(count)))
    gpus = []
    for index in range(count.value):
        uuid, name = ctypes.create_string_buffer(16), ctypes.create_string_buffer(128)
        require_success(driver.cuDeviceGet(ctypes.byref(device), index))
        require_success(driver.cuDeviceGetUuid(uuid, device))
        require_success(driver.cuDeviceGetAttribute(ctypes.byref(major), ATTRIBUTE_CAPABILITY_MAJOR, device))
        require_success(driver.cuDeviceGetAttribute(ctypes.byref(minor), ATTRIBUTE_CAPABILITY_MINOR, device))
        require_success(driver.cuDeviceGetName(name, len(name), device))
        gpus.append(Gpu(uuid.raw, major.value * 10 + minor.value, name.value.decode()))
    return gpus


def require_kernels(capability: int, kernels: Dict[str, List[int]]) -> None:
    # Machine code runs on later GPUs of the same major version, and PTX on any later GPU.
    has_cubin = any(arch // 10 == capability // 10 and arch <= capability for arch in kernels["architectures"])
    if not has_cubin and not any(arch <= capability for arch in kernels["ptx"]):
        raise CheckError(
            f"this GPU is sm_{capability}, and the image has kernels only for {kernels['architectures']}. "
            "Use another GPU, or give --device cpu."
        )


def require_own_gpus(choices: List[Dict[str, Any]]) -> None:
    """Fails unless every rank has chosen a GPU, and no two the same one."""
    first_users: Dict[str, int] = {}
    for rank, choice in enumerate(choices):
        if not choice["uuid"]:
            raise CheckError(
                f"rank {rank} on {choice['host']} sees no GPU, though other ranks do. "
                "Give every rank a GPU, or give --device cpu."
            )
        first = first_users.setdefault(choice["uuid"], rank)
        if first != rank:
            raise CheckError(
                f"ranks share a GPU, which NCCL forbids: {first} and {rank} on {choice['host']} have the local ranks "
                f"{choices[first]['local_rank']} and {choice['local_rank']}, and see {choice['visible']} of its GPUs. "
                "Start one rank for each GPU, each with its own LOCAL_RANK, or give --device cpu."
            )


def choose_gpu(backend: Backend, gpus: List[Gpu], kernels: Optional[Dict[str, List[int]]]) -> int:
    """Returns this rank's GPU, or -1 if no rank sees one. kernels is the cuda part of the image's manifest, if any.

    Every rank must call it. They compare their choices before any of them fails, so that none is left waiting.
    """
    choice: Dict[str, Any] = {"host": socket.gethostname(), "local_rank": backend.local_rank, "visible": len(gpus)}
    if gpus:
        # With one GPU bound to each task, every rank sees its own as the first.
        index = backend.local_rank % len(gpus)
        choice.update(uuid=gpus[index].uuid.hex(), capability=gpus[index].capability)
    else:
        index = -1
        choice.update(uuid="", capability=0)

    choices = backend.gather_json(choice)
    capabilities = sorted({each["capability"] for each in choices if each["uuid"]})
    if not capabilities:
        return -1
    if kernels:
        for capability in capabilities:
            require_kernels(capability, kernels)
    require_own_gpus(choices)
    return index
