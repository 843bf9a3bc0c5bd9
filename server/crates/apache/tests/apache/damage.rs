//! Whatever is wrong with the files, the result is the right tree or an error that names one.

use std::assert_matches;
use std::fs;
use std::path::Path;

use zabra_apache::Error;

use crate::model::{Server, contents, load};

/// Returns whether the damage was refused.
fn is_refused_or_harmless(server: &Server, file: &Path, bytes: &[u8]) -> bool {
    fs::write(file, bytes).unwrap();
    match load(server.path()) {
        Ok(loaded) => assert_eq!((loaded.zxid, contents(&loaded.tree)), server.state()),
        Err(error) => {
            assert!(error.to_string().contains(file.to_str().unwrap()), "{error}");
            return true;
        }
    }
    false
}

fn with_flip(bytes: &[u8], at: usize) -> Vec<u8> {
    let mut flipped = bytes.to_vec();
    flipped[at] ^= 1 << (at % 8);
    flipped
}

#[test]
fn a_changed_bit_in_the_last_log_never_loses_a_write_unnoticed() {
    let server = Server::with_history(4);
    let log = server.files("log").pop().unwrap();
    let bytes = fs::read(&log).unwrap();
    let written = bytes.iter().rposition(|byte| *byte != 0).unwrap();
    // The header ends with a database id, which means nothing.
    for at in (0..8).chain(16..=written) {
        assert!(is_refused_or_harmless(&server, &log, &with_flip(&bytes, at)), "at {at}");
    }
}

#[test]
fn an_unfinished_last_write_is_left_out() {
    let server = Server::with_history(5);
    let log = server.files("log").pop().unwrap();
    let bytes = fs::read(&log).unwrap();
    let end = bytes.iter().rposition(|byte| *byte != 0).unwrap();
    for (cut, padding) in (end - 44..=end).flat_map(|cut| [(cut, 0), (cut, 4096)]) {
        fs::write(&log, [&bytes[..cut], &vec![0; padding]].concat()).unwrap();
        assert_eq!(load(server.path()).unwrap().zxid.next(), server.state().0, "cut at {cut}");
    }
}

#[test]
fn an_older_snapshot_stands_in_only_while_the_logs_lead_on_from_it() {
    let server = Server::with_history(6);
    let snapshot = server.files("snapshot").pop().unwrap();
    let bytes = fs::read(&snapshot).unwrap();
    let damages = || {
        let places = (0..bytes.len()).step_by(bytes.len() / 12);
        places.flat_map(|at| [with_flip(&bytes, at), bytes[..at].to_vec()])
    };
    assert!(damages().all(|damaged| !is_refused_or_harmless(&server, &snapshot, &damaged)));
    assert_eq!(load(server.path()).unwrap().passed_over.len(), 1);

    fs::remove_file(server.files("log").iter().nth_back(2).unwrap()).unwrap();
    assert!(damages().all(|damaged| is_refused_or_harmless(&server, &snapshot, &damaged)));
}

#[test]
fn missing_logs_are_noticed() {
    let server = Server::with_history(7);
    let mut logs = server.files("log");
    let last = logs.pop().unwrap();
    fs::remove_file(logs.pop().unwrap()).unwrap();
    assert_matches!(load(server.path()).err(), Some(Error::Gap { path, .. }) if path == last);
    fs::remove_file(last).unwrap();
    assert_matches!(load(server.path()).err(), Some(Error::LogsEndEarly { .. }));
}
