//! The task that owns a session: it sends calls, matches replies, pings and reconnects.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, sleep_until, timeout};
use zabra_wire::{
    ErrorCode, EventType, OpCode, Put, Reader, Request, RequestHeader, WatchEvent, frame, xid,
};

use crate::connect_string::Chroot;
use crate::watches::Watches;
use crate::{
    Client, ConnectError, ConnectString, Connection, ConnectionError, Host, Options, Packet,
    Response, Session,
};

/// The pause after every host has been tried in vain.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A watch fired. The event is queued before any reply that shows the change is delivered.
    Watch { kind: EventType, path: String },
    /// The connection broke, and the calls in flight failed. The client is reconnecting.
    Disconnected,
    /// The session has resumed, with its watches, and the credentials that are still accepted.
    Reconnected(Host),
    /// The session is over. No event follows.
    Expired,
}

pub type Events = mpsc::UnboundedReceiver<Event>;

/// A call on its way to the driver.
pub struct Submission {
    pub opcode: OpCode,
    pub body: Vec<u8>,
    pub respond: oneshot::Sender<Result<Response, ErrorCode>>,
}

pub struct Driver {
    hosts: Vec<Host>,
    chroot: Chroot,
    options: Options,
    submissions: mpsc::UnboundedReceiver<Submission>,
    events: mpsc::UnboundedSender<Event>,
    next_host: usize,
    last_xid: i32,
    last_zxid: i64,
    in_flight: VecDeque<(i32, Submission)>,
    watches: Watches,
    /// The bodies of the auth requests that succeeded.
    credentials: Vec<Vec<u8>>,
}

/// A connection on which a server has granted the session.
struct Link {
    connection: Connection,
    host: Host,
    session: Session,
}

impl Driver {
    pub async fn start(
        target: ConnectString,
        options: Options,
    ) -> Result<(Client, Events), ConnectError> {
        let (submit, submissions) = mpsc::unbounded_channel();
        let (events, event_receiver) = mpsc::unbounded_channel();
        let chroot = Chroot::new(&target.chroot);
        let mut driver = Self {
            hosts: target.hosts,
            chroot: chroot.clone(),
            options,
            submissions,
            events,
            next_host: 0,
            last_xid: 0,
            last_zxid: 0,
            in_flight: VecDeque::new(),
            watches: Watches::default(),
            credentials: Vec::new(),
        };
        let link = driver.connect().await?;
        let (publish, status) = watch::channel((link.host.clone(), link.session.clone()));
        tokio::spawn(driver.run(link, publish));
        Ok((Client { submit, chroot, status }, event_receiver))
    }

    async fn run(mut self, mut link: Link, publish: watch::Sender<(Host, Session)>) {
        while self.serve(link).await.is_err() {
            self.notify(Event::Disconnected);
            for (_, call) in self.in_flight.drain(..) {
                call.finish(Err(ErrorCode::ConnectionLoss));
            }
            let Some(resumed) = self.reconnect().await else { return };
            link = resumed;
            publish.send_replace((link.host.clone(), link.session.clone()));
            self.notify(Event::Reconnected(link.host.clone()));
        }
    }

    /// Tries until the session resumes or expires, or nobody wants it any more.
    async fn reconnect(&mut self) -> Option<Link> {
        while !self.submissions.is_closed() {
            match self.connect().await {
                Ok(link) => return Some(link),
                Err(ConnectError::Expired) => {
                    self.notify(Event::Expired);
                    break;
                }
                Err(_) => {
                    while let Ok(call) = self.submissions.try_recv() {
                        call.finish(Err(ErrorCode::ConnectionLoss));
                    }
                }
            }
        }
        None
    }

    /// Goes round the hosts until one answers or patience runs out.
    async fn connect(&mut self) -> Result<Link, ConnectError> {
        let deadline = Instant::now() + self.options.patience;
        // A share each, so that one silent host cannot use up the time that the others need.
        let share = self.options.patience.min(self.options.session.timeout);
        let share = share.div_f64(self.hosts.len() as f64);
        loop {
            let host = self.hosts[self.next_host].clone();
            self.next_host = (self.next_host + 1) % self.hosts.len();
            let attempt = timeout(share, self.link_to(&host)).await;
            match attempt.unwrap_or(Err(ConnectionError::TimedOut)) {
                Ok(link) => return Ok(link),
                Err(ConnectionError::Expired) => return Err(ConnectError::Expired),
                Err(cause) if Instant::now() >= deadline => {
                    return Err(ConnectError::Unreachable { host, cause });
                }
                Err(_) if self.next_host == 0 => sleep(RETRY_PAUSE).await,
                Err(_) => {}
            }
        }
    }

