"""Runs a command in a network namespace that has only loopback, with Ray's usage reporting off.

    python tests/ray/isolation.py COMMAND...

Anywhere else Ray would listen on the machine's interfaces, and probe outside and metadata addresses.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On any system, this has Ray take the loopback address as its own, and not look for another.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "ORT_DISABLE_TELEMETRY": "1",
}

# The best first. With process ids of its own, all that the command started ends when it does.
OWN_PROCESSES = ["--pid", "--fork", "--mount-proc", "--kill-child"]
WAYS = [[*user, "--net", *more] for more in (OWN_PROCESSES, []) for user in ([], ["--map-root-user"])]
INSIDE = "--inside"

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def trouble():
    """Why Ray must not start in this process, or None."""
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        return f"there are network interfaces besides loopback: {', '.join(others)}"
    if unset := [name for name, value in SETTINGS.items() if os.environ.get(name) != value]:
        return f"{', '.join(unset)} is not set as tests/ray/isolation.py sets it"
    return None


def skip(reason):
    print(f"Skipped the tests on Ray: {reason}")
    sys.exit(0)


def enter(command):
    if not shutil.which("unshare"):
        skip("there is no unshare to make a network namespace with")
    # The user's own settings could name a cluster, or a proxy.
    kept = {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith("RAY_") or name.lower().endswith("_proxy"))
    }
    for way in WAYS:
        attempt = subprocess.run(["unshare", *way, "true"], capture_output=True, text=True)
        if attempt.returncode == 0:
            arguments = ["unshare", *way, sys.executable, __file__, INSIDE, *command]
            os.execvpe("unshare", arguments, kept | SETTINGS)
    skip(f"this system allows no network namespace ({attempt.stderr.strip()})")


def run_inside(command):
    if reason := trouble():
        skip(f"even in a new namespace, {reason}")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    child = os.posix_spawnp(command[0], command, os.environ)
    # As the first process of its namespace, this one inherits the orphans.
    while (ended := os.wait())[0] != child:
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.argv[1] == INSIDE:
        run_inside(sys.argv[2:])
    enter(sys.argv[1:])
