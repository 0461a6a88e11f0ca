"""Measures how an allreduce runs on a cluster, for the result that `stackbuild pin --require-result` reads."""

import contextlib
import ctypes
import json
import os
import re
import socket
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Dict, Optional

import numpy as np

from . import nccl_log
from .backend import Backend
from .gpus import Gpu
from .transport import identify_transport, open_fabrics, tcp_bytes_received

if TYPE_CHECKING:
    from .backend import Array

IMAGE_IDENTITY = Path("/etc/stackbuild/image.json")
# The measurement sums this many float32 values, this many times.
FLOATS = 4 << 20
ROUNDS = 5
MPI_LIBRARY = re.compile(r"/.*/libmpi(?:ch)?(?:_\w+)?\.so[.\d]*$", re.MULTILINE)


def new_result(site: Optional[str]) -> Dict[str, Any]:
    """Returns the fields of the result that are known before any rank has started."""
    return {
        "schema": 1,
        # The build's own tests run before the file is written.
        "image": json.loads(IMAGE_IDENTITY.read_text()) if IMAGE_IDENTITY.exists() else {},
        "site": site or os.environ.get("STACKBUILD_SITE", ""),
        "cluster": os.environ.get("SLURM_CLUSTER_NAME", ""),
        "job": os.environ.get("SLURM_JOB_ID") or os.environ.get("PBS_JOBID", ""),
    }


def loaded_mpi() -> Optional[Dict[str, str]]:
    """Returns the path and version of the MPI library that was really loaded, which may be the host's."""
    libraries = set(MPI_LIBRARY.findall(Path("/proc/self/maps").read_text()))
    # Under Wi4MPI the image's library is loaded but idle, and the host's comes with its Fortran bindings.
    for library in sorted(libraries, key=lambda path: (path.startswith("/opt/stack/"), len(path), path)):
        with contextlib.suppress(OSError, AttributeError):
            text = ctypes.create_string_buffer(1 << 14)
            ctypes.CDLL(library).MPI_Get_library_version(text, ctypes.byref(ctypes.c_int()))
            first_clause = re.split("[\n,]", text.value.decode())[0]
            return {"library": library, "version": " ".join(first_clause.split())}
    return None


def measure_this_rank(backend: Backend, values: "Array", gpu: Optional[Gpu], log: nccl_log.NCCLLog) -> Dict[str, Any]:
    """Times some allreduces, and counts the bytes that this rank receives over TCP meanwhile."""
    # The first round opens the connections.
    backend.repeat_allreduce(values, 1)

    before = tcp_bytes_received()
    start = time.perf_counter()
    backend.repeat_allreduce(values, ROUNDS)
    seconds = time.perf_counter() - start
    after = tcp_bytes_received()
    return {
        "host": socket.gethostname(),
        "seconds": seconds,
        "received": None if before is None or after is None else after - before,
        "fabrics": open_fabrics(),
        "nccl": nccl_log.parse(log.read()) if backend.collectives == "NCCL" else None,
        "gpu": gpu and {"name": gpu.name, "capability": gpu.capability},
    }


def measure(backend: Backend, gpu: Optional[Gpu], log: nccl_log.NCCLLog) -> Dict[str, Any]:
    """Returns the fields of the result that describe the hosts and the network. Every rank must call it."""
    values = np.ones(FLOATS, np.float32)
    ranks = backend.gather_json(measure_this_rank(backend, values, gpu, log))

    payload = values.nbytes * ROUNDS
    hosts = sorted({rank["host"] for rank in ranks})
    nccl = ranks[0]["nccl"]
    return {
        "hosts": hosts,
        "gpus": [{"host": rank["host"], **rank["gpu"]} for rank in ranks if rank["gpu"]],
        "mpi": loaded_mpi(),
        "collectives": backend.collectives,
        "nccl": nccl and {name: nccl[name] for name in ("version", "network", "plugin", "provider")},
        "transport": identify_transport(len(hosts), payload, ranks),
        "bandwidth": round(payload / max(rank["seconds"] for rank in ranks)),
    }