    async fn link_to(&mut self, host: &Host) -> Result<Link, ConnectionError> {
        let mut connection = Connection::open(host, self.options.tls.as_ref()).await?;
        let session = connection.handshake(&self.options.session, self.last_zxid).await?;
        // A read-only server's sessions are its own, and mean nothing to the others.
        if !session.read_only {
            self.options.session.id = session.id;
            self.options.session.password.clone_from(&session.password);
        }
        for body in &self.credentials {
            queue_encoded(&mut connection, xid::AUTH, OpCode::Auth, body);
        }
        self.watches.restore(self.last_zxid, |request| connection.queue(xid::SET_WATCHES, request));
        Ok(Link { connection, host: host.clone(), session })
    }

    /// Uses one connection until it fails, the session is closed, or every client is dropped.
    async fn serve(&mut self, link: Link) -> Result<(), ConnectionError> {
        let Link { mut connection, session, .. } = link;
        let mut restoring = 0..self.credentials.len();
        let mut last_heard = Instant::now();
        let mut pings = interval_at(last_heard + session.timeout / 3, session.timeout / 3);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let give_up_at = last_heard + session.timeout * 2 / 3;
            tokio::select! {
                biased;
                // First, or a flood of events could keep us from renewing the session.
                _ = pings.tick() => connection.queue(xid::PING, &Request::Ping),
                call = self.submissions.recv() => match call {
                    Some(call) => self.send(&mut connection, call),
                    None => return Ok(()),
                },
                received = connection.exchange() => {
                    received?;
                    last_heard = Instant::now();
                }
                () = sleep_until(give_up_at) => return Err(ConnectionError::TimedOut),
            }
            while let Some(packet) = connection.try_receive()? {
                match packet.header.xid {
                    xid::PING if !self.awaits_ping() => {}
                    xid::SET_WATCHES => {}
                    xid::AUTH if let Some(index) = restoring.next() => {
                        self.on_restored(index, packet.header.error)?;
                    }
                    xid::EVENT => self.on_event(&Reader::new(packet.body).read()?),
                    _ if self.on_reply(packet)? == OpCode::CloseSession => return Ok(()),
                    _ => {}
                }
            }
        }
    }

    fn send(&mut self, connection: &mut Connection, call: Submission) {
        self.last_xid = self.last_xid % i32::MAX + 1;
        let xid = match call.opcode {
            OpCode::Auth => xid::AUTH,
            OpCode::Ping => xid::PING,
            _ => self.last_xid,
        };
        queue_encoded(connection, xid, call.opcode, &call.body);
        self.in_flight.push_back((xid, call));
    }

    /// A server closes after refusing a credential, and would each time that we sent it again.
    fn on_restored(
        &mut self,
        index: usize,
        error: Option<ErrorCode>,
    ) -> Result<(), ConnectionError> {
        if error.is_none() {
            return Ok(());
        }
        self.credentials.remove(index);
        Err(ConnectionError::Closed)
    }

    /// Whether the oldest call is a ping that the application sent itself.
    fn awaits_ping(&self) -> bool {
        self.in_flight.front().is_some_and(|(xid, _)| *xid == xid::PING)
    }

    fn on_event(&mut self, event: &WatchEvent<'_>) {
        self.watches.fired(event);
        self.notify(Event::Watch { kind: event.kind, path: self.chroot.to_client(event.path) });
    }

    /// Completes the call that `packet` answers, and returns its opcode.
    fn on_reply(&mut self, Packet { header, body }: Packet<'_>) -> Result<OpCode, ConnectionError> {
        let answered = self.in_flight.iter().enumerate().position(|(place, (xid, call))| {
            let may_overtake = matches!(call.opcode, OpCode::Auth | OpCode::Sasl);
            (place == 0 || may_overtake) && *xid == header.xid
        });
        let (_, call) = answered
            .and_then(|place| self.in_flight.remove(place))
            .ok_or(ConnectionError::OutOfTurn(header.xid))?;
        let opcode = call.opcode;
        self.last_zxid = self.last_zxid.max(header.zxid);
        if let Ok(request) = Request::decode(opcode, &call.body) {
            self.watches.answered(&request, header.error);
        }
        if opcode == OpCode::Auth && header.error.is_none() {
            self.credentials.push(call.body.clone());
        }
        let response = || Response { opcode, zxid: header.zxid, body: body.to_vec() };
        call.finish(header.error.map_or_else(|| Ok(response()), Err));
        Ok(opcode)
    }

    fn notify(&self, event: Event) {
        // The application is free to drop its receiver.
        let _ = self.events.send(event);
    }
}

impl Submission {
    fn finish(self, result: Result<Response, ErrorCode>) {
        // The caller is free to stop waiting.
        let _ = self.respond.send(result);
    }
}

fn queue_encoded(connection: &mut Connection, xid: i32, opcode: OpCode, body: &[u8]) {
    let out = connection.output();
    let frame = frame::begin(out);
    out.put(&RequestHeader { xid, code: opcode.code() });
    out.extend_from_slice(body);
    frame.end(out);
}
