"""Group membership, service discovery and load balancing.

Usage:
    discovery.py serve ADDRESS
    discovery.py call
"""

import itertools
import sys
import time
from threading import Event

from kazoo.client import KazooClient, KazooState
from kazoo.exceptions import NoNodeError
from session import connect, join_line

GROUP = "/services/web"


def serve(zk: KazooClient, address: str) -> None:
    """The node is ephemeral, so a member that dies leaves the group by itself."""
    expired = Event()
    zk.add_listener(lambda state: expired.set() if state == KazooState.LOST else None)
    join_line(zk, GROUP, address.encode())
    print(f"{address} joined", flush=True)
    expired.wait()
    sys.exit("the session has expired")


def call(zk: KazooClient) -> None:
    """Calls use a local list, so they go on while the ensemble is away."""
    addresses: list[str] = []

    def update(names: list[str]) -> None:
        nonlocal addresses
        found = []
        for name in names:
            try:
                found.append(zk.retry(zk.get, f"{GROUP}/{name}")[0].decode())
            except NoNodeError:
                pass  # It has just left.
        addresses = sorted(found)
        print(f"members are [{' '.join(addresses)}]", flush=True)

    zk.ChildrenWatch(GROUP, update)
    for turn in itertools.count():
        if members := addresses:
            print(f"calling {members[turn % len(members)]}", flush=True)
        time.sleep(0.5)


with connect() as zk:
    zk.retry(zk.ensure_path, GROUP)
    match sys.argv[1:]:
        case ["serve", address]:
            serve(zk, address)
        case ["call"]:
            call(zk)
        case _:
            sys.exit(__doc__)
