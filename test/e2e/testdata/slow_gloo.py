"""Runs the self-test while Gloo's threads get the CPU only when the main thread waits, as on a busy node.

Such a worker still holds the tensors of the last collective when the main thread destroys the process group.
"""

import os
import sys

import stackbuild_selftest
import torch.distributed

init_process_group = torch.distributed.init_process_group


def init_with_slow_threads(backend, **options):
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cpus[int(os.environ["RANK"]) % len(cpus)]])
    before = set(os.listdir("/proc/self/task"))
    init_process_group(backend, **options)
    for thread in set(os.listdir("/proc/self/task")) - before:
        os.sched_setscheduler(int(thread), os.SCHED_IDLE, os.sched_param(0))


torch.distributed.init_process_group = init_with_slow_threads
sys.exit(stackbuild_selftest.main())
