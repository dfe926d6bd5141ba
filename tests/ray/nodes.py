"""The cluster's nodes and processes."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "samples/digits/digits.onnx"


def add_second_node(cluster):
    cluster.add_node(include_dashboard=False, resources={"second": 1, "seat": 1})


def replace_second_node(cluster):
    """Kills it without warning."""
    [node] = cluster.worker_nodes
    cluster.remove_node(node, allow_graceful=False)
    add_second_node(cluster)


def on_worker(runtime, function):
    """Calls `function(worker)` in the process of a runtime's worker."""
    import ray

    return ray.get(runtime._remote.link._actor.__ray_call__.remote(function))


def process_of(runtime):
    return on_worker(runtime, lambda _: os.getpid())


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def start_client(script, *arguments):
    """Another process, which can import the tests' modules."""
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT / "tests/ray"), str(ROOT / "tests/python")])
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, stdout=subprocess.PIPE, text=True)


def run_client(script, *arguments):
    with start_client(script, *arguments) as client:
        output = client.stdout.read()
    assert client.returncode == 0, output
    return output
