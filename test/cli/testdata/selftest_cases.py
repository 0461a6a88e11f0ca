"""Tests the parts of the self-test that need neither numpy nor a framework: selftest_cases.py SOURCE_DIRECTORY.

The logs are made from the format strings in the sources of NCCL and aws-ofi-nccl, and not captured from GPUs.
"""

import contextlib
import io
import os
import sys
import tempfile
import types
import unittest
from pathlib import Path
from unittest import mock

# The package's own __init__.py imports numpy.
sys.modules["selftest"] = types.ModuleType("selftest")
sys.modules["selftest"].__path__ = [sys.argv.pop(1)]

from selftest import launcher, nccl_log, transport  # noqa: E402
from selftest.errors import CheckError  # noqa: E402

PAYLOAD = 80 << 20


def log(*messages):
    return "".join(f"n1:71:93 [0] NCCL INFO {message}\n" for message in messages)


def channel(network):
    return f"Channel 00/0 : 0[0] -> 1[0] [send] via NET/{network}/0"


def libfabric(network, selection):
    return log(
        "NCCL version 2.26.2+cuda12.2",
        f"NET/Plugin: Loaded net plugin {network} (v9)",
        f"NET/OFI Selected {selection}",
        f"Using network {network}",
        channel(network) + "(1)/GDRDMA",
    )


def verbs(devices, network="IB"):
    return log(f"NET/IB : Using {devices} [RO]; OOB ib0:10.0.0.1<0>", f"Using network {network}", channel(network))


SOCKETS = log("NET/IB : No device found.", "Using network Socket", channel("Socket"))
EFA = libfabric("Libfabric", "provider is efa, fabric is efa-direct (found 32 nics)")
INFINIBAND = verbs("[0]mlx5_0:1/IB [1]mlx5_1:1/RoCE")
ONE_HOST = log("Using network Socket", "Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read")


def rank(text="", fabrics=(), received=500):
    return {"nccl": nccl_log.parse(text), "fabrics": list(fabrics), "received": received}


class Transport(unittest.TestCase):
    def expect(self, wanted, *ranks, hosts=2):
        self.assertEqual(transport.identify_transport(hosts, PAYLOAD, list(ranks)), wanted)

    def test_without_nccl(self):
        self.expect("tcp", rank(fabrics=["ib"], received=PAYLOAD))
        self.expect("shm", rank(fabrics=["ib"]), hosts=1)
        self.expect("unknown", rank())
        self.expect("unknown", rank(fabrics=["ib"], received=None))
        for fabric in transport.FABRICS:
            self.expect(fabric, rank(fabrics=["roce", fabric]))

    def test_a_fabric_that_only_mpi_has_open_does_not_count(self):
        self.expect("tcp", rank(SOCKETS, ["ib"], received=None))
        self.expect("roce", rank(verbs("[0]mlx5_0:1/RoCE"), ["slingshot", "roce"]))

    def test_tcp_bytes_outweigh_the_log(self):
        self.expect("tcp", rank(INFINIBAND, ["ib"], received=PAYLOAD))

    def test_one_rank_on_sockets_is_enough(self):
        self.expect("tcp", rank(EFA), rank(SOCKETS))

    def test_libfabric(self):
        self.expect("efa", rank(EFA))
        self.expect("slingshot", rank(libfabric("AWS Libfabric", "Provider is cxi")))
        self.expect("slingshot", rank(libfabric("OFI", "Provider is cxi (found 4 nics)")))
        self.expect("tcp", rank(libfabric("AWS Libfabric", "Provider is tcp;ofi_rxm (found 1 nics)"), ["efa"]))
        self.expect(
            "tcp", rank(libfabric("Libfabric", "provider is tcp, fabric is 10.0.0.0/8 (found 2 nics)"), ["efa"])
        )
        self.expect("ib", rank(libfabric("Libfabric", "Provider is verbs;ofi_rxm (found 1 nics)"), ["ib"]))

    def test_a_plugin_that_loaded_and_was_not_chosen(self):
        loaded = log("NET/Plugin: Loaded net plugin Libfabric (v9)", "NET/OFI Selected Provider is efa (found 1 nics)")
        self.expect("tcp", rank(loaded + SOCKETS, ["efa"]))

    def test_verbs(self):
        self.expect("ib", rank(INFINIBAND, ["ib", "roce"]))
        self.expect("ib", rank(INFINIBAND))
        self.expect("omnipath", rank(verbs("[0]hfi1_0:1/IB"), ["omnipath"]))
        self.expect("roce", rank(verbs("[0]={[0] mlx5_0:1/RoCE, [1] mlx5_1:1/RoCE}", "IBext_v8")))
        # NCCL 2.30 may add a rail and a plane to the port.
        self.expect("roce", rank(verbs("[0]mlx5_0:1:0:1/RoCE [1]mlx5_1:1::1/RoCE")))

    def test_nccl_2_4_names_the_network_only_in_its_rings(self):
        text = log("NET/IB : Using [0]mlx5_0:1/IB ; OOB ib0:10.0.0.1<0>", "Ring 00 : 1 -> 0 [receive] via NET/IB/0")
        self.expect("ib", rank(text))

    def test_a_network_that_no_rank_uses(self):
        self.expect("shm", rank(ONE_HOST, received=None), hosts=1)
        self.expect("efa", rank(ONE_HOST), rank(EFA))
        self.expect("nvlink", rank(log("Using network IB", "Channel 00/0 : 3[3] -> 4[0] via P2P/MNNVL"), ["ib"]))

    def test_the_account(self):
        account = nccl_log.parse(EFA)
        got = [account[name] for name in ("version", "network", "plugin", "provider")]
        self.assertEqual(got, ["2.26.2", "Libfabric", "Libfabric (v9)", "efa"])
        self.assertEqual(nccl_log.parse(log("Using network AWS Libfabric"))["plugin"], "AWS Libfabric")
        self.assertEqual(nccl_log.parse(SOCKETS)["plugin"], "")


