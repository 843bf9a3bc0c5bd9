//! Clients inside the cluster, which reach an ensemble as an application would.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_json::json;
use zabra_witness::{Command, ephemeral_path};

use super::{Ensemble, Namespace, Report, TAG, Target, eventually};

/// One `zabra-witness` process, in the namespace's pod `witness`.
pub struct Witness {
    exec: RefCell<(Child, BufReader<ChildStdout>)>,
}

impl Witness {
    pub fn new(namespace: &Namespace) -> Self {
        // The first process waits on its input for ever, and so keeps the pod.
        let container = json!({"image": format!("zabra-witness:{TAG}"), "stdin": true});
        namespace.run_client("witness", container, json!([]));
        let mut exec = namespace.kubectl(["exec", "--stdin", "witness", "--", "/zabra-witness"]);
        let mut child = exec.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("it runs");
        let replies = BufReader::new(child.stdout.take().expect("it is piped"));
        Self { exec: RefCell::new((child, replies)) }
    }

    /// Succeeds too if the node holds `data` already, so that it can be repeated.
    pub fn create(&self, target: &Target, path: &str, data: &str) -> Result<()> {
        let created = self.ask(Command::Create(target.clone(), path.into(), data.into()));
        created.or_else(|error| match self.get(target, path) {
            Ok(held) if held == data => Ok(()),
            _ => Err(error),
        })
    }

    pub fn get(&self, target: &Target, path: &str) -> Result<String> {
        self.ask(Command::Get(target.clone(), path.into()))
    }

    pub fn children(&self, target: &Target, path: &str) -> Result<Vec<String>> {
        self.ask(Command::Children(target.clone(), path.into()))
    }

    pub fn word(&self, target: &Target, word: &str) -> Result<String> {
        self.ask(Command::Word(target.clone(), word.into()))
    }

    fn ask<T: DeserializeOwned>(&self, command: Command) -> Result<T> {
        let (child, replies) = &mut *self.exec.borrow_mut();
        let input = child.stdin.as_mut().expect("it is piped");
        input.write_all(format!("{}\n", json!(command)).as_bytes()).expect("the witness listens");
        let line = replies.lines().next().and_then(Result::ok).expect("the witness answers");
        let reply: Result<T, String> = serde_json::from_str(&line).expect("the answer parses");
        reply.map_err(|error| anyhow!(error))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // Waiting closes its input first, which ends it.
        let _ = self.exec.get_mut().0.wait();
    }
}

/// A writer, and a session that holds an ephemeral node, both running in the background.
pub struct Workload {
    pub witness: Witness,
    target: Target,
    parent: String,
}

impl Workload {
    pub fn on(ensemble: &Ensemble<'_>) -> Self {
        Self::start(ensemble.namespace, ensemble.target())
    }

    pub fn start(namespace: &Namespace, target: Target) -> Self {
        static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
        let witness = Witness::new(namespace);
        // A node learns a Service's endpoints a moment after they are ready.
        let parent = eventually("the workload has started", || {
            let parent = format!("/writes-{}", ATTEMPTS.fetch_add(1, Ordering::Relaxed));
            witness.ask::<()>(Command::Start(target.clone(), parent.clone()))?;
            Ok(parent)
        });
        let workload = Self { witness, target, parent };
        workload.wait_for_writes();
        workload
    }

    pub fn report(&self) -> Report {
        self.witness.ask(Command::Report).expect("it is running")
    }

    /// Makes the checks through `target`. The running sessions stay as they are.
    pub fn redirect(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// Waits until writes are being acknowledged.
    #[track_caller]
    pub fn wait_for_writes(&self) {
        let before = self.report().acknowledged.len();
        eventually("writes go on", || {
            // The first may have been under way already.
            ensure!(self.report().acknowledged.len() > before + 1);
            Ok(())
        });
    }

    /// Checks that neither session has expired, and that the ephemeral node is still there.
    #[track_caller]
    pub fn assert_sessions_lasted(&self) {
        self.wait_for_writes();
        eventually("the ephemeral node is there", || {
            let report = self.report();
            assert_eq!(report.expiries, 0, "the writer's session expired");
            assert!(!report.ephemeral_lost, "the ephemeral node was lost");
            self.witness.get(&self.target, &ephemeral_path(&self.parent))
        });
    }

    /// Stops the writer, and checks that every member holds every write that was acknowledged.
    #[track_caller]
    pub fn assert_no_write_lost(self, ensemble: &Ensemble<'_>) -> Report {
        self.wait_for_writes();
        let report: Report = self.witness.ask(Command::Stop).expect("it is running");
        assert!(report.errors.is_empty(), "writes were refused: {:?}", report.errors);
        let chroot =
            self.target.connect_string.find('/').map_or("", |n| &self.target.connect_string[n..]);
        for id in ensemble.wait_for_pods().into_keys() {
            let connect_string = ensemble.member(id).connect_string + chroot;
            let member = Target { connect_string, ..self.target.clone() };
            let names = eventually(&format!("member {id} lists the writes"), || {
                self.witness.children(&member, &self.parent)
            });
            let held: HashSet<u64> = names.iter().map(|n| n.parse().expect("a number")).collect();
            let lost: Vec<_> = report.acknowledged.iter().filter(|n| !held.contains(n)).collect();
            assert!(lost.is_empty(), "member {id} lacks the acknowledged writes {lost:?}");
        }
        report
    }

    /// Makes both checks.
    #[track_caller]
    pub fn assert_undisturbed(self, ensemble: &Ensemble<'_>) -> Report {
        self.assert_sessions_lasted();
        self.assert_no_write_lost(ensemble)
    }
}
