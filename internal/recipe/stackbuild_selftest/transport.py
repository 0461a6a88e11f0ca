"""Finds out what carries an allreduce by observing one, because libraries silently fall back to TCP."""

import contextlib
import os
import socket
import struct
from pathlib import Path
from typing import Any, Dict, List, Optional, Set

# The offset of tcpi_bytes_received in the kernel's tcp_info.
BYTES_RECEIVED_OFFSET = 128
ALIASES = {"infiniband": "ib", "ethernet": "tcp"}
# In the order in which `stackbuild probe` prefers them. RoCE is often only the storage network beside another.
FABRICS = ["slingshot", "efa", "omnipath", "ib", "roce"]
# What libfabric's providers run over. Others, such as verbs and psm3, can use several fabrics.
PROVIDERS = {
    "cxi": "slingshot",
    "efa": "efa",
    "opx": "omnipath",
    "psm2": "omnipath",
    "net": "tcp",
    "sockets": "tcp",
    "tcp": "tcp",
    "udp": "unknown",
}
# The names that NCCL gives to aws-ofi-nccl's network, depending on the release.
LIBFABRIC_NETWORKS = ("AWS Libfabric", "Libfabric", "OFI")
# The fabrics that can be behind each of the link layers in NCCL's log.
LINK_LAYERS = {"IB": {"ib", "omnipath"}, "RoCE": {"roce"}}


def open_files() -> Dict[int, str]:
    """Maps each of this process's file descriptors to what it refers to."""
    files = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            files[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return files


def tcp_bytes_received() -> Optional[int]:
    """Returns the bytes that this process's TCP sockets have received, or None if the kernel does not count them."""
    total = 0
    for descriptor, target in open_files().items():
        if not target.startswith("socket:"):
            continue
        with contextlib.suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as copy:
            info = copy.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
            if len(info) < BYTES_RECEIVED_OFFSET + 8:
                return None
            total += struct.unpack_from("Q", info, BYTES_RECEIVED_OFFSET)[0]
    return total


def fabric_of(device: str, sysfs: Path = Path("/sys/class")) -> str:
    """Returns the fabric that a device file reaches, or an empty string."""
    if device.startswith("/dev/cxi"):
        return "slingshot"
    if device.startswith("/dev/hfi1"):
        return "omnipath"
    if not device.startswith("/dev/infiniband/uverbs"):
        return ""
    try:
        adapter = sysfs / "infiniband" / (sysfs / "infiniband_verbs" / Path(device).name / "ibdev").read_text().strip()
        active = [port for port in sorted(adapter.glob("ports/*")) if "ACTIVE" in (port / "state").read_text()]
        link_layers = {(port / "link_layer").read_text().strip() for port in active}
    except OSError:
        return ""
    driver = (adapter / "device/driver").resolve().name
    if driver == "efa":
        return "efa"
    if driver == "hfi1":
        return "omnipath"
    if "InfiniBand" in link_layers:
        return "ib"
    if "Ethernet" in link_layers:
        return "roce"
    return ""


def open_fabrics() -> List[str]:
    """Lists the fabrics whose devices this process has open."""
    return sorted({fabric_of(target) for target in open_files().values()} - {""})


def preferred_fabric(fabrics: Set[str]) -> str:
    return next((name for name in FABRICS if name in fabrics), "unknown")


def nccl_network_transport(nccl: Dict[str, Any], fabrics: Set[str]) -> str:
    """Names what is under the network that NCCL chose. Some of the open fabrics may be MPI's and not NCCL's."""
    if nccl["network"] == "Socket":
        return "tcp"
    if nccl["network"] in LIBFABRIC_NETWORKS and nccl["provider"] in PROVIDERS:
        return PROVIDERS[nccl["provider"]]
    # NVIDIA's own plugin calls its networks IBext and IBext_v8, for example.
    if nccl["network"].startswith("IB") and nccl["link_layers"]:
        possible = {fabric for layer in nccl["link_layers"] for fabric in LINK_LAYERS[layer]}
        # A container without /sys cannot tell which fabric a device belongs to.
        return preferred_fabric(possible & fabrics or possible - {"omnipath"})
    return preferred_fabric(fabrics)


def identify_transport(hosts: int, payload: int, ranks: List[Dict[str, Any]]) -> str:
    """Names what carried an allreduce of payload bytes.

    Each rank gives the bytes that it "received" over TCP, its open "fabrics", and what the log of "nccl" says.
    """
    received = [rank["received"] for rank in ranks]
    # Between any two hosts the whole payload must cross. Much less than that is only control messages.
    if sum(filter(None, received)) > payload / 4:
        return "tcp"

    accounts = [rank for rank in ranks if rank["nccl"]]
    networks = {
        nccl_network_transport(rank["nccl"], set(rank["fabrics"])) for rank in accounts if rank["nccl"]["uses_network"]
    }
    if "tcp" in networks:
        return "tcp"
    if networks:
        return "unknown" if "unknown" in networks else preferred_fabric(networks)
    if hosts > 1 and any(rank["nccl"]["uses_nvlink"] for rank in accounts):
        return "nvlink"

    # NCCL's log rules out TCP even where the kernel does not count the bytes.
    if None in received and len(accounts) < len(ranks):
        return "unknown"
    if hosts == 1:
        return "shm"
    if accounts:
        return nccl_network_transport(accounts[0]["nccl"], set(accounts[0]["fabrics"]))
    return preferred_fabric({fabric for rank in ranks for fabric in rank["fabrics"]})
