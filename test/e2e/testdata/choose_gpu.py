"""Has two real ranks choose among made-up GPUs, and prints what each would be told."""

from stackbuild_selftest.errors import CheckError
from stackbuild_selftest.gpus import Gpu, choose_gpu
from stackbuild_selftest.mxnet_backend import start

backend = start(2)
first, second = Gpu(b"a" * 16, 75), Gpu(b"b" * 16, 70)
for name, gpus in {
    "two": [first, second],
    "bound": [[first], [second]][backend.rank],
    "one": [first],
    "newer": [Gpu(b"c" * 16, 80)],
}.items():
    try:
        answer = str(choose_gpu(backend, gpus, {"architectures": [60, 70], "ptx": []}))
    except CheckError as error:
        answer = str(error)
    if backend.rank == 1:
        print(f"{name}: {answer}")
backend.shutdown()
