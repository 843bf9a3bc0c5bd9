//! Data files: ours, and Apache's.

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use simd_adler32::adler32;
use zabra_replica::Recovery;
use zabra_store::{Restore, SimulatedDisk, SnapshotReader, recover, write_snapshot};
use zabra_tree::{Frozen, Loader, Tree};
use zabra_wire::{AclList, Put};
use zabra_zab::{Checkpoint, Payload, Proposal, Record, Zxid};

use crate::clients::{example_requests, session};
use crate::{SEPARATOR, Target, records};

/// The seal of Apache's snapshot: a checksum, then the string `/`.
const SEAL_BYTES: usize = 13;

/// Its zxid is past every change in the example tree.
const APACHE_SNAPSHOT_NAME: &str = "snapshot.200000000";

fn example_tree() -> Frozen {
    session(&example_requests()).tree()
}

/// Whatever loads must be a tree that can be saved and loaded again.
pub fn assert_sound(tree: &Frozen) {
    let again = load(tree.chunks()).expect("our own snapshot loads");
    assert_eq!(again.freeze().digest(), tree.digest());
}

fn load(chunks: impl IntoIterator<Item: AsRef<[u8]>>) -> Option<Tree> {
    let mut loader = Loader::new(0);
    chunks.into_iter().try_for_each(|chunk| loader.load(chunk.as_ref())).ok()?;
    loader.finish().ok()
}

fn disk_with(journal: &[Record]) -> Arc<SimulatedDisk> {
    let disk = Arc::new(SimulatedDisk::new(0));
    let (empty, _) = recover(disk.clone(), &mut Recovery::new(0)).expect("an empty disk opens");
    empty.with_segment_bytes(4096).append(journal).expect("the disk has room");
    disk
}

fn with_segment(disk: &SimulatedDisk, visit: impl FnOnce(&mut Vec<u8>)) {
    let largest = disk.files().into_iter().max_by_key(|(.., bytes)| *bytes);
    let (area, name, _) = largest.expect("a segment");
    disk.tamper(area, &name, visit);
}

/// The bytes of a journal's one segment.
pub const JOURNAL: Target = Target {
    name: "journal",
    run: |input| {
        let disk = disk_with(&session(b"").journal);
        with_segment(&disk, |bytes| *bytes = input.to_vec());
        recover(disk, &mut Recovery::new(0)).is_ok()
    },
    examples: || {
        let (disk, mut example) = (disk_with(&session(&example_requests()).journal), Vec::new());
        with_segment(&disk, |bytes| example.extend(bytes.iter().take(4096)));
        vec![example]
    },
};

/// What is inside the journal's checksums: a count, and that many entries.
pub const TRANSACTIONS: Target = Target {
    name: "transactions",
    run: |input| {
        let Some((&count, entries)) = input.split_first() else { return false };
        let payload = Payload::Transactions(entries.to_vec().into());
        let proposal = Proposal { prev: Zxid::ZERO, zxid: Zxid(count.into()), payload };
        let mut recovery = Recovery::new(0);
        let is_accepted = recovery.replay(&proposal).is_ok();
        let tree = recovery.state.tree;
        assert!(!is_accepted || tree.freeze().nodes().count() == tree.node_count());
        is_accepted
    },
    examples: || {
        let mut example = vec![0];
        for record in session(&example_requests()).journal {
            if let Record::Proposal(Proposal {
                zxid,
                payload: Payload::Transactions(entries),
                ..
            }) = record
            {
                example[0] = zxid.counter() as u8;
                example.extend(entries);
            }
        }
        vec![example]
    },
};

/// The framing of a snapshot or a backup.
pub const SNAPSHOT: Target = Target {
    name: "snapshot",
    run: |input| {
        let Ok(mut reader) = SnapshotReader::new(input) else { return false };
        loop {
            match reader.next_chunk() {
                Ok(Some(_)) => {}
                end => return end.is_ok(),
            }
        }
    },
    examples: || {
        let mut bytes = Vec::new();
        write_snapshot(&mut bytes, &Checkpoint::default(), ["one", "two"])
            .expect("a vector has room");
        vec![bytes]
    },
};

/// What is inside that framing.
pub const TREE: Target = Target {
    name: "tree",
    run: |input| load([input]).map(|tree| assert_sound(&tree.freeze())).is_some(),
    examples: || vec![example_tree().chunks().flatten().collect()],
};

/// A name in a data directory.
pub const FILE_NAME: Target = Target {
    name: "file-name",
    run: |input| {
        let name = String::from_utf8_lossy(input);
        zabra_store::snapshot_zxid(&name).is_some() | zabra_apache::is_data_file(Path::new(&*name))
    },
    examples: || ["snapshot-0000000100000002", "snapshot.1a.gz", "log.1"].map(Vec::from).into(),
};

fn import(files: &[(&str, &[u8])]) -> bool {
    let directory = tempfile::tempdir().expect("a temporary directory");
    for (name, contents) in files {
        fs::write(directory.path().join(name), contents).expect("room for a file");
    }
    let opened = zabra_apache::Directory::open(directory.path(), None);
    opened
        .and_then(|data| data.load(0, &|_| ()))
        .map(|loaded| assert_sound(&loaded.tree.freeze()))
        .is_ok()
}

static APACHE_EXAMPLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = Vec::new();
    zabra_apache::write_snapshot(&mut bytes, &example_tree()).expect("a vector has room");
    bytes
});

pub const APACHE_SNAPSHOT: Target = Target {
    name: "apache-snapshot",
    run: |input| {
        import(&[(&format!("{APACHE_SNAPSHOT_NAME}.snappy"), input)]);
        let mut sealed = input.to_vec();
        sealed.put_i64(adler32(&input).into());
        sealed.put_str("/");
        import(&[(APACHE_SNAPSHOT_NAME, &sealed)])
    },
    examples: || vec![APACHE_EXAMPLE[..APACHE_EXAMPLE.len() - SEAL_BYTES].to_vec()],
};

/// Transactions, each from its type onwards, replayed over a snapshot.
pub const APACHE_LOG: Target = Target {
    name: "apache-log",
    run: |input| {
        let header = b"ZKLG\0\0\0\x02\0\0\0\0\0\0\0\0";
        let (snapshot, mut log) = (APACHE_EXAMPLE.as_slice(), header.to_vec());
        for (zxid, body) in (0x2_0000_0001i64..).zip(records(input)) {
            let (session, xid, time) = ([1; 8], [0; 4], [0; 8]);
            let transaction = [&session[..], &xid, &zxid.to_be_bytes(), &time, body].concat();
            log.put_i64(adler32(&transaction.as_slice()).into());
            log.put_buffer(Some(&transaction));
            log.push(b'B');
        }
        import(&[(APACHE_SNAPSHOT_NAME, snapshot), ("log.200000001", &[header, input].concat())]);
        import(&[(APACHE_SNAPSHOT_NAME, snapshot), ("log.200000001", &log)])
    },
    examples: || {
        let open = b"\xff\xff\xff\xf6\0\0\x75\x30".to_vec();
        let create =
            [b"\0\0\0\x01\0\0\0\x02/b\0\0\0\x01x", AclList::OPEN.as_bytes(), b"\x01\0\0\0\x02"];
        let set =
            b"\0\0\0\x0e\0\0\0\x01\0\0\0\x05\0\0\0\x0e\0\0\0\x02/b\0\0\0\0\0\0\0\x01".to_vec();
        let delete = b"\0\0\0\x02\0\0\0\x02/b".to_vec();
        vec![[open, create.concat(), set, delete].join(&SEPARATOR)]
    },
};
