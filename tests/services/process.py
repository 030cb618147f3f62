"""Finding a server's program, and running it for as long as a test needs it."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import requests

# .ci/run installs conda-forge's programs in the first. Debian keeps PostgreSQL's off the PATH.
OTHER_FOLDERS = [Path("/opt/facefit-tools/bin"), *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]]
FACEFIT = [sys.executable, "-c", "from facefit.cli import main; main()"]


def program(name):
    """The program's path. Without it the test skips, except in CI, where a skip would hide a lost test."""
    found = shutil.which(name, path=os.pathsep.join([*map(str, OTHER_FOLDERS), os.environ["PATH"]]))
    if found:
        return found
    reason = f"{name} is not installed (.ci/run shows where it comes from)"
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def free_ports(count):
    """Distinct loopback ports that nothing listens on."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def answers(url, **options):
    try:
        return requests.get(url, timeout=5, **options).ok
    except requests.RequestException:
        return False


@contextlib.contextmanager
def running(command, log, ready, *, patience=180, stop=signal.SIGKILL, **options):
    """Start a server in a process group of its own, wait until `ready()`, and end the group afterwards."""
    with log.open("w") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=log.parent,
            start_new_session=True,
            **options,
        )
    try:
        deadline = time.monotonic() + patience
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command[0]} did not start:\n{log.read_text()[-3000:]}", pytrace=False)
            time.sleep(0.25)
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, stop)
        process.wait(60)
