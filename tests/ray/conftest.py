"""A cluster of two nodes on this machine. tools/test-ray runs these tests, in a namespace of their own."""

import faulthandler
import os
import socket
import sys
import tempfile

import isolation
import pytest
from nodes import add_second_node

# Before Ray is even imported.
if reason := isolation.trouble():
    pytest.exit(f"Ray is not started, since {reason}. Run tools/test-ray.", returncode=1)

LONGEST_TEST = 300


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", r"ignore::DeprecationWarning:ray\..*")


@pytest.fixture(scope="session")
def cluster():
    import ray
    from ray.cluster_utils import Cluster

    with socket.create_server(("127.0.0.1", 0)) as free:
        client_port = free.getsockname()[1]
    # The paths of Ray's sockets must be short, which pytest's own folders are not.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder:
        os.environ["RAY_TMPDIR"] = folder
        # gRPC's handlers for fork can crash the process that the Ray Client server starts.
        os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
        # Nothing outside the namespace can connect, and a token would be written to the home folder.
        cluster = Cluster(enable_token_auth=False)
        cluster.add_node(
            include_dashboard=False,
            resources={"head": 1, "seat": 1},
            ray_client_server_port=client_port,
            # A dead node is noticed sooner. A slow one still has ten seconds for each of five checks.
            _system_config={"health_check_initial_delay_ms": 0, "health_check_period_ms": 500},
        )
        cluster.client_address = f"ray://127.0.0.1:{client_port}"
        add_second_node(cluster)
        ray.init(cluster.address)
        yield cluster
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture(autouse=True)
def no_hang():
    faulthandler.dump_traceback_later(LONGEST_TEST, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()
