"""Uses kazoo's recipes through every member. The argument is a connect string."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from kazoo.client import KazooClient
from kazoo.exceptions import BadVersionError, NoAuthError, RolledBackError
from kazoo.security import CREATOR_ALL_ACL

PATIENCE = 30


def count_under_lock(client):
    for _ in range(10):
        with client.Lock("/kazoo/lock"):
            value, stat = client.get("/kazoo/counter")
            client.set("/kazoo/counter", b"%d" % (int(value) + 1), stat.version)


def check_transaction(client):
    transaction = client.transaction()
    transaction.create("/kazoo/never")
    transaction.check("/kazoo", 99)
    assert [type(r) for r in transaction.commit()] == [RolledBackError, BadVersionError]
    assert client.exists("/kazoo/never") is None


def check_null_data(client):
    for value in (None, b""):
        path = client.create("/kazoo/value-", value, sequence=True)
        assert client.get(path)[0] == value


def check_acl(owner, other):
    owner.add_auth("digest", "ann:secret")
    owner.create("/kazoo/private", acl=CREATOR_ALL_ACL)
    try:
        other.set("/kazoo/private", b"")
    except NoAuthError:
        return
    raise AssertionError("the ACL was not enforced")


def check_ephemeral(owner, other):
    gone = threading.Event()
    owner.create("/kazoo/member", ephemeral=True)
    other.sync("/kazoo")
    assert other.exists("/kazoo/member", watch=lambda _: gone.set())
    owner.stop()
    assert gone.wait(PATIENCE)


def main():
    clients = [KazooClient(host, timeout=PATIENCE) for host in sys.argv[1].split(",")]
    for client in clients:
        client.start(PATIENCE)
    first, second, third = clients
    assert first.server_version() >= (3, 8)

    first.create("/kazoo/counter", b"0", makepath=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(count_under_lock, clients))
    check_transaction(second)
    check_null_data(third)
    check_acl(first, second)
    check_ephemeral(first, third)


if __name__ == "__main__":
    main()
