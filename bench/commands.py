#!/usr/bin/env python3
"""Times the commands that read or pack a finished image, each beside a peer or a floor, and prints a table.

Needs root, Go and micromamba. What the commands need beforehand is made first, and is not timed. Files are in the
page cache, except for `import`. Each command's time includes writing its output to the disk.
"""

import argparse
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Dict, Iterator, List, NamedTuple

import apptainer
from common import REPOSITORY, run

STACKS = [REPOSITORY / "stacks/mxnet2-cpu.hcl", REPOSITORY / "bench/project.hcl"]
SITE = 'site "bench" {\n  runtime = "apptainer"\n}\n'
# This is what stackbuild's own files have. Apptainer's default, level 9, takes several times as long to write.
MKSQUASHFS = "mksquashfs root theirs.sqsh -quiet -no-progress -comp gzip -Xcompression-level 1"


class Row(NamedTuple):
    """The seconds of one of stackbuild's commands, and of the work that it is compared with."""

    title: str
    seconds: float
    other_title: str
    other_seconds: float


class Subject:
    """A stack and its image, with the copies of the image that the commands need. Each is made when first needed."""

    def __init__(self, stack: Path, layout: Path, registry: str, work: Path) -> None:
        self.stack = shlex.quote(str(stack))
        self.repository = f"{registry}/{stack.stem}"
        self.layout = layout
        self.work = work
        (work / "site.hcl").write_text(SITE)

        index = json.loads((layout / "index.json").read_text())
        entry = index["manifests"][-1]
        manifest = json.loads(self.blob(entry["digest"]).read_text())
        self.layers: List[str] = [layer["digest"] for layer in manifest["layers"]]
        self.variables: List[str] = json.loads(self.blob(manifest["config"]["digest"]).read_text())["config"]["Env"]

        # `pin` adds a tag to its directory, so it has one of its own, and the given one stays as it is.
        for name in ("given", "pinned"):
            (work / name).mkdir()
            (work / name / "blobs").symlink_to(layout / "blobs")
            shutil.copy(layout / "oci-layout", work / name)
            (work / name / "index.json").write_text(json.dumps({**index, "manifests": [entry]}))

    def blob(self, digest: str) -> Path:
        return self.layout / "blobs" / digest.replace(":", "/")

    def shell(self, script: str) -> str:
        return run("bash", "-euo", "pipefail", "-c", script, cwd=self.work).stdout

    def time(self, script: str) -> float:
        """Returns the seconds of a script, which does not pay for what earlier ones wrote."""
        os.sync()
        start = time.monotonic()
        self.shell(script)
        os.sync()
        return time.monotonic() - start

    def require(self, name: str, script: str) -> str:
        """Runs a script unless the file that it makes is there, and returns the file's name."""
        if not (self.work / name).exists():
            self.shell(script)
        return name

    def install_script(self) -> str:
        return "stackbuild pin oci:pinned --site site.hcl --install modules; ln modules/images/*.sif ours.sif"

    def unpack_script(self) -> str:
        blobs = shlex.join(str(self.blob(digest)) for digest in self.layers)
        return f'mkdir root; for blob in {blobs}; do zstd -dc "$blob" | tar -xC root; done'

    def sif(self) -> str:
        return self.require("ours.sif", self.install_script())

    def unsquashfs_script(self, options: str) -> str:
        offset = self.shell(f"apptainer sif info 1 {self.sif()} | awk '/Offset/ {{print $2}}'").strip()
        return f"unsquashfs -quiet -no-progress -offset {offset} {options} {self.sif()}"

    def root(self) -> str:
        return self.require("root", self.unpack_script())

    def in_registry(self) -> str:
        self.require("pushed", f"crane push given {self.repository}:old; touch pushed")
        return f"docker://{self.repository}:old"

    def time_fetching(self) -> float:
        """Times the download and decompression of every layer, on all cores."""
        fetch = f"sh -c 'crane blob {self.repository}@$0 | zstd -qt'"
        return self.time(f"echo {' '.join(self.layers)} | xargs -n 1 -P $(nproc) {fetch}")


def time_pin(s: Subject) -> Iterator[Row]:
    ours = s.time(s.install_script())
    theirs = s.time(f"{s.unpack_script()}; {MKSQUASHFS}")
    yield Row("`pin --install`, to a SIF file", ours, "`tar`, then `mksquashfs` at level 1", theirs)


