"""Leader election and master failover: the master is whoever holds a lock.

Usage:
    election.py NAME

Start several, and end the master. The next in line takes over.
"""

from threading import Event

from kazoo.client import KazooState
from lock import lock
from session import connect, run


def main(name: str) -> None:
    with connect() as zk:
        cut_off = Event()
        zk.add_listener(
            lambda state: cut_off.set() if state != KazooState.CONNECTED else None
        )
        while True:
            print(f"{name} stands by", flush=True)
            with lock(zk, "/election", name) as term:
                # Cut off, a master cannot know whether its session lives. So it stops at once,
                # which is before the session can expire and another can take over.
                cut_off.clear()
                if zk.state == KazooState.CONNECTED:
                    print(f"{name} leads in term {term}", flush=True)
                    cut_off.wait()
                    print(f"{name} steps down", flush=True)


if __name__ == "__main__":
    run(main, __doc__)
