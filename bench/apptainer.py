"""Builds the PyTorch project with `apptainer build`, from a definition file that installs its packages with uv."""

import os
import time
from pathlib import Path

from common import Build, run

# Nothing is pulled. The tools are bound in, and so do not add to the file.
DEFINITION = """\
Bootstrap: localimage
From: debian.sqsh

%post
    export SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt CURL_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt
    install -D -m 644 /mnt/certificates.pem $SSL_CERT_FILE
    /mnt/micromamba create -qy -r /var/cache/mamba -p /opt/env -c conda-forge python=3.11
    /mnt/uv pip install -q --python /opt/env/bin/python --cache-dir /var/cache/uv --compile-bytecode \\
        torch==2.7.1 numpy==2.2.6 pandas==2.3.1 transformers==4.53.2
    rm -rf /var/cache/mamba /var/cache/uv

%environment
    export PATH=/opt/env/bin:$PATH
"""


def install(tools: Path) -> Path:
    """Installs Apptainer, with the squashfs tools and zstd, unless it is there. Returns the directory of programs."""
    prefix = tools / "apptainer"
    if not prefix.exists():
        packages = ["apptainer=1.4.5", "squashfs-tools=4.7.5", "zstd"]
        run("micromamba", "create", "-qy", "-r", "mamba", "-c", "conda-forge", "-p", prefix, *packages, cwd=tools)
    return prefix / "bin"


def build(tools: Path, work: Path) -> Build:
    """Builds theirs.sif in work from empty caches, with Apptainer's default settings."""
    programs = install(tools)
    context = tools / "context"
    (work / "theirs.def").write_text(DEFINITION)
    run(programs / "mksquashfs", context / "debian", "debian.sqsh", "-noappend", "-all-root", "-noD", "-noF", cwd=work)
    variables = [
        f"PATH={programs}:{os.environ['PATH']}",
        f"APPTAINER_CACHEDIR={work}/apptainer-cache",
        f"APPTAINER_TMPDIR={work}",
    ]

    start = time.monotonic()
    command = ["apptainer", "build", "--force", f"--bind={context}:/mnt:ro", "theirs.sif", "theirs.def"]
    # It runs in a user namespace, as it does for a user without root.
    run("env", *variables, "unshare", "--map-root-user", *command, cwd=work)
    seconds = time.monotonic() - start
    return Build(seconds=seconds, size=(work / "theirs.sif").stat().st_size, phases={})
