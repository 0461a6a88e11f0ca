"""Builds the Dockerfile on a stock buildkitd."""

import json
import os
import re
import shutil
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Dict, Iterator, List

from cases import Arguments, Case
from common import REPOSITORY, Build, run

BUILDKIT = "github.com/moby/buildkit"
# Enough to keep the cores busy. `buildx bake` would start them all, which takes more memory and no less time.
CELLS_AT_ONCE = 3


def prepare(tools: Path) -> None:
    """Makes the daemon, of the release that stackbuild links in, and the Dockerfile's context."""
    context = tools / "context"
    if not (context / "Dockerfile").exists():
        release = run("go", "list", "-m", "-f", "{{.Path}}@{{.Version}}", BUILDKIT, cwd=REPOSITORY).stdout.strip()
        (tools / "go.mod").write_text("module stock\n")
        run("go", "get", release, cwd=tools)
        run("go", "build", "-mod=mod", "-o", "./", f"{BUILDKIT}/cmd/buildkitd", f"{BUILDKIT}/cmd/buildctl", cwd=tools)
        run("micromamba", "create", "-qy", "-r", "mamba", "-c", "conda-forge", "-p", tools / "runc", "runc", cwd=tools)

        run("debootstrap", "--variant=minbase", "--include=openssh-client", "bookworm", context / "debian", cwd=tools)
        for leftover in ("var/cache/apt", "var/lib/apt/lists", "dev"):
            shutil.rmtree(context / "debian" / leftover)
        shutil.copy(str(shutil.which("micromamba")), context)
        shutil.copy(str(ssl.get_default_verify_paths().cafile), context / "certificates.pem")
    if not (context / "uv").exists():
        run("micromamba", "create", "-qy", "-r", "mamba", "-c", "conda-forge", "-p", tools / "uv", "uv", cwd=tools)
        shutil.copy(tools / "uv/bin/uv", context)
    for dockerfile in (REPOSITORY / "bench").glob("*Dockerfile"):
        shutil.copy(dockerfile, context)


@contextmanager
def stock_daemon(tools: Path, work: Path) -> Iterator[None]:
    """Runs buildkitd, with an empty cache, on a socket in work."""
    options = ["--root=daemon", f"--addr=unix://{work}/socket", "--oci-worker-net=host", "--containerd-worker=false"]
    variables = {**os.environ, "PATH": f"{tools}/runc/bin:{os.environ['PATH']}"}
    with (work / "daemon.log").open("w") as log:
        daemon = subprocess.Popen(
            [tools / "buildkitd", *options, "--oci-worker-gc=false"], cwd=work, env=variables, stderr=log
        )
    try:
        run(tools / "buildctl", f"--addr=unix://{work}/socket", "--wait", "debug", "workers", cwd=work)
        yield
    finally:
        daemon.terminate()
        daemon.wait()


def seconds_by_step(progress: str) -> Dict[str, float]:
    """Reads the duration of each step from buildctl's plain progress, whose lines start with the step's number."""
    names: Dict[str, str] = {}
    for number, text in re.findall(r"^#(\d+) (.*)", progress, re.MULTILINE):
        # A step's first line is its name.
        names.setdefault(number, text)
    finished = re.findall(r"^#(\d+) DONE ([\d.]+)s", progress, re.MULTILINE)
    return {names[number]: float(seconds) for number, seconds in finished}


def image_size(layout: Path) -> int:
    """Returns the bytes of the layers of the newest image in an OCI directory."""
    digest = json.loads((layout / "index.json").read_text())["manifests"][-1]["digest"]
    manifest = json.loads((layout / "blobs" / digest.replace(":", "/")).read_text())
    return sum(layer["size"] for layer in manifest["layers"])


def build_cell(tools: Path, work: Path, layout: str, case: Case, arguments: Arguments) -> Build:
    """Builds one image into the OCI directory named layout."""
    command = [
        tools / "buildctl",
        f"--addr=unix://{work}/socket",
        "build",
        "--progress=plain",
        "--frontend=dockerfile.v0",
        f"--local=context={tools}/context",
        f"--local=dockerfile={tools}/context",
        f"--opt=filename={case.dockerfile}",
        f"--local=app={work}/app",
        "--opt=context:app=local:app",
        *(f"--opt=build-arg:{name}={value}" for name, value in arguments.items()),
        f"--output=type=oci,tar=false,dest={layout},compression={case.compression}",
    ]
    start = time.monotonic()
    progress = run(*command, cwd=work).stderr
    seconds = time.monotonic() - start
    return Build(seconds=seconds, size=image_size(work / layout), phases=seconds_by_step(progress))


def build(tools: Path, work: Path, case: Case, added_packages: List[str]) -> Build:
    """Builds every cell, into the directories theirs-0, theirs-1 and so on."""

    def build_numbered(number: int) -> Build:
        arguments = {**case.cells[number], "PACKAGES": " ".join(added_packages)}
        return build_cell(tools, work, f"theirs-{number}", case, arguments)

    start = time.monotonic()
    with ThreadPoolExecutor(CELLS_AT_ONCE) as pool:
        built = list(pool.map(build_numbered, range(len(case.cells))))
    return Build.of_cells(time.monotonic() - start, built)
