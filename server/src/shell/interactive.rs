//! `zabra shell`: many verbs in one session, typed or piped in.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::builder::BoolishValueParser;
use clap::{ArgAction, CommandFactory, Parser};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor, ExternalPrinter};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use zabra_client::{Client, ConnectString, Event};

use super::complete::Completion;
use super::verbs::{Scope, SessionVerb, Verb};
use super::{Output, text, words};
use crate::target::{Endpoint, Target};

const HISTORY_FILE: &str = ".zabra_history";
const HISTORY_LINES: usize = 1000;

#[derive(clap::Args)]
pub struct Shell {
    /// Print one line of JSON for each result
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Parser)]
#[command(multicall = true, help_template = "{subcommands}")]
enum Line {
    #[command(flatten)]
    Verb(Verb),
    #[command(flatten)]
    SessionVerb(SessionVerb),
    /// Show or hide the events of watches
    Printwatches {
        #[arg(value_name = "on|off", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
        on: bool,
    },
    /// End this session, and open one on other servers
    Connect { servers: ConnectString },
    /// List earlier commands
    History,
    /// Print this program's release
    Version,
    /// End the session
    Close,
    /// End the session and leave
    #[command(visible_alias = "exit")]
    Quit,
}

/// Where events go, whenever they arrive.
type Announce = Arc<dyn Fn(String) + Send + Sync>;

struct Session {
    client: Client,
    /// Ends with the session.
    announcer: JoinHandle<()>,
}

struct Interpreter {
    endpoint: Endpoint,
    output: Output,
    announce: Announce,
    prints_watches: Arc<AtomicBool>,
    history: Vec<String>,
}

impl Shell {
    pub fn run(self) -> Result<()> {
        let mut interpreter = Interpreter {
            endpoint: self.target.load()?,
            output: Output { json: self.json, text: true },
            announce: Arc::new(|line| println!("{line}")),
            prints_watches: Arc::new(true.into()),
            history: Vec::new(),
        };
        let runtime = super::runtime()?;
        if io::stdin().is_terminal() {
            interpreter.converse(&runtime)
        } else {
            runtime.block_on(interpreter.follow_script())
        }
    }
}

impl Interpreter {
    /// Stops at the first line that fails, since later ones may depend on it.
    async fn follow_script(&mut self) -> Result<()> {
        let mut session = self.open(&self.endpoint).await?;
        let mut outcome = Ok(ControlFlow::Continue(()));
        for (line, number) in io::stdin().lines().zip(1..) {
            let step =
                async { self.execute(&mut session, line?.trim_start_matches('\u{feff}')).await };
            outcome = step.await.with_context(|| format!("line {number}"));
            if !matches!(outcome, Ok(ControlFlow::Continue(()))) {
                break;
            }
        }
        self.close(&mut session).await;
        outcome.map(drop)
    }

