"""Names that nobody else ever gets. They rise, and may have gaps.

Usage:
    unique_names.py [COUNT]
"""

from kazoo.client import KazooClient
from session import connect, remove, run


def unique_name(zk: KazooClient) -> str:
    # The parent keeps the count, so the node itself can go. A lost reply only wastes a number.
    path = zk.retry(
        zk.create, "/names/job-", ephemeral=True, sequence=True, makepath=True
    )
    remove(zk, path)
    return path.rpartition("/")[2]


def main(count: str = "1") -> None:
    with connect() as zk:
        for _ in range(int(count)):
            print(unique_name(zk), flush=True)


if __name__ == "__main__":
    run(main, __doc__)
