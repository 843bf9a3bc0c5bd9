"""Configuration that subscribers follow. They may skip a version, but never go back.

Usage:
    configuration.py publish VALUE
    configuration.py subscribe
"""

import sys
from collections.abc import Iterator

from kazoo.client import KazooClient
from session import connect, wait_until

PATH = "/configuration"


def versions(zk: KazooClient) -> Iterator[tuple[int, str]]:
    seen = 0

    def newer(watch) -> tuple[int, str] | None:
        # One call reads and sets the watch, so no change can fall in between.
        data, stat = zk.get(PATH, watch)
        return (stat.version, data.decode()) if stat.version > seen else None

    while True:
        seen, value = wait_until(zk, newer)
        yield seen, value


with connect() as zk:
    zk.retry(zk.ensure_path, PATH)
    match sys.argv[1:]:
        case ["publish", value]:
            zk.retry(zk.set, PATH, value.encode())
        case ["subscribe"]:
            for version, value in versions(zk):
                print(f"version {version} is {value}", flush=True)
        case _:
            sys.exit(__doc__)
