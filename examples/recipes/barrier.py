"""A barrier: nobody goes on until COUNT have arrived.

Usage:
    barrier.py NAME COUNT

It stays open afterwards. `zabra deleteall /barrier` closes it again.
"""

from contextlib import suppress

from kazoo.client import KazooClient
from kazoo.exceptions import NodeExistsError
from session import connect, join_line, run, wait_until


def barrier(zk: KazooClient, path: str, count: int) -> None:
    join_line(zk, f"{path}/arrived")
    # The last to arrive leaves a mark, since others may be gone again before a slow one counts.
    if len(zk.retry(zk.get_children, f"{path}/arrived")) >= count:
        with suppress(NodeExistsError):
            zk.retry(zk.create, f"{path}/open")
    wait_until(zk, lambda watch: zk.exists(f"{path}/open", watch))


def main(name: str, count: str) -> None:
    with connect() as zk:
        print(f"{name} arrives", flush=True)
        barrier(zk, "/barrier", int(count))
        print(f"{name} passes", flush=True)


if __name__ == "__main__":
    run(main, __doc__)
