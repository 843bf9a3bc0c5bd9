//! What a member is asked about itself: the four-letter words, and HTTP.

use std::io::Cursor;
use std::net::Ipv4Addr;
use std::sync::{Arc, LazyLock};

use tokio::io::{copy, duplex, join};
use zabra::credentials::Credentials;
use zabra::inspect::{Gauges, Inspector, Report, SessionReport, Source, answer_http, is_word};
use zabra::settings::Settings;
use zabra_replica::{ConnectionView, Counters};
use zabra_zab::Zxid;

use crate::Target;
use crate::clients::{example_requests, session};
use crate::socket::converse;

/// The first byte says how much of the rest had been read when the word was noticed.
pub const WORD: Target = Target {
    name: "word",
    run: |input| {
        let Some((&cut, input)) = input.split_first() else { return false };
        let (received, rest) = input.split_at(input.len().min(cut.into()));
        let (inspector, caller) = (build_inspector(), (Ipv4Addr::LOCALHOST, 1).into());
        let ((), answer) =
            converse(rest, async |socket| inspector.answer(received, socket, caller).await);
        let lacks_mask = input.starts_with(b"stmk") && input.len() < 12;
        assert_eq!(answer.is_empty(), !is_word(received) || lacks_mask);
        !answer.is_empty()
    },
    examples: || ["\x04mntr", "\x05cons\n", "\x06stmk12345678"].map(Vec::from).into(),
};

/// Whatever is answered as JSON must be JSON, although its spaces are put in by hand.
pub const HTTP: Target = Target {
    name: "http",
    run: |input| {
        // A new inspector, so that earlier inputs' failed logins throttle nothing.
        let (routes, caller) = (build_inspector().routes(), Ipv4Addr::new(192, 0, 2, 1).into());
        let (_, answer) = converse(b"", async |socket| {
            // The server must own its socket, so the answer comes back through a pipe.
            let (mut ours, theirs) = duplex(4096);
            let server = answer_http(join(Cursor::new(input.to_vec()), theirs), caller, routes);
            tokio::join!(server, copy(&mut ours, socket))
        });
        let answer = String::from_utf8_lossy(&answer);
        let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
        if head.contains("application/json") && !body.is_empty() {
            serde_json::from_str::<serde_json::Value>(body).expect("the body is JSON");
        }
        head.starts_with("HTTP/1.1 200")
    },
    examples: || {
        let paths = [
            "metrics",
            "commands/mntr",
            "commands/conf",
            "commands/dump",
            "commands/stmk?traceMask=1",
        ];
        let rest = "HTTP/1.1\r\nAuthorization: digest super:secret\r\n\r\n";
        paths.map(|path| format!("GET /{path} {rest}").into()).into()
    },
};

fn build_inspector() -> Arc<Inspector<Recording>> {
    let (recording, settings, credentials) = &*FIXTURE;
    Inspector::new(recording.clone(), settings, credentials.clone())
}

static FIXTURE: LazyLock<(Recording, Settings, Arc<Credentials>)> = LazyLock::new(|| {
    let settings = Settings::parse(
        "dataDir=/nonexistent\nclientPort=1\n4lw.commands.whitelist=*\n\
        DigestAuthenticationProvider.superDigest=super:lK75jTNcA+U9vtVEw5vB51mj/w4=",
    );
    let settings = settings.expect("these settings are valid");
    let (credentials, _) = converse(b"", async |_| Credentials::load(&settings));
    let member = session(&example_requests());
    let (counters, gauges) = (Counters::default(), Gauges::default());
    let recording = Recording {
        report: Report { status: member.status(), read_only: false, counters, gauges },
        connections: member.worker.connections().collect(),
    };
    (recording, settings, credentials.expect("no file is named"))
});

/// A member at one moment.
#[derive(Clone)]
struct Recording {
    report: Report,
    connections: Vec<ConnectionView>,
}

impl Source for Recording {
    async fn report(&self) -> Report {
        self.report.clone()
    }

    fn connections(&self) -> Vec<ConnectionView> {
        self.connections.clone()
    }

    fn watches(&self) -> Vec<(i64, String)> {
        vec![(1, "/a".to_owned())]
    }

    fn sessions(&self) -> Vec<SessionReport> {
        vec![SessionReport { id: 1, timeout_ms: 1, ephemerals: vec!["/a".to_owned()] }]
    }

    async fn digest(&self) -> (Zxid, i64) {
        (self.report.status.applied, 0)
    }

    fn reset_server_traffic(&self) {}

    fn reset_connection_traffic(&self) {}
}
