"""Starts each test under its launcher, and lists those that passed: run_tests.py LAUNCHES.json REPORT.json."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, Iterator, List

# The image may set PYTHONSAFEPATH, with which Python does not look beside this file.
sys.path.insert(0, str(Path(__file__).parent))
import stack_dumps
import suite_outcomes

ENVIRONMENT = {
    "HOME": "/tmp",
    "PYTHONDONTWRITEBYTECODE": "1",
    "OMP_NUM_THREADS": "1",
    # Ranks must start on one core too, and stay on loopback even where the step has the host's network.
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    # A step has no /sys, which UCX reports as an error that would be taken for the cause of any failure.
    "UCX_LOG_LEVEL": "fatal",
}


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """Keeps a free port for torchrun until the block ends.

    The kernel hands a bound port to nobody else, while a server that sets SO_REUSEADDR can still listen on it.
    """
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        yield int(reservation.getsockname()[1])


def launcher_command(launcher: str, ranks: int, port: int) -> List[str]:
    if launcher == "torchrun":
        address = ["--master_addr=127.0.0.1", f"--master_port={port}"]
        return ["torchrun", f"--nproc_per_node={ranks}", *address, "--no_python"]
    # Open MPI 3 has no variable that allows root, only this option.
    if launcher == "mpirun" and shutil.which("ompi_info"):
        return ["mpirun", "--allow-run-as-root", "-np", str(ranks)]
    if launcher == "none":
        return []
    if launcher == "horovodrun-gloo":
        return ["horovodrun", "--gloo", "-np", str(ranks)]
    return [launcher, "-np", str(ranks)]


def run(command: List[str], directory: str, timeout_seconds: int) -> None:
    """Runs a test's command, and exits unless it passes."""
    line = " ".join(command)
    print("+", line, flush=True)
    stacks = tempfile.mkdtemp()
    outcomes = tempfile.mkdtemp()
    environment = {**os.environ, stack_dumps.DIRECTORY_VARIABLE: stacks, suite_outcomes.DIRECTORY_VARIABLE: outcomes}
    process = subprocess.Popen(
        command, cwd=directory, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
    )
    try:
        status = process.wait(timeout_seconds)
    except subprocess.TimeoutExpired:
        stack_dumps.print_and_kill(Path(stacks))
        os.killpg(process.pid, signal.SIGKILL)
        sys.exit(f"error: {line} did not end within {timeout_seconds} s; the log has the Python stack of each rank")
    if status != 0:
        print(f"error: {line} exited with {status}", flush=True)
        # A negative status is a signal, which shells report as 128 plus its number.
        sys.exit(status if status > 0 else 128 - status)
    problem = suite_outcomes.problem(Path(outcomes))
    if problem:
        sys.exit(f"error: {problem}")


def run_launch(launch: Dict[str, Any], port: int) -> List[Dict[str, Any]]:
    """Runs one entry of LAUNCHES.json, and returns the tests that passed in it."""
    directory = tempfile.mkdtemp()
    command = launcher_command(launch["launcher"], launch["ranks"], port) + launch["command"]
    if "name" in launch:
        run(command, directory, launch["timeout_seconds"])
        return [{"name": launch["name"], "ranks": launch["ranks"], "device": "cpu"}]

    # An entry with no name, such as the self-test, reports its own checks.
    report = Path(directory, "report.json")
    run([*command, "--ranks", str(launch["ranks"]), "--report", str(report)], directory, launch["timeout_seconds"])
    if not report.exists():
        sys.exit(f"error: {' '.join(command)} exited with 0, but the test did not finish")
    return list(json.loads(report.read_text()))


def main(launches: str, report: str) -> None:
    os.environ.update(ENVIRONMENT)
    if "DRIVER_STUBS" in os.environ:
        directories = [os.environ["DRIVER_STUBS"], os.environ.get("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, directories))
    stack_dumps.install()
    passed = []
    for launch in json.loads(Path(launches).read_text(encoding="utf-8")):
        with reserved_port() as port:
            results = run_launch(launch, port)
        passed += [{**result, "launcher": launch["launcher"]} for result in results]
    Path(report).write_text(json.dumps(passed))


if __name__ == "__main__":
    main(*sys.argv[1:])
