"""Runs the self-test's code for GPUs on the CPU. Each letter of the first argument is a GPU.

Gloo stands in for NCCL. PyTorch's real NCCL gets as far as it can with no driver, which is to open its log and write
the first lines. The rest of the log is made up.
"""

import ctypes
import os
import sys

import stackbuild_selftest
import torch
from stackbuild_selftest import pytorch_distributed
from stackbuild_selftest.gpus import Gpu
from stackbuild_selftest.nccl_log import NCCLLog

LOG = """\
n1:7:9 [0] NCCL INFO NET/OFI Selected Provider is tcp;ofi_rxm
n1:7:9 [0] NCCL INFO Using network AWS Libfabric
n1:7:9 [0] NCCL INFO Channel 00 : 0[1e0] -> 1[1e0] [send] via NET/AWS Libfabric/0
"""
init_process_group = torch.distributed.init_process_group
read_log = NCCLLog.read


def read_made_up_log(log):
    real = read_log(log)
    return real + LOG if "NCCL INFO Bootstrap" in real else real


def init_made_up_nccl(backend, **options):
    assert backend == "nccl", backend
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    assert ctypes.CDLL("libnccl.so.2").ncclGetUniqueId(ctypes.create_string_buffer(128)) == 0
    init_process_group("gloo", **options)


names = sys.argv.pop(1)
stackbuild_selftest.visible_gpus = lambda: [Gpu(name.encode() * 16, 70, f"GPU {name}") for name in names]
torch.cuda.set_device = lambda index: None
torch.distributed.init_process_group = init_made_up_nccl
NCCLLog.read = read_made_up_log
pytorch_distributed.device = lambda gpu: "cpu"
sys.exit(stackbuild_selftest.main())
