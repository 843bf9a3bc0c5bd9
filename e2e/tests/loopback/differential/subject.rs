//! One server's sessions, driven a step at a time.

use zabra_client::wire::{OpCode, Request, Secret, SetWatches, StrList, xid};
use zabra_client::{Connection, Host};

use super::SESSIONS;
use super::generate::Step;
use super::transcript::Transcript;
use crate::support::*;

pub struct Subject {
    host: Host,
    sessions: Vec<(Connection, Session)>,
    transcript: Transcript,
    last_xid: i32,
}

impl Subject {
    pub async fn open(member: &Member) -> Result<Self> {
        let transcript = Transcript::new();
        let mut subject =
            Self { host: member.host(), sessions: Vec::new(), transcript, last_xid: 0 };
        for _ in 0..SESSIONS {
            let opened = subject.connect(&Options::default().session).await?;
            subject.sessions.push(opened);
        }
        Ok(subject)
    }

    /// Everything that any session hears as a result of `step`, a line each.
    pub async fn run(&mut self, step: &Step) -> Result<String> {
        within("the step to finish", self.perform(step)).await??;
        // Events come before the reply to a later read, so this collects them all.
        let barrier = Request::Exists { path: "/absent", watch: false };
        for session in 0..SESSIONS {
            within("a read", self.exchange(session, &[barrier])).await??;
            self.transcript.forget_last();
        }
        let mut lines = self.transcript.take_lines();
        // Apache deletes a session's ephemerals in the order of a hash set.
        if matches!(step, Step::Close(_)) {
            lines.sort();
        }
        Ok(lines.join("\n"))
    }

    pub fn take_created(&mut self) -> Vec<String> {
        std::mem::take(&mut self.transcript.created)
    }

    async fn perform(&mut self, step: &Step) -> Result<()> {
        match *step {
            Step::Send(session, ref encoded) => {
                let requests: Vec<_> = encoded.iter().map(|encoded| encoded.request()).collect();
                self.exchange(session, &requests).await
            }
            Step::LogIn(session, login) => {
                let credential = Secret(login.as_bytes());
                self.exchange(session, &[Request::Auth { scheme: "digest", credential }]).await
            }
            Step::Close(session) => {
                self.exchange(session, &[Request::CloseSession]).await?;
                self.sessions[session] = self.connect(&Options::default().session).await?;
                Ok(())
            }
            Step::Resume { session, writes_missed, ref watches } => {
                self.sessions[session] = self.connect(&self.sessions[session].1.clone()).await?;
                let mut buffers = [const { Vec::new() }; 5];
                let mut lists = buffers.iter_mut().zip(watches).map(|(buffer, paths)| {
                    StrList::build(buffer, paths.iter().map(String::as_str))
                });
                let [data, exist, child, persistent, recursive] =
                    std::array::from_fn(|_| lists.next().unwrap_or_default());
                let relative_zxid = self.transcript.zxid_before(writes_missed);
                let watches =
                    SetWatches { relative_zxid, data, exist, child, persistent, recursive };
                self.exchange(session, &[Request::SetWatches(watches)]).await
            }
        }
    }

    async fn connect(&mut self, session: &Session) -> Result<(Connection, Session)> {
        let mut connection = Connection::open(&self.host, None).await?;
        let session = connection.handshake(session, 0).await?;
        self.transcript.name_session(session.id);
        Ok((connection, session))
    }

    /// Sends the requests together, and records what arrives until the last is answered.
    async fn exchange(&mut self, session: usize, requests: &[Request<'_>]) -> Result<()> {
        let (connection, _) = &mut self.sessions[session];
        let mut sent = Vec::new();
        for request in requests {
            self.last_xid += 1;
            let xid = match request.opcode() {
                OpCode::Auth => xid::AUTH,
                OpCode::SetWatches | OpCode::SetWatches2 => xid::SET_WATCHES,
                _ => self.last_xid,
            };
            connection.queue(xid, request);
            sent.push((xid, request.opcode()));
        }
        for (xid, opcode) in sent {
            loop {
                let packet = connection.receive().await?;
                if packet.header.xid == xid {
                    break self.transcript.reply(session, opcode, packet)?;
                }
                ensure!(packet.header.xid == xid::EVENT, "{:?} is out of turn", packet.header);
                self.transcript.event(session, packet)?;
            }
        }
        Ok(())
    }
}
