//! Choosing and causing the faults.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::Signal;
use tokio::time::sleep;

use crate::hosts::{CLIENTS, Hosts, IDS, finds_disk_full};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Kill,
    KillAll,
    Terminate,
    Freeze,
    /// Two members against three. Clients reach both sides.
    Split,
    /// The victim hears no peer, though they hear it.
    Deafen,
    /// The victim hears nothing, not even clients.
    Unplug,
    /// Each direction between two members fails or not, by chance.
    Scramble,
    Wipe,
    FillDisk,
}

const FAULTS: [Fault; 10] = {
    use Fault::*;
    [Kill, KillAll, Terminate, Freeze, Split, Deafen, Unplug, Scramble, Wipe, FillDisk]
};

/// Causes every kind of fault, in rounds until `duration` has passed. Returns how many.
pub async fn torment(
    hosts: &mut Hosts,
    rng: &mut fastrand::Rng,
    duration: Duration,
) -> Result<usize> {
    let (started, mut count) = (Instant::now(), 0);
    loop {
        let mut round = FAULTS;
        rng.shuffle(&mut round);
        for first in round {
            // The first fault is aimed at the leader. Another lands on a second member while the
            // ensemble reacts, which stays within the two disks that five members can lose.
            let leader = hosts.leader().await?;
            let second =
                (FAULTS[rng.usize(..FAULTS.len())], (leader + rng.usize(..4)) % IDS.len() + 1);
            let plan = [(first, leader), second];
            for (fault, victim) in plan.into_iter().take(rng.usize(1..=2)) {
                sleep(Duration::from_millis(rng.u64(..1_200))).await;
                eprintln!("{:>9.3?} {fault:?} {victim}", started.elapsed());
                cause(hosts, rng, fault, victim).await?;
                // After another fault, there may be no quorum to write anything.
                if (fault, victim) == (Fault::FillDisk, leader) {
                    finds_disk_full(victim).await?;
                }
                count += 1;
            }
            // Sometimes long enough for sessions to expire, or for a full disk to be given up.
            let longest_ms = if first == Fault::FillDisk { 8_000 } else { 4_000 };
            sleep(Duration::from_millis(rng.u64(200..longest_ms))).await;
            hosts.heal().await?;
        }
        if started.elapsed() >= duration {
            return Ok(count);
        }
    }
}

async fn cause(
    hosts: &mut Hosts,
    rng: &mut fastrand::Rng,
    fault: Fault,
    victim: usize,
) -> Result<()> {
    let mut pairs = IDS.into_iter().flat_map(|from| IDS.map(|to| (from, to)));
    let mut cut_where = |condition: &mut dyn FnMut(usize, usize) -> bool| {
        let mut cuts = pairs.by_ref().filter(|(from, to)| from != to && condition(*from, *to));
        cuts.try_for_each(|(from, to)| hosts.cut(from, to))
    };
    match fault {
        Fault::Split => {
            let minority = [victim, victim % IDS.len() + 1];
            cut_where(&mut |from, to| minority.contains(&from) != minority.contains(&to))
        }
        Fault::Deafen => cut_where(&mut |_, to| to == victim),
        Fault::Unplug => {
            cut_where(&mut |from, to| from == victim || to == victim)?;
            hosts.cut(CLIENTS, victim)
        }
        Fault::Scramble => cut_where(&mut |_, _| rng.u8(..4) == 0),
        Fault::Kill => hosts.end(victim, Signal::KILL).await,
        Fault::Terminate => hosts.end(victim, Signal::TERM).await,
        Fault::Freeze => hosts.signal(victim, Signal::STOP),
        Fault::Wipe => hosts.wipe(victim).await,
        Fault::FillDisk => hosts.fill_disk(victim),
        Fault::KillAll => {
            IDS.into_iter().try_for_each(|id| hosts.signal(id, Signal::KILL))?;
            for id in IDS {
                hosts.end(id, Signal::KILL).await?;
            }
            Ok(())
        }
    }
}
