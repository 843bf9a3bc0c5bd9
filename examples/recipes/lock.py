"""A fair lock without the herd effect: each waiter watches only the one before it.

Usage:
    lock.py NAME [TIMES]
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from kazoo.client import KazooClient
from session import connect, join_line, number, remove, run, wait_until


@contextmanager
def lock(zk: KazooClient, path: str, holder: str) -> Iterator[int]:
    """Yields a fencing token, which is higher for each later holder."""
    mine = join_line(zk, path, holder.encode())

    def is_first(watch) -> bool:
        while True:
            line = sorted(zk.get_children(path), key=number)
            place = line.index(mine)  # Fails if our session has expired.
            if place == 0:
                return True
            if zk.exists(f"{path}/{line[place - 1]}", watch):
                return False

    try:
        wait_until(zk, is_first)
        yield number(mine)
    finally:
        remove(zk, f"{path}/{mine}")


def main(name: str, times: str = "5") -> None:
    with connect() as zk:
        for _ in range(int(times)):
            with lock(zk, "/lock", name) as token:
                print(f"{name} acquired {token}", flush=True)
                time.sleep(0.05)
                print(f"{name} releasing {token}", flush=True)


if __name__ == "__main__":
    run(main, __doc__)
