"""Checks that the framework, Horovod, MPI and NCCL work together. Start it under your own launcher."""

import argparse
import faulthandler
import functools
import json
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, TextIO, cast

from .backend import Backend, import_backend
from .checks import CHECKS, DISTRIBUTED_CHECKS
from .errors import CheckError
from .gpus import Gpu, choose_gpu, visible_gpus
from .launcher import expect_world_size, expected_ranks
from .measurement import measure, new_result
from .nccl_log import NCCLLog
from .settings import FRAMEWORK
from .startup import importing
from .transport import ALIASES, FABRICS
from .watchdog import Watchdog

MANIFEST = Path("/etc/stackbuild/abi.json")
# The values of --check that run only on the CPU, and measure nothing.
CPU_CHECKS = ("optimizers", "compile")
# A build sets this variable under emulation.
DEFAULT_TIMEOUT_SECONDS = 300 * int(os.environ.get("STACKBUILD_SLOWDOWN", "1"))
MAX_TIMEOUT_SECONDS = 24 * 60 * 60


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="stackbuild-selftest", description=__doc__)
    parser.add_argument("--ranks", type=int, help="the world size to expect (default: the launcher's)")
    parser.add_argument(
        "--device", choices=["auto", "cpu", "gpu"], default="auto", help="auto uses GPUs if there are any"
    )
    parser.add_argument("--check", choices=["distributed", *CPU_CHECKS], help="run this check of PyTorch's instead")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write the passed checks there, as JSON")
    parser.add_argument("--json", action="store_true", help="also measure the transport, and print one line of JSON")
    parser.add_argument(
        "--expect-transport",
        type=lambda name: ALIASES.get(name.lower(), name.lower()),
        choices=[*FABRICS, "nvlink", "tcp", "shm"],
        help="fail if an allreduce goes another way",
    )
    parser.add_argument("--site", help="the site to name in the JSON (default: $STACKBUILD_SITE)")
    parser.add_argument(
        "--timeout",
        type=int,
        default=DEFAULT_TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="fail if any stage takes longer, or never if it is 0 (default: %(default)s)",
    )
    arguments = parser.parse_args()
    if arguments.check in CPU_CHECKS and is_measuring(arguments):
        parser.error(f"--check {arguments.check} measures no transport: leave out --json and --expect-transport")
    if arguments.ranks is not None and arguments.ranks < 1:
        parser.error("--ranks must be at least 1")
    if not 0 <= arguments.timeout <= MAX_TIMEOUT_SECONDS:
        parser.error(f"--timeout must be from 0 to {MAX_TIMEOUT_SECONDS}")
    return arguments


def print_line(text: str, stream: TextIO) -> None:
    """Prints a line in one write. Unbuffered, print() makes two, and another rank's output can come between them."""
    stream.write(text + "\n")
    stream.flush()


def reserve_stdout() -> TextIO:
    """Returns the standard output, and sends whatever else is written there to the standard error.

    NCCL up to 2.21 prints its version there, and Gloo its peers, which would spoil the JSON.
    """
    reserved = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return reserved


def is_measuring(arguments: argparse.Namespace) -> bool:
    return bool(arguments.json or arguments.expect_transport)


def report_passed(arguments: argparse.Namespace, checks: List[str], ranks: int, device: str, detail: str = "") -> None:
    """Prints the summary, and writes the file that --report names. Only one rank calls it."""
    summary = f"stackbuild-selftest passed: {', '.join(checks)}; {ranks} ranks on {device}{detail}"
    print_line(summary, sys.stdout)
    if arguments.report:
        passed = [{"name": name, "ranks": ranks, "device": device} for name in checks]
        arguments.report.write_text(json.dumps(passed) + "\n")


def run_pytorch_check(arguments: argparse.Namespace) -> None:
    """Runs one of CPU_CHECKS."""
    if arguments.device == "gpu":
        raise CheckError(f"the check {arguments.check} runs on the CPU. Leave --device out.")
    with importing():
        from . import pytorch_checks

    faulthandler.enable()
    ranks = arguments.ranks or (1 if arguments.check == "compile" else expected_ranks(os.environ))
    rank, size = pytorch_checks.CHECKS[arguments.check](ranks)
    if rank == 0:
        report_passed(arguments, [arguments.check], size, "cpu")
    # The hooks that this check leaves behind can deadlock PyTorch 1.8 as Python exits.
    if arguments.check == "optimizers" and sys.modules["torch"].__version__.startswith("1.8."):
        os._exit(0)


