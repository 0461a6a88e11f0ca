"""Starts each test under its launcher, and reports on all of them: run_tests.py LAUNCHES.json OUTPUT [--stop].

It writes passed.json, results.json and the tests' outputs to the directory OUTPUT. It exits with 0 even if a test
fails, because BuildKit would otherwise discard those files and cancel the other tests. With --stop it exits at the
first failure, which keeps the step's root for `stackbuild debug`.
"""

import contextlib
import json
import os
import shutil
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Dict, Iterator, List

# The image may set PYTHONSAFEPATH, with which Python does not look beside this file.
sys.path.insert(0, str(Path(__file__).parent))
import debug_record
import stack_dumps
import suite_outcomes
from test_process import Failure, Session

Launch = Dict[str, Any]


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


def run_ranks(launch: Launch, session: Session, port: int) -> List[Dict[str, Any]]:
    """Runs the command of a launch, and returns the tests that passed in it."""
    command = launcher_command(launch["launcher"], launch["ranks"], port) + launch["command"]
    if "name" in launch:
        session.run(command)
        return [{"name": launch["name"], "ranks": launch["ranks"], "device": "cpu"}]

    # An entry with no name, such as the self-test, reports its own checks.
    report = Path(session.directory, "report.json")
    session.run([*command, "--ranks", str(launch["ranks"]), "--report", str(report)])
    if not report.exists():
        raise Failure(f"{' '.join(command)} exited with 0, but the test did not finish")
    return list(json.loads(report.read_text()))


def find_outputs(pattern: str, directory: Path) -> List[Path]:
    matches = [directory] if pattern == "." else list(directory.glob(pattern))
    return [file for match in matches for file in [match, *match.rglob("*")] if file.is_file()]


def modification_times(patterns: List[str], directory: Path) -> Dict[Path, int]:
    return {file: file.stat().st_mtime_ns for pattern in patterns for file in find_outputs(pattern, directory)}


def keep_outputs(patterns: List[str], directory: Path, before: Dict[Path, int], destination: Path) -> List[str]:
    """Copies the matching files that were written since before, and returns the patterns that match none of those."""
    unmatched = []
    for pattern in patterns:
        files = [file for file in find_outputs(pattern, directory) if file.stat().st_mtime_ns != before.get(file)]
        if not files:
            unmatched.append(pattern)
        for file in files:
            copy = destination / file.relative_to(directory)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(str(file), str(copy))
    return unmatched


def run_launch(launch: Launch, session: Session, output: Path) -> List[Dict[str, Any]]:
    """Returns the tests that passed in a launch, or raises a Failure. Either way it keeps the outputs."""
    patterns, directory = launch.get("outputs", []), Path(session.directory)
    before = modification_times(patterns, directory)
    try:
        if "setup" in launch:
            session.run(launch["setup"], is_setup=True)
        with reserved_port() as port:
            passed = run_ranks(launch, session, port)
    finally:
        session.end()
        unmatched = keep_outputs(patterns, directory, before, output / "outputs")

    problem = suite_outcomes.problem(session.outcomes, list(session.lines))
    if problem:
        raise Failure(problem)
    if unmatched:
        raise Failure(f"the test wrote no {', '.join(unmatched)} in its working directory, as its outputs say it does")
    return [{**test, "launcher": launch["launcher"]} for test in passed]


def main(launches: str, output_dir: str, *options: str) -> None:
    stack_dumps.install()
    suite_outcomes.install()
    if "STACKBUILD_ON_REQUEST" in os.environ:
        # Only the steps that set the variable have this script.
        import on_request

        on_request.install(os.environ["STACKBUILD_ON_REQUEST"])
    output = Path(output_dir)
    (output / "turn").mkdir(exist_ok=True)

    passed = []
    results = []
    has_hung = False
    for launch in json.loads(Path(launches).read_text(encoding="utf-8")):
        result = {"name": launch["title"], "launcher": launch["launcher"], "ranks": launch["ranks"], "status": "passed"}
        results.append(result)
        if has_hung:
            # The launches of one step share their cause of a hang, and each would take its whole timeout.
            result.update(status="skipped", message="an earlier test did not end")
            continue

        session = Session(launch.get("directory") or tempfile.mkdtemp(), launch["timeout_seconds"])
        started = time.monotonic()
        try:
            passed += run_launch(launch, session, output)
        except Failure as failure:
            session.log(f"error: {failure}")
            if "--stop" in options:
                debug_record.write(session.commands, session.directory, {}, output)
                sys.exit(failure.status)
            result.update(status="failed", message=str(failure), exit_status=failure.status, log=list(session.lines))
            has_hung = failure.timed_out
        result["seconds"] = round(time.monotonic() - started, 1)
        result["cases"] = suite_outcomes.cases(session.outcomes, has_hung)

    (output / "passed.json").write_text(json.dumps(passed))
    (output / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
