//! What our commands read from a server.

use zabra::backup::download;
use zabra::status::{probe, roster};
use zabra_wire::{AclList, ConnectResponse, OpCode, Reader, Reply, WatchEvent};

use crate::Target;

pub const REPLY: Target = Target {
    name: "reply",
    run: |input| {
        _ = Reader::new(input).read::<ConnectResponse<'_>>();
        _ = Reader::new(input).read::<WatchEvent<'_>>();
        let replies = OpCode::ALL.iter().filter_map(|&opcode| Reply::decode(opcode, input).ok());
        // Printing walks the lists, which are decoded lazily.
        replies.map(|reply| format!("{reply:?}")).count() > 0
    },
    examples: || vec![[AclList::OPEN.as_bytes(), &[0; 68]].concat()],
};

/// For `zabra status`: the answer to `srvr`, or the text of the membership.
pub const SRVR: Target = Target {
    name: "srvr",
    run: |input| {
        let text = String::from_utf8_lossy(input);
        let members: Vec<_> = roster::server_lines(&text).collect();
        _ = roster::addresses(&members, 1, false);
        assert!(roster::unparsed_server_lines(&text).all(|line| line.starts_with("server.")));
        assert!(!roster::version(&text).contains('\n'));
        probe::parse(&text).is_some() || !members.is_empty()
    },
    examples: || {
        let answer = "Zookeeper version: 3.9.3-zabra-0.1.0, built\nLatency min/avg/max: 0/0.5/2\n\
            Received: 3\nConnections: 1\nOutstanding: 0\nZxid: 0x1f\nMode: leader\nNode count: 5\n";
        vec![answer.into(), "server.1=a:1:2;0.0.0.0:3\nversion=1".into()]
    },
};

/// What comes before the snapshot, for `zabra backup`.
pub const BACKUP_HEAD: Target = Target {
    name: "backup-head",
    run: |mut input| download::read_upgrade(&mut input).and(download::read_consent(input)).is_ok(),
    examples: || vec![b"HTTP/1.1 101 Switching Protocols\r\na: b\r\n\r\n{\"Ok\":null}\n".into()],
};
