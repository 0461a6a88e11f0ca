"""NCCL's own account of the network that it chose, which it gives only in its debug log.

The patterns follow the sources of NCCL 2.4 to 2.30 and of aws-ofi-nccl 1.1 to 1.21.
"""

import contextlib
import os
import re
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, Optional, Pattern

VERSION = re.compile(r"NCCL version (\d+\.\d+\.\d+)")
# NCCL 2.4 does not print this, and names the network only in its channels.
NETWORK = re.compile(r"NCCL INFO Using network (.+)")
NETWORK_CHANNEL = re.compile(r"\[(?:send|receive)\] via NET/([^/\n]+)/\d")
BUILT_IN_NETWORKS = ("IB", "Socket")
# Older releases print this only for a plugin whose interface is older than their own.
PLUGIN = re.compile(r"NET/Plugin: Loaded net plugin (.+ \(v\d+\))")
# A layered provider reads as in "tcp;ofi_rxm", of which the first part moves the data.
PROVIDER = re.compile(r"NET/OFI Selected [Pp]rovider is (\w+)")
VERBS_DEVICES = re.compile(r"NET/IB : Using(.*)")
LINK_LAYER = re.compile(r"/(IB|RoCE)\b")
MULTI_NODE_NVLINK = "via P2P/MNNVL"
# Up to NCCL 2.30, all of those lines belong to INIT. Later releases have begun to take lines out of it.
SUBSYSTEMS = "INIT,NET,P2P"
# The warnings that a failure prints, counted from the end.
MAX_WARNINGS = 10


def last_match(pattern: Pattern[str], text: str) -> str:
    matches = pattern.findall(text)
    return str(matches[-1]).strip() if matches else ""


def parse(text: str) -> Optional[Dict[str, Any]]:
    """Returns what a rank's log says about the network, or None if NCCL did not start."""
    if "NCCL INFO" not in text:
        return None
    channel = last_match(NETWORK_CHANNEL, text)
    network = channel or last_match(NETWORK, text)
    return {
        "version": last_match(VERSION, text),
        "network": network,
        "plugin": last_match(PLUGIN, text) or ("" if network in BUILT_IN_NETWORKS else network),
        "provider": last_match(PROVIDER, text),
        "link_layers": sorted(set(LINK_LAYER.findall(last_match(VERBS_DEVICES, text)))),
        # NCCL chooses a network even if no rank needs one.
        "uses_network": bool(channel),
        "uses_nvlink": MULTI_NODE_NVLINK in text,
    }


def expand_file_name(name: str) -> str:
    """Replaces the placeholders of NCCL_DEBUG_FILE, as NCCL does."""
    values = {"%h": socket.gethostname().split(".")[0], "%p": str(os.getpid()), "%%": "%"}
    return re.sub("%[hp%]", lambda match: values[match.group()], name)


class NCCLLog:
    """Has NCCL write its log to a temporary file. Make it before the framework is imported."""

    def __init__(self, measuring: bool) -> None:
        self.users_level = os.environ.get("NCCL_DEBUG", "").upper()
        self.users_file = os.environ.get("NCCL_DEBUG_FILE", "")
        self.path: Optional[Path] = None
        if self.users_level in ("INFO", "TRACE") and not measuring:
            # NCCL then writes straight to the user, who gets the log even if this rank crashes or is killed.
            return
        try:
            descriptor, name = tempfile.mkstemp(prefix="stackbuild-nccl-", suffix=".log")
        except OSError:
            # With no writable directory, the transport is still observed, and the result has no account from NCCL.
            return
        os.close(descriptor)
        self.path = Path(name)

        # A leading ^ lists the subsystems to leave out.
        subsystems = os.environ.get("NCCL_DEBUG_SUBSYS") or "BOOTSTRAP,ENV"
        os.environ.update(
            NCCL_DEBUG="TRACE" if self.users_level == "TRACE" else "INFO",
            NCCL_DEBUG_FILE=name.replace("%", "%%"),
            NCCL_DEBUG_SUBSYS="ALL" if subsystems.startswith("^") else f"{SUBSYSTEMS},{subsystems}",
        )

    def read(self) -> str:
        with contextlib.suppress(OSError):
            if self.path:
                return self.path.read_text(encoding="utf-8", errors="replace")
        return ""

    def close(self, failed: bool) -> None:
        """Removes the file. It passes on as much of the log as the user asked for, and after a failure the warnings."""
        text = self.read()
        if self.path:
            with contextlib.suppress(OSError):
                self.path.unlink()

        warnings = "".join([line for line in text.splitlines(True) if "NCCL WARN" in line][-MAX_WARNINGS:])
        wanted = {"INFO": text, "TRACE": text, "WARN": warnings}.get(self.users_level, "")
        if wanted and self.users_file:
            with contextlib.suppress(OSError):
                Path(expand_file_name(self.users_file)).write_text(wanted, encoding="utf-8")
                wanted = ""
        print(wanted or (warnings if failed else ""), end="", file=sys.stderr, flush=True)
