//! What is measured.

use zabra_e2e::loopback::Signal;

use self::Measure::{
    CatchUp, Failover, Growth, Java, Latency, Memory, PacedTail, Rejoin, Restart, Throughput,
};
use crate::rig::Stage;
use crate::table::Unit;

pub struct Row {
    pub name: &'static str,
    pub label: &'static str,
    pub measure: Measure,
}

/// A string holds arguments for `zabra bench`, whose default is 30 connections of 64 in flight.
#[derive(Clone, Copy)]
pub enum Measure {
    Throughput(&'static str),
    /// Throughput of a load that leaves so much behind that the ensemble is replaced.
    Growth(&'static str),
    /// Throughput through Apache's Java client, with the last arguments of `Load.java`.
    Java(&'static str),
    /// The mean.
    Latency(&'static str),
    /// The 99.9th percentile of the mixed load, at a fixed rate.
    PacedTail(Stage),
    Memory,
    Restart,
    /// A restart after missing this many writes.
    CatchUp(u32),
    /// A restart with an empty disk.
    Rejoin,
    Failover(Signal),
}

impl Measure {
    pub fn unit(self) -> Unit {
        match self {
            Throughput(_) | Growth(_) | Java(_) => Unit::PerSecond,
            Latency(_) | PacedTail(_) => Unit::Milliseconds,
            Memory => Unit::Megabytes,
            Restart | CatchUp(_) | Rejoin | Failover(_) => Unit::Seconds,
        }
    }
}

const fn row(name: &'static str, label: &'static str, measure: Measure) -> Row {
    Row { name, label, measure }
}

#[rustfmt::skip]
static CORE: &[Row] = &[
    row("get", "getData, 30 connections x 64 in flight", Throughput("--workload get")),
    row("mixed", "90% getData, 10% setData, 30 x 64", Throughput("--workload mixed")),
    row("set", "setData, 30 x 64", Throughput("--workload set")),
    row("multi", "multi of five setData, 30 x 16", Throughput("--workload multi --in-flight 16")),
    row("children", "getChildren of 1,000, 30 x 4", Throughput("--workload children --in-flight 4")),
    row("get-blocking", "getData, 300 blocking clients", Throughput("--workload get --connections 300 --in-flight 1")),
    row("set-blocking", "setData, 300 blocking clients", Throughput("--workload set --connections 300 --in-flight 1")),
    row("set-latency", "setData, one blocking client", Latency("--workload set --connections 1 --in-flight 1")),
    row("paced", "99.9th percentile of the 90/10 mix, paced", PacedTail(Stage::Warm)),
    row("create", "sequential create, 30 x 64", Growth("--workload create")),
    row("memory", "resident memory of the large tree", Memory),
    row("restart", "restart with the large tree", Restart),
    row("failover-term", "pause in writes, leader gets SIGTERM", Failover(Signal::TERM)),
    row("failover-kill", "pause in writes, leader gets kill -9", Failover(Signal::KILL)),
    row("failover-freeze", "pause in writes, leader freezes", Failover(Signal::STOP)),
];

#[rustfmt::skip]
static WIDE: &[Row] = &[
    row("get-1k", "getData of 1 KB, 30 x 64", Throughput("--workload get --value-size 1000")),
    row("set-1k", "setData of 1 KB, 30 x 64", Throughput("--workload set --value-size 1000")),
    row("get-100k", "getData of 100 KB, 30 x 4", Throughput("--workload get --value-size 100000 --keys 500 --in-flight 4")),
    row("set-100k", "setData of 100 KB, 30 x 4", Throughput("--workload set --value-size 100000 --keys 500 --in-flight 4")),
    row("get-1m", "getData of 1 MB, 30 x 1", Throughput("--workload get --value-size 1000000 --keys 50 --in-flight 1")),
    row("set-1m", "setData of 1 MB, 30 x 1", Throughput("--workload set --value-size 1000000 --keys 50 --in-flight 1")),
    row("get-deep", "getData at depth 20, 30 x 64", Throughput("--workload get --depth 20")),
    row("mixed-acl", "the 90/10 mix under digest ACLs, 30 x 64", Throughput("--workload mixed --auth bench:bench")),
    row("get-crowd", "getData, 10,000 blocking clients", Throughput("--workload get --connections 10000 --in-flight 1")),
    row("sessions", "open and close a session, 30 clients", Throughput("--workload sessions")),
    row("watch", "one change, until 10,000 watchers know", Latency("--workload watch --connections 10000")),
    row("recursive-watch", "one change, until 300 recursive watchers know", Latency("--workload recursive-watch --connections 300")),
    row("lock", "lock hand-offs among 30 clients", Throughput("--workload lock")),
    row("java-mixed", "the 90/10 mix from the Java client, 6 x 320", Java("6 320 10")),
    row("java-set", "setData from the Java client, 6 x 320", Java("6 320 100")),
    row("paced-snapshots", "99.9th percentile, paced, with frequent snapshots", PacedTail(Stage::Snapshotting)),
    row("catch-up", "restart, 20,000 writes behind", CatchUp(20_000)),
    row("rejoin", "a wiped follower copies the large tree", Rejoin),
];

static GROUPS: [(&str, &[Row]); 2] = [("core", CORE), ("wide", WIDE)];

pub fn names() -> impl Iterator<Item = &'static str> {
    GROUPS.iter().flat_map(|(group, rows)| [*group].into_iter().chain(rows.iter().map(|r| r.name)))
}

/// The rows named, or in a group named, in the order of the tables above.
pub fn select(names: &[String]) -> impl Iterator<Item = &'static Row> {
    GROUPS.iter().flat_map(move |(group, rows)| {
        rows.iter().filter(move |row| names.iter().any(|name| name == group || name == row.name))
    })
}
