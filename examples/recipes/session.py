"""What the recipes share: a session, and calls that outlast a lost connection."""

import inspect
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event
from typing import Any

from kazoo.client import KazooClient
from kazoo.exceptions import NoNodeError
from kazoo.retry import KazooRetry

LOCAL = "127.0.0.1:2181,127.0.0.1:2182,127.0.0.1:2183"


def run(main: Callable[..., None], usage: str | None) -> None:
    """Calls `main` with the program's arguments, if they fit it."""
    arguments = sys.argv[1:]
    try:
        inspect.signature(main).bind(*arguments)
    except TypeError:
        sys.exit(usage)
    if "--help" in arguments or "-h" in arguments:
        sys.exit(usage)
    main(*arguments)


@contextmanager
def connect() -> Iterator[KazooClient]:
    """`zk.retry` repeats a call after a lost connection, but not after a lost session."""
    zk = KazooClient(
        os.environ.get("ZABRA_SERVER", LOCAL),
        connection_retry=KazooRetry(max_tries=-1, max_delay=1),
        command_retry=KazooRetry(max_tries=-1, max_delay=1, ignore_expire=False),
    )
    zk.start()
    try:
        yield zk
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        zk.stop()


def wait_until(zk: KazooClient, condition: Callable[..., Any]) -> Any:
    """Tests `condition` until it holds, and sleeps in between on the watch that it sets."""
    changed = Event()
    while not (result := zk.retry(condition, lambda _: changed.set())):
        changed.wait()  # kazoo also fires every watch when the connection breaks.
        changed.clear()
    return result


def join_line(zk: KazooClient, parent: str, data: bytes = b"") -> str:
    """Creates exactly one numbered, ephemeral child of `parent`, and returns its name.

    A create whose reply is lost may have happened. The random prefix lets us find out.
    """
    prefix = f"{uuid.uuid4().hex}-"
    attempts = 0

    def attempt() -> str:
        nonlocal attempts
        attempts += 1
        if attempts > 1:
            zk.sync(parent)
            for name in zk.get_children(parent):
                if name.startswith(prefix):
                    return name
        path = zk.create(f"{parent}/{prefix}", data, ephemeral=True, sequence=True)
        return path.rpartition("/")[2]

    zk.retry(zk.ensure_path, parent)
    return zk.retry(attempt)


def number(name: str) -> int:
    """The sequence number that the server put at the end of a name."""
    return int(name[-10:])


def remove(zk: KazooClient, path: str) -> None:
    try:
        zk.retry(zk.delete, path)
    except NoNodeError:
        pass  # An earlier attempt succeeded, and its reply was lost.