    fn converse(&mut self, runtime: &Runtime) -> Result<()> {
        let config = Config::builder().completion_type(CompletionType::List);
        let config = config.max_history_size(HISTORY_LINES)?.build();
        let mut editor = Editor::<Completion, FileHistory>::with_config(config)?;
        // A terminal that cannot edit lines has no prompt to redraw.
        if let Ok(printer) = editor.create_external_printer() {
            let printer = Mutex::new(printer);
            self.announce = Arc::new(move |line| {
                let _ = printer.lock().expect("printing does not panic").print(line + "\n");
            });
        }
        // There is no file at first, and in a pod there is nowhere to write one.
        let history_file = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
        let _ = history_file.as_ref().map(|file| editor.load_history(file));
        self.history = editor.history().iter().cloned().collect();

        let mut session = runtime.block_on(self.open(&self.endpoint))?;
        eprintln!("Type help for the commands. Tab completes them, and paths.");
        loop {
            let (client, handle) = (session.client.clone(), runtime.handle().clone());
            editor.set_helper(Some(Completion::new(Line::command(), client, handle)));
            let line = match editor.readline(&self.prompt(&session)) {
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => "quit".to_owned(),
                Err(error) => return Err(error.into()),
            };
            if is_worth_recalling(&line) && editor.add_history_entry(&line)? {
                self.history.push(line.clone());
                let _ = history_file.as_ref().map(|file| editor.append_history(file));
            }
            match runtime.block_on(self.execute_typed(&mut session, &line)) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => break,
                Err(error) => eprintln!("{}", text::block(format!("{error:#}").as_bytes())),
            }
        }
        runtime.block_on(self.close(&mut session));
        Ok(())
    }

    fn prompt(&self, session: &Session) -> String {
        format!("{}{}> ", session.client.host(), self.endpoint.servers.chroot.trim_end_matches('/'))
    }

    async fn execute_typed(
        &mut self,
        session: &mut Session,
        line: &str,
    ) -> Result<ControlFlow<()>> {
        tokio::select! {
            outcome = self.execute(session, line) => outcome,
            _ = tokio::signal::ctrl_c() => bail!("interrupted; what was sent may yet take effect"),
        }
    }

    async fn execute(&mut self, session: &mut Session, line: &str) -> Result<ControlFlow<()>> {
        match parse(line)? {
            None => {}
            Some(Line::Verb(verb)) => verb.run(self.scope(session).await?).await?,
            Some(Line::SessionVerb(verb)) => verb.run(self.scope(session).await?).await?,
            Some(Line::Printwatches { on }) => self.prints_watches.store(on, Ordering::Relaxed),
            Some(Line::Connect { servers }) => {
                let mut endpoint = self.endpoint.clone();
                endpoint.servers = servers;
                let mut old = std::mem::replace(session, self.open(&endpoint).await?);
                self.close(&mut old).await;
                self.endpoint = endpoint;
            }
            Some(Line::History) => {
                let lines = self.history.iter().zip(1..).map(|(line, n)| format!("{n:4}  {line}"));
                self.output.print(|| self.history.clone().into(), lines)?;
            }
            Some(Line::Version) => {
                let release = env!("CARGO_PKG_VERSION");
                self.output
                    .print(|| json!({ "version": release }), [format!("zabra {release}")])?;
            }
            Some(Line::Close) => self.close(session).await,
            Some(Line::Quit) => return Ok(ControlFlow::Break(())),
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn scope<'a>(&'a self, session: &'a mut Session) -> Result<Scope<'a>> {
        // The command may count on the old session's logins and nodes, so it is not carried out.
        if session.announcer.is_finished() {
            *session = self.open(&self.endpoint).await?;
            return Err(anyhow!(zabra_wire::ErrorCode::SessionExpired)
                .context("not run; a new session is open, with no addauth, watch or ephemeral"));
        }
        let (client, chroot) = (&session.client, &self.endpoint.servers.chroot);
        Ok(Scope { client, chroot, output: self.output, is_one_shot: false })
    }

    async fn open(&self, endpoint: &Endpoint) -> Result<Session> {
        let (client, mut events) = endpoint.connect().await?;
        let (output, announce) = (self.output, self.announce.clone());
        let prints_watches = self.prints_watches.clone();
        let announcer = tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                if prints_watches.load(Ordering::Relaxed) || !matches!(event, Event::Watch { .. }) {
                    announce(output.describe(&event));
                }
            }
        });
        Ok(Session { client, announcer })
    }

    /// Events that came before the end are still printed.
    async fn close(&self, session: &mut Session) {
        if self.endpoint.close(&session.client).await {
            let _ = (&mut session.announcer).await;
        }
        session.announcer.abort();
    }
}

/// `None` if there is nothing more to do, as after a comment or a request for help.
fn parse(line: &str) -> Result<Option<Line>> {
    if line.trim().is_empty() || line.trim_start().starts_with('#') {
        return Ok(None);
    }
    ensure!(!words::split(line).any(|word| word.is_open), "a quote is not closed");
    match Line::try_parse_from(words::with_long_flags(words::split(line).map(|word| word.text))) {
        Ok(line) => Ok(Some(line)),
        Err(help) if !help.use_stderr() => Ok(help.print().map(|()| None)?),
        Err(mistake) => bail!("{}", mistake.to_string().trim_start_matches("error: ").trim_end()),
    }
}

/// Passwords stay out of the history, even after a slip in the verb's case.
fn is_worth_recalling(line: &str) -> bool {
    !line.to_lowercase().contains("addauth") && !matches!(line.trim(), "" | "quit" | "exit")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        Line::command().debug_assert();
    }

    #[test]
    fn the_forms_in_zkclis_help_are_understood() {
        for line in [
            "addWatch -m PERSISTENT /a",
            "config -c -w -s",
            "create -s -e /a data world:anyone:r",
            "create -t 5000 /a",
            "delete -v -1 /a",
            "deleteall /a -b 10",
            "delquota -N /a",
            "getEphemerals",
            "ls -s -R /a",
            "printwatches off",
            "reconfig -s -v 100000000 -add server.4=h:1:2;3 -remove 1,2",
            "removewatches /a -d -l",
            "rmr /a",
            "set -s -v 3 /a -5",
            "setAcl -R /a auth::cdrwa",
            "setquota -B 100 /a",
        ] {
            assert!(parse(line).unwrap().is_some(), "{line}");
        }
    }
}
