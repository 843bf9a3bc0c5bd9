//! Files from a model of Apache's server, which can be made fuzzy and damaged at will. The loopback
//! tests read those of the real one.

mod damage;
mod model;

use std::assert_matches;
use std::fs;

use model::{Server, contents, load};
use zabra_apache::{Directory, snapshot_name, write_snapshot};
use zabra_zab::Zxid;

#[test]
fn a_fuzzy_snapshot_and_the_logs_give_the_exact_tree() {
    for seed in 0..150 {
        let server = Server::with_history(seed);
        let loaded = load(server.path()).unwrap();
        assert_eq!((loaded.zxid, contents(&loaded.tree)), server.state(), "seed {seed}");
    }
}

#[test]
fn a_written_snapshot_reads_back_plain_or_compressed() {
    let original = load(Server::with_history(1).path()).unwrap();
    let mut plain = Vec::new();
    write_snapshot(&mut plain, &original.tree.freeze()).unwrap();

    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::copy(&mut &plain[..], &mut gzip).unwrap();
    let mut snappy = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
    for block in plain.chunks(100) {
        let block = snap::raw::Encoder::new().compress_vec(block).unwrap();
        snappy.extend([&(block.len() as u32).to_be_bytes()[..], &block].concat());
    }
    for (suffix, bytes) in [("", plain), (".gz", gzip.finish().unwrap()), (".snappy", snappy)] {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join(snapshot_name(original.zxid) + suffix), bytes).unwrap();
        let copy = load(directory.path()).unwrap();
        assert_eq!((copy.zxid, contents(&copy.tree)), (original.zxid, contents(&original.tree)));
        assert!(copy.tree.sessions().eq(original.tree.sessions()));
    }
}

#[test]
fn an_election_advances_a_member_that_has_logged_nothing_since() {
    let server = Server::with_history(2);
    let position = || Directory::open(server.path(), None).unwrap().position(&|_| {}).unwrap();
    assert_eq!(position(), server.state().0);
    fs::write(server.path().join("currentEpoch"), "9\r\n").unwrap();
    assert_eq!([position(), load(server.path()).unwrap().zxid], [Zxid::new(9, 0); 2]);
}

#[test]
fn logs_alone_do_in_a_data_dir_if_they_start_with_the_first_write() {
    let server = Server::with_history(3);
    server.files("snapshot").iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_matches!(load(server.path()).err(), Some(zabra_apache::Error::NoSnapshot(_)));
    fs::write(server.path().join("currentEpoch"), "3").unwrap();
    assert_eq!(contents(&load(server.path()).unwrap().tree), server.state().1);
    fs::remove_file(&server.files("log")[0]).unwrap();
    assert_matches!(load(server.path()).err(), Some(zabra_apache::Error::NoSnapshot(_)));
}
