"""Two ClickHouse replicas end up with each inserted row exactly once, through two leader kills."""

import concurrent.futures
import itertools
import pathlib
import threading
import time
import urllib.request

from ensemble import PORTS, Ensemble, spawn, wait_for

REPLICAS = (1, 2)
ROWS_PER_INSERT = 100


def start_replica(replica):
    home = pathlib.Path(f"clickhouse-{replica}").absolute()
    home.mkdir()
    nodes = "".join(f"<node><host>127.0.0.1</host><port>{p}</port></node>" for p in PORTS.values())
    (home / "config.xml").write_text(f"""<yandex>
        <logger><level>information</level><console>1</console></logger>
        <listen_host>127.0.0.1</listen_host>
        <http_port>{8120 + replica}</http_port>
        <tcp_port>{9000 + replica}</tcp_port>
        <interserver_http_host>127.0.0.1</interserver_http_host>
        <interserver_http_port>{9010 + replica}</interserver_http_port>
        <path>{home}/</path>
        <mark_cache_size>16777216</mark_cache_size>
        <profiles><default/></profiles>
        <quotas><default/></quotas>
        <users><default>
            <password/><networks><ip>127.0.0.1</ip></networks>
            <profile>default</profile><quota>default</quota>
        </default></users>
        <zookeeper>{nodes}</zookeeper>
    </yandex>""")
    spawn(home.name, ["/usr/sbin/clickhouse-server", f"--config-file={home}/config.xml"])
    wait_for(f"replica {replica} answers", lambda: query(replica, "SELECT 1"))
    query(
        replica,
        "CREATE TABLE events (n UInt64) "
        f"ENGINE = ReplicatedMergeTree('/clickhouse/events', '{replica}') ORDER BY n",
    )


def query(replica, sql):
    url = f"http://127.0.0.1:{8120 + replica}/"
    with urllib.request.urlopen(url, sql.encode(), timeout=60) as response:
        return response.read().decode().strip()


def insert_until(stop, acknowledged):
    """Repeats a failed insert on the other replica, as ClickHouse's deduplication allows."""
    replicas = itertools.cycle(REPLICAS)
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        first = len(acknowledged) * ROWS_PER_INSERT
        rows = ",".join(f"({n})" for n in range(first, first + ROWS_PER_INSERT))
        try:
            query(next(replicas), f"INSERT INTO events VALUES {rows}")
        except OSError:
            time.sleep(0.1)
            continue
        acknowledged.append(first)
        if stop.wait(0.05):
            return
    raise TimeoutError("the inserts did not finish")


def main():
    ensemble = Ensemble()
    for replica in REPLICAS:
        start_replica(replica)

    stop, acknowledged = threading.Event(), []

    def more_inserts():
        target = len(acknowledged) + 40
        wait_for("40 more inserts", lambda: len(acknowledged) >= target)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        inserts = pool.submit(insert_until, stop, acknowledged)
        try:
            for _ in range(2):
                more_inserts()
                killed = ensemble.kill_leader()
                more_inserts()
                ensemble.start(killed)
        finally:
            stop.set()
        inserts.result()

    rows = len(acknowledged) * ROWS_PER_INSERT
    expected = [str(rows), str(rows), str(rows - 1)]
    summary = "SELECT count(), uniqExact(n), max(n) FROM events"
    merged = "SELECT max(level) > 0 FROM system.parts WHERE table = 'events' AND active"
    wait_for(
        f"both replicas hold {rows} rows, once each",
        lambda: all(query(replica, summary).split() == expected for replica in REPLICAS),
    )
    wait_for("both have merged parts", lambda: all(query(r, merged) == "1" for r in REPLICAS))


main()
