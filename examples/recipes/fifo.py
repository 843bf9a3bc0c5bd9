"""A FIFO queue in which no item is lost or queued twice when a connection breaks.

Usage:
    fifo.py put ITEM...
    fifo.py take [COUNT]
"""

import sys
import uuid

from kazoo.client import KazooClient
from kazoo.exceptions import NodeExistsError
from lock import lock
from session import connect, number, remove, wait_until

ITEMS = "/queue/items"


def put(zk: KazooClient, item: str) -> None:
    # A consumer may take the item before a retry could look for it. The receipt is created with
    # it and stays, so a second attempt fails as a whole.
    receipt = f"/queue/receipt-{uuid.uuid4().hex}"

    def attempt() -> None:
        transaction = zk.transaction()
        transaction.create(receipt, ephemeral=True)
        transaction.create(f"{ITEMS}/item-", item.encode(), sequence=True)
        results = transaction.commit()
        if results[0] != receipt and not isinstance(results[0], NodeExistsError):
            raise RuntimeError(f"cannot queue {item}: {results}")

    zk.retry(attempt)
    remove(zk, receipt)


def take(zk: KazooClient) -> None:
    """Removes an item only after handling it, so a consumer that dies leaves it for the next."""
    with lock(zk, "/queue/consumers", "consumer"):
        names = wait_until(zk, lambda watch: zk.get_children(ITEMS, watch))
        head = f"{ITEMS}/{min(names, key=number)}"
        item, _ = zk.retry(zk.get, head)
        print(f"took {item.decode()}", flush=True)
        remove(zk, head)


with connect() as zk:
    zk.retry(zk.ensure_path, ITEMS)
    match sys.argv[1:]:
        case ["put", *items]:
            for item in items:
                put(zk, item)
        case ["take", *count]:
            for _ in range(int(count[0]) if count else 1):
                take(zk)
        case _:
            sys.exit(__doc__)