def time_import(s: Subject) -> Iterator[Row]:
    module = "torch" if s.shell(f"find {s.root()} -maxdepth 6 -path '*/site-packages/torch'") else "mxnet"

    def time_from(name: str) -> float:
        os.sync()
        with (s.work / name).open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return s.time(f"apptainer exec --userns {name} env {shlex.join(s.variables)} python -c 'import {module}'")

    ours = time_from(s.sif())
    theirs = time_from(s.require("theirs.sqsh", MKSQUASHFS))
    s.shell("rm theirs.sqsh")
    yield Row("First import of the framework from the SIF file", ours, "The same from that of `mksquashfs`", theirs)


def time_run(s: Subject) -> Iterator[Row]:
    s.shell("rm -rf root")
    apptainer_exec = s.time(f"apptainer exec --userns {s.sif()} true")
    for form, image, peer, unpack in (
        ("an OCI directory", "oci:given", "`zstd` and `tar`", s.unpack_script()),
        ("a SIF file", s.sif(), "`unsquashfs`", s.unsquashfs_script("-d root")),
    ):
        script = f"STACKBUILD_HOME=$PWD/empty stackbuild run {image} -- true"
        first = s.time(script)
        second = s.time(script)
        s.shell("rm -rf empty")
        theirs = s.time(unpack)
        s.shell("rm -rf root")
        yield Row(f"First `run` of {form}", first, peer, theirs)
        yield Row(f"Second `run` of {form}", second, "`apptainer exec`", apptainer_exec)


def time_audit(s: Subject) -> Iterator[Row]:
    remote = s.in_registry()
    for form, image, floor, seconds in (
        ("a SIF file", s.sif(), "Decompress it with `unsquashfs`", s.time(s.unsquashfs_script("-pf /dev/null"))),
        ("an image in a registry", remote, "Fetch and decompress the layers", s.time_fetching()),
    ):
        yield Row(f"`audit` of {form}", s.time(f"stackbuild audit {image}"), floor, seconds)
        yield Row(f"`check` of {form}", s.time(f"stackbuild check {image} --site site.hcl"), floor, seconds)


def time_diff(s: Subject) -> Iterator[Row]:
    old = s.in_registry()
    s.shell(f"tar -cf added.tar site.hcl; crane append -b {s.repository}:old -f added.tar -t {s.repository}:new")
    ours = s.time(f"stackbuild diff {old} docker://{s.repository}:new")
    yield Row("`diff` of two images there, one layer apart", ours, "Fetch and decompress the layers", s.time_fetching())


def time_bundle(s: Subject) -> Iterator[Row]:
    # The first bundle downloads whatever the state directory lacks.
    script = f"stackbuild bundle --locked {s.stack} -o ours.tar"
    s.shell(f"{script}; tar -tf ours.tar | grep ^downloads/. >members; rm ours.tar")
    ours = s.time(script)
    s.shell("rm ours.tar")
    theirs = s.time('tar -cf theirs.tar "$(command -v stackbuild)" -C "$STACKBUILD_HOME" -T "$PWD/members"')
    s.shell("rm theirs.tar")
    yield Row("`bundle`", ours, "`tar` of the same files", theirs)


def time_verify(s: Subject) -> Iterator[Row]:
    ours = s.time(f"stackbuild verify {s.stack} oci:given")
    theirs = s.time(f"stackbuild build --locked --no-cache {s.stack} --to oci:given")
    yield Row("`verify`", ours, "`build --no-cache`", theirs)


# In this order, each leaves what the next one needs.
COMMANDS: Dict[str, Callable[[Subject], Iterator[Row]]] = {
    "pin": time_pin,
    "import": time_import,
    "run": time_run,
    "audit": time_audit,
    "diff": time_diff,
    "bundle": time_bundle,
    "verify": time_verify,
}


def prepare(tools: Path, program: Path) -> None:
    """Puts stackbuild, crane and the programs that come with Apptainer on the PATH."""
    if not (tools / "crane").exists():
        module = "github.com/google/go-containerregistry"
        release = run("go", "list", "-m", "-f", "{{.Version}}", module, cwd=REPOSITORY).stdout.strip()
        run("env", f"GOBIN={tools}", "go", "install", f"{module}/cmd/crane@{release}", cwd=tools)
    os.environ["PATH"] = f"{program.parent}:{tools}:{apptainer.install(tools)}:{os.environ['PATH']}"