def expect_transport(wanted: str, result: Dict[str, Any]) -> None:
    if result["transport"] == wanted:
        return
    advice = "`stackbuild check` says which fabrics this image can use."
    if wanted in FABRICS and len(result["hosts"]) == 1:
        advice = "All ranks are on one host: start them on two or more."
    elif result["transport"] == "nvlink":
        advice = "NVLink joins these hosts: set NCCL_MNNVL_ENABLE=0 to test the network."
    elif result["nccl"]:
        choice = ", ".join(f"{name} {value}" for name, value in result["nccl"].items() if value)
        advice = f"NCCL reports {choice}; set NCCL_DEBUG=INFO to see why. {advice}"
    elif result["collectives"] == "Gloo" and wanted in FABRICS:
        advice = "Gloo uses only TCP: test the fabric on GPUs, or over MPI."
    raise CheckError(f"the allreduce went over {result['transport']}, and {wanted} was expected. {advice}")


def import_start_function(check: Optional[str]) -> Callable[[Optional[int]], Backend]:
    """Imports the framework, and returns the function that starts the back end for a value of --check."""
    if check == "distributed":
        from .pytorch_distributed import start

        return functools.partial(start, always_distributed=True)
    return cast(Callable[[Optional[int]], Backend], import_backend().start)


def select_device(backend: Backend, device: str) -> Optional[Gpu]:
    """Gives this rank a GPU and returns it, unless the ranks are to use the CPU."""
    if backend.has_cuda and device != "cpu":
        gpus = visible_gpus()
        # Outside an image there is no manifest, and the framework itself fails if it lacks kernels.
        kernels = json.loads(MANIFEST.read_text())["cuda"] if MANIFEST.exists() else None
        index = choose_gpu(backend, gpus, kernels)
        if index >= 0:
            backend.use_gpu(index)
            return gpus[index]
    if device == "gpu":
        raise CheckError("--device gpu was given, but this image can use no GPU here.")
    return None


def run_checks(arguments: argparse.Namespace, result: Dict[str, Any], watchdog: Watchdog, log: NCCLLog) -> None:
    """Checks a back end. It fills in result as it goes, so that a failure still reports what was learned."""
    ranks = arguments.ranks or expected_ranks(os.environ)
    with importing():
        start = import_start_function(arguments.check)
    # This comes after the import, because MXNet installs a handler of its own that names no Python line.
    faulthandler.enable()

    watchdog.watch("waiting for the other ranks")
    backend = start(ranks)
    result.update(rank=backend.rank, ranks=backend.size)
    expect_world_size(backend.size, ranks)
    gpu = select_device(backend, arguments.device)

    watchdog.watch("connecting to the other ranks")
    backend = backend.connect()
    checks = DISTRIBUTED_CHECKS if arguments.check else CHECKS
    for name, check in checks.items():
        watchdog.watch(f"running the check {name} over {backend.collectives}")
        check(backend)
    result.update(device="gpu" if gpu else "cpu", checks=list(checks))
    if is_measuring(arguments):
        watchdog.watch(f"measuring the transport of {backend.collectives}")
        result.update(measure(backend, gpu, log))
    watchdog.watch("shutting down")
    backend.shutdown()

    if arguments.expect_transport:
        expect_transport(arguments.expect_transport, result)
    if backend.rank == 0:
        report_passed(arguments, list(checks), backend.size, result["device"], f", over {backend.collectives}")


def report_outcome(json_stream: Optional[TextIO], result: Dict[str, Any], log: NCCLLog, failure: str) -> None:
    """Prints why the test failed, if it did, and the result if there is a stream for it."""
    log.close(failed=bool(failure))
    if failure:
        print_line(f"stackbuild-selftest failed: {failure}", sys.stderr)

    # Rank 0 prints the result. So does a rank that fails before the measurement, as rank 0 may never hear of that.
    fields = {name: value for name, value in result.items() if name != "rank"}
    failed_early = bool(failure) and "hosts" not in result
    if json_stream and (result.get("rank", 0) == 0 or failed_early):
        print_line(json.dumps({**fields, "passed": not failure, "error": failure}), json_stream)


def main() -> int:
    arguments = parse_arguments()
    result = new_result(arguments.site)
    if result["job"]:
        # Schedulers end a job at its time limit with this signal. The stacks show where each rank was waiting.
        faulthandler.register(signal.SIGTERM, chain=True)

    log = NCCLLog(is_measuring(arguments))
    report = functools.partial(report_outcome, reserve_stdout() if arguments.json else None, result, log)
    failure = ""
    try:
        if arguments.check and FRAMEWORK != "pytorch":
            raise CheckError(f"the check {arguments.check} is for PyTorch images. Leave --check out.")
        if arguments.check in CPU_CHECKS:
            run_pytorch_check(arguments)
        else:
            run_checks(arguments, result, Watchdog(arguments.timeout, report), log)
    except CheckError as error:
        failure = str(error)
    except Exception as error:
        # This is how a framework reports an error of NCCL's or Gloo's, which belongs in the result too.
        traceback.print_exc()
        failure = " ".join(f"{type(error).__name__}: {error}".split())
    report(failure)
    return 1 if failure else 0
