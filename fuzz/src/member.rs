//! An ensemble of one member, with one client and no I/O.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use zabra_admin::{Credential, Refusal, Reply, Request, Status, TlsStatus};
use zabra_auth::{Authenticator, Policy};
use zabra_replica::{
    Boot, ConnectionId, Core, Now, Output, Recovery, Settings, Task, TaskOutcome, Worker,
};
use zabra_tree::{Frozen, Rules};
use zabra_wire::{ConnectRequest, PASSWORD_LEN, frame};
use zabra_zab::{Config, Founding, Record, Recovered};

pub const SUPER_LOGIN: &[u8] = b"super:test";

const TURN: Duration = Duration::from_millis(1);

pub struct Member {
    core: Core,
    pub worker: Worker,
    connection: ConnectionId,
    now: Now,
    pub journal: Vec<Record>,
    admin_outcome: Option<Result<(), Refusal>>,
}

pub fn connect_request() -> Vec<u8> {
    let request = ConnectRequest {
        last_zxid_seen: 0,
        timeout_ms: 30_000,
        session_id: 0,
        password: &[0; PASSWORD_LEN],
        read_only: Some(false),
    };
    let mut bytes = Vec::new();
    frame::put(&mut bytes, &request);
    bytes
}

impl Member {
    pub fn start() -> Self {
        let rules = Rules { enforce_quota: true, extended_types: true, ..Rules::default() };
        let super_digest = Some(Credential::new("super", "test").digest_id);
        let line = "server.1=localhost:1:2".parse().expect("a server line");
        let core = Core::new(Boot {
            config: Config { founding: Founding::Initialize, ..Config::new(1, vec![line]) },
            settings: Settings {
                rules,
                reconfig_enabled: true,
                voters_min: 1,
                ..Settings::default()
            },
            authenticator: Arc::new(Authenticator::new(Policy {
                super_digest,
                ..Policy::default()
            })),
            recovery: Recovery::new(0),
            recovered: Recovered::default(),
            workers: 1,
            seed: 0,
        });
        let mut worker = Worker::new(0, core.shared().clone(), Box::new(|| [1; 16]));
        let connection = worker.connect(Duration::ZERO, (Ipv4Addr::LOCALHOST, 1).into(), None);
        let connection = connection.expect("an anonymous client may connect");
        let mut member = Self {
            core,
            worker,
            connection,
            now: Now::default(),
            journal: Vec::new(),
            admin_outcome: None,
        };
        member.settle();
        member
    }

    /// Returns what the member answers.
    pub fn receive(&mut self, bytes: &[u8]) -> Vec<u8> {
        if self.worker.wants_input(self.connection) {
            self.worker.handle_input(self.now.monotonic, self.connection, bytes);
        }
        self.settle();
        let answer = self.worker.output(self.now.monotonic, self.connection).to_vec();
        self.worker.handle_written(self.now.monotonic, self.connection, answer.len());
        answer
    }

    /// `None` if the request waits for other members.
    pub fn administer(&mut self, request: Request) -> Option<Reply> {
        self.core.handle_admin(0, request);
        self.settle();
        self.admin_outcome.take().map(|outcome| outcome.map(|()| self.status()))
    }

    pub fn status(&self) -> Status {
        self.core.status(TlsStatus::default())
    }

    pub fn tree(&self) -> Frozen {
        self.core.snapshot().tree
    }

    /// Takes turns until one has no output.
    fn settle(&mut self) {
        loop {
            self.now.monotonic += TURN;
            self.core.handle_time(self.now);
            while let Some(submission) = self.worker.poll_submission() {
                self.core.handle_submission(submission);
            }
            self.core.flush();
            let outputs: Vec<_> = std::iter::from_fn(|| self.core.poll_output()).collect();
            if outputs.is_empty() {
                return;
            }
            for output in outputs {
                match output {
                    Output::Store(record) => {
                        self.journal.push(record);
                        self.core.handle_stored(1);
                    }
                    Output::Maintain(Task::Save(_)) => {
                        self.core.handle_task_done(TaskOutcome::Saved)
                    }
                    Output::Wake(_) => self.worker.handle_mail(self.now.monotonic),
                    Output::AdminDone(_, outcome) => self.admin_outcome = Some(outcome),
                    _ => {}
                }
            }
        }
    }
}
