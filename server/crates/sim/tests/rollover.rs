//! The end of an epoch at the real limit of its counter, which the seeds lower.

use std::time::Duration;

use zabra_zab::{Config, Limits, Node, Output, Recovered, Zxid};

/// Runs a sole voter for a simulated second. Returns the zxids of the proposals that commit.
fn settle(node: &mut Node, now: &mut Duration) -> Vec<Zxid> {
    let mut committed = Vec::new();
    for _ in 0..100 {
        *now += Duration::from_millis(10);
        node.handle_time(*now);
        committed.extend(std::iter::from_fn(|| node.poll_committed()).map(|p| p.zxid));
        node.flush();
        let outputs = std::iter::from_fn(|| node.poll_output());
        let records = outputs.filter(|output| matches!(output, Output::Store(_))).count();
        node.handle_stored(records as u64);
    }
    committed
}

/// An epoch always opens at counter zero, so only four billion empty transactions lead to its end.
#[test]
fn an_epoch_ends_before_its_counter_wraps_and_the_next_takes_writes() {
    let (mut node, mut now) =
        (Node::new(Config::standalone(1), Recovered::default(), 1), Duration::ZERO);
    assert_eq!(settle(&mut node, &mut now), [Zxid::new(1, 0)]);
    let accepted = (0..1u64 << 32).take_while(|_| node.append(|_, _| {})).count();
    let limit = Limits::default().counter;
    assert_eq!(accepted, limit as usize);
    assert_eq!(settle(&mut node, &mut now), [Zxid::new(1, limit), Zxid::new(2, 0)]);
    assert!(node.append(|_, _| {}));
    assert_eq!(settle(&mut node, &mut now), [Zxid::new(2, 1)]);
}