class Log(unittest.TestCase):
    WARNING = "n1:71:93 [0] net.cc:579 NCCL WARN Error: network OFI not found.\n"

    def printed(self, failed, **variables):
        """Returns what the user sees of a log that NCCL has written."""
        with mock.patch.dict(os.environ, variables, clear=True), contextlib.redirect_stderr(io.StringIO()) as stderr:
            captured = nccl_log.NCCLLog(measuring=True)
            self.assertEqual(os.environ["NCCL_DEBUG"], "INFO")
            self.assertRegex(os.environ["NCCL_DEBUG_SUBSYS"], "^(INIT,|ALL$)")
            path = Path(nccl_log.expand_file_name(os.environ["NCCL_DEBUG_FILE"]))
            path.write_text(SOCKETS + self.WARNING)
            captured.close(failed)
        self.assertFalse(path.exists())
        return stderr.getvalue()

    def test_the_user_gets_what_they_asked_for(self):
        self.assertEqual(self.printed(False), "")
        self.assertEqual(self.printed(True), self.WARNING)
        self.assertEqual(self.printed(False, NCCL_DEBUG="WARN", NCCL_DEBUG_SUBSYS="^INIT"), self.WARNING)
        self.assertEqual(self.printed(False, NCCL_DEBUG="info", NCCL_DEBUG_SUBSYS="NET"), SOCKETS + self.WARNING)

    def test_the_users_log_is_left_alone_when_nothing_is_measured(self):
        with mock.patch.dict(os.environ, {"NCCL_DEBUG": "INFO"}, clear=True):
            nccl_log.NCCLLog(measuring=False).close(failed=True)
            self.assertEqual(dict(os.environ), {"NCCL_DEBUG": "INFO"})

    def test_the_users_file(self):
        with tempfile.TemporaryDirectory() as directory:
            self.assertEqual(self.printed(False, NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=f"{directory}/%p.log"), "")
            self.assertEqual(Path(directory, f"{os.getpid()}.log").read_text(), SOCKETS + self.WARNING)


def variables(text):
    return dict(pair.split("=") for pair in text.split())


class Launcher(unittest.TestCase):
    def test_expected_ranks(self):
        for text, ranks in {
            "SLURM_STEP_NUM_TASKS=4": 4,
            "SLURM_STEP_NUM_TASKS=2 OMPI_COMM_WORLD_SIZE=8": 8,
            "OMPI_COMM_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=7 RANK=0 WORLD_SIZE=8": 8,
            "SLURM_STEP_NUM_TASKS=4 TORCHELASTIC_RUN_ID=7 RANK=0 WORLD_SIZE=2": 2,
            "SLURM_STEP_NUM_TASKS=4 RANK=0 WORLD_SIZE=1": 4,
            "PALS_RANKID=1 PMI_SIZE=8": 8,
            "PALS_RANKID=1 RANK=1 WORLD_SIZE=8": 8,
            "PALS_RANKID=1 PALS_LOCAL_SIZE=4": None,
        }.items():
            self.assertEqual(launcher.expected_ranks(variables(text)), ranks, text)
        with self.assertRaisesRegex(CheckError, "no launcher says"):
            launcher.expected_ranks(variables("PBS_JOBID=7"))

    def test_the_last_rank_of_pals_notices_a_small_world(self):
        with mock.patch.dict(os.environ, variables("PALS_RANKID=7 PALS_LOCAL_SIZE=4"), clear=True):
            launcher.expect_world_size(8, None)
            with self.assertRaisesRegex(CheckError, "8 ranks were expected"):
                launcher.expect_world_size(4, None)

    def test_local_rank(self):
        for text in ("PALS_LOCAL_RANKID=3", "PMI_LOCAL_RANK=3", "LOCAL_RANK= SLURM_LOCALID=3"):
            self.assertEqual(launcher.local_rank(variables(text)), 3, text)
        self.assertEqual(launcher.local_rank(variables("LOCAL_RANK=1 PALS_LOCAL_RANKID=0")), 1)

    def test_variables_for_pytorch(self):
        good = "RANK=1 WORLD_SIZE=2 MASTER_ADDR=n1 MASTER_PORT=29500 "
        launcher.require_torch_variables(variables(good), 2)
        for change, message in {
            "MASTER_ADDR=": "without MASTER_ADDR",
            "RANK=2": "RANK is '2'",
            "WORLD_SIZE=1": "WORLD_SIZE is '1'",
            "MASTER_PORT=http": "MASTER_PORT is 'http'",
        }.items():
            with self.assertRaisesRegex(CheckError, message):
                launcher.require_torch_variables(variables(good + change), 2)


unittest.main()