@contextmanager
def loopback_registry(work: Path) -> Iterator[str]:
    """Runs an empty registry, and yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        host, port = unused.getsockname()
    (work / "registry").mkdir()
    command = ["crane", "registry", "serve", f"--address={host}:{port}", "--disk=registry"]
    server = subprocess.Popen(command, cwd=work, stderr=subprocess.DEVNULL)
    try:
        while subprocess.run(["crane", "catalog", f"{host}:{port}"], capture_output=True).returncode != 0:
            if server.poll() is not None:
                sys.exit(f"error: the registry exited with {server.returncode}")
        yield f"{host}:{port}"
    finally:
        server.terminate()
        server.wait()


def measure(stack_and_layout: str, commands: List[str], work: Path) -> List[Row]:
    """Times some commands on one stack, whose image is built first unless it is given."""
    stack_name, _, layout_name = stack_and_layout.partition("=")
    stack = Path(stack_name).resolve()
    layout = Path(layout_name or work / "images").resolve()
    if not layout_name:
        run("stackbuild", "build", "--locked", stack, "--to", f"oci:{layout}", cwd=work)

    rows = []
    with loopback_registry(work) as registry:
        subject = Subject(stack, layout, registry, work)
        for name in commands:
            for row in COMMANDS[name](subject):
                print(f"{stack.stem}: {row.title}: {format_times(row)}", file=sys.stderr)
                rows.append(row)
    return rows


def format_times(row: Row) -> str:
    def seconds(value: float) -> str:
        return f"{value:.2f}" if value < 1 else f"{value:.1f}"

    return f"{seconds(row.seconds)} / {seconds(row.other_seconds)} = {row.seconds / row.other_seconds:.2f}"


def print_table(names: List[str], columns: List[List[Row]]) -> None:
    print("| Command, s | Compared with |", " | ".join(f"`{name}`" for name in names), "|")
    print("|---" * (2 + len(names)) + "|")
    for rows in zip(*columns):
        print(f"| {rows[0].title} | {rows[0].other_title} |", " | ".join(map(format_times, rows)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help=f"of {', '.join(COMMANDS)} (default: all)")
    parser.add_argument(
        "--stack",
        action="append",
        metavar="FILE[=DIR]",
        help="a stack of one cell, and an OCI directory whose newest image it built (repeatable)",
    )
    parser.add_argument("--state", type=Path, metavar="DIR", help="the state directory (default: an empty one)")
    parser.add_argument("--tools", type=Path, metavar="DIR", help="keep crane and Apptainer there")
    parser.add_argument("--program", type=Path, metavar="FILE", help="the stackbuild to time (default: this tree's)")
    options = parser.parse_args()
    if not COMMANDS.keys() >= set(options.commands):
        parser.error(f"the commands are {', '.join(COMMANDS)}")
    missing = [tool for tool in ("go", "micromamba") if not shutil.which(tool)]
    if missing or os.geteuid() != 0:
        parser.error(f"run it as root, with {', '.join(missing or ['go'])} on the PATH")
    commands = [name for name in COMMANDS if name in (options.commands or COMMANDS)]
    stacks = options.stack or list(map(str, STACKS))

    with tempfile.TemporaryDirectory() as temporary:
        program = Path(temporary, "stackbuild")
        if options.program:
            program.symlink_to(options.program.resolve())
        else:
            run("go", "build", "-o", program, "./cmd/stackbuild", cwd=REPOSITORY)
        tools = (options.tools or Path(temporary)).resolve()
        tools.mkdir(parents=True, exist_ok=True)
        prepare(tools, program)
        os.environ["STACKBUILD_HOME"] = str((options.state or Path(temporary, "state")).resolve())

        columns = []
        for stack in stacks:
            with tempfile.TemporaryDirectory() as work:
                columns.append(measure(stack, commands, Path(work)))
    print_table([Path(stack.partition("=")[0]).stem for stack in stacks], columns)


if __name__ == "__main__":
    main()
