"""Three members started through ZK_SERVER_CMD, in the working directory.

The caller runs in namespaces of its own, so ports are fixed and processes end with it.
"""

import os
import pathlib
import socket
import subprocess
import time

IDS = (1, 2, 3)
PORTS = {member: 2180 + member for member in IDS}


def spawn(name, command):
    with open(f"{name}.log", "ab") as log:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def wait_for(what, condition, seconds=120):
    """Returns the first true value. A server that is not answering yet counts as false."""
    start, last = time.monotonic(), None
    while time.monotonic() - start < seconds:
        try:
            last = condition()
            if last:
                print(f"{what}: {time.monotonic() - start:.1f} s", flush=True)
                return last
        except OSError as error:
            last = error
        time.sleep(0.2)
    raise TimeoutError(f"{what}: still {last!r} after {seconds} s")


def mode(member):
    with socket.create_connection(("127.0.0.1", PORTS[member]), timeout=2) as connection:
        connection.sendall(b"srvr")
        lines = connection.makefile().read().splitlines()
    return next((line.removeprefix("Mode: ") for line in lines if line.startswith("Mode: ")), "")


class Ensemble:
    def __init__(self):
        self.processes = {}
        for member in IDS:
            data = pathlib.Path(f"member-{member}").absolute()
            data.mkdir()
            (data / "myid").write_text(str(member))
            settings = [
                f"dataDir={data}",
                f"clientPort={PORTS[member]}",
                "tickTime=2000",
                "initLimit=10",
                "syncLimit=5",
                "admin.enableServer=false",
                *(f"server.{peer}=127.0.0.1:{2880 + peer}:{3880 + peer}" for peer in IDS),
            ]
            pathlib.Path(f"member-{member}.cfg").write_text("\n".join(settings) + "\n")
            self.start(member)
        self.leader()

    def start(self, member):
        command = [*os.environ["ZK_SERVER_CMD"].split(), f"member-{member}.cfg"]
        self.processes[member] = spawn(f"member-{member}", command)

    def leader(self):
        """Waits until every running member serves."""

        def settled():
            modes = {mode(member): member for member in self.processes}
            return modes.keys() == {"leader", "follower"} and modes["leader"]

        return wait_for(f"{len(self.processes)} members serve", settled)

    def kill_leader(self):
        member = self.leader()
        process = self.processes.pop(member)
        process.kill()
        process.wait()
        print(f"killed member {member}, the leader", flush=True)
        return member
