//! What clients ask for, and how it looks on the wire. A few paths make most requests collide.

use fastrand::Rng;
use zabra_wire::{
    ANY_VERSION, AclList, AclRef, AddWatchMode, Create, CreateMode, ErrorCode, Op, OpCode, Ops,
    Reconfig, Reply, Request, Secret, perms,
};
use zabra_zab::{Change, Zxid};

use crate::check::model::{Author, Done, Login, Outcome, Tag, Write};
use crate::check::{tag_text, tagged_data};
use crate::env::Env;
use crate::random::Draw;
use crate::scenario::TTL_MS;

pub const PATHS: [&str; 6] = ["/a", "/b", "/a/x", "/a/y", "/lock", "/queue"];
const QUEUE: &str = "/queue";

#[derive(Debug)]
pub enum Call {
    /// A multi, unless there is just one.
    Write(Tag, Vec<Write>),
    GetData {
        path: &'static str,
        watch: bool,
    },
    Exists {
        path: &'static str,
        watch: bool,
    },
    GetChildren {
        path: &'static str,
        watch: bool,
    },
    Sync,
    LogIn(Login),
    Reconfig(Change),
    /// A check outside a multi, which must never reach the log.
    BareCheck,
    WatchAll,
    SetWatches,
    Ping,
    Close,
}

impl Call {
    pub fn draw(env: &mut Env, author: Author, may_watch: bool, may_write: bool) -> Self {
        let (path, watch) = (env.rng.one_of(&PATHS), may_watch && env.rng.bool());
        match env.rng.u8(..if may_write { 20 } else { 8 }) {
            0..=3 => Self::GetData { path, watch },
            4..=5 => Self::Exists { path, watch },
            6..=7 => Self::GetChildren { path, watch },
            8..=9 => Self::Sync,
            choice => {
                let tag = env.auditor.next_tag();
                let mut writes = vec![draw_write(env, tag)];
                if choice == 19 && env.rng.bool() {
                    writes = vec![draw_set_acl(env, path, tag)];
                } else if choice < 13 || matches!(writes[0], Write::Check { .. }) {
                    writes.push(Write::Set {
                        path: path.to_owned(),
                        data: tag,
                        version: ANY_VERSION,
                    });
                    writes.extend(env.rng.bool().then(|| draw_write(env, tag)));
                }
                env.auditor.requested(author, writes.clone());
                Self::Write(tag, writes)
            }
        }
    }

    /// Passes the request to `send`, and returns its opcode.
    pub fn encode(&self, padding_bytes: usize, send: impl FnOnce(&Request)) -> OpCode {
        let (data, text, joining, leaving);
        let mut buffer = Vec::new();
        let request = match *self {
            Self::Write(tag, ref writes) => {
                data = tagged_data(tag, padding_bytes);
                match &writes[..] {
                    &[Write::SetAcl { ref path, tag, guarded, version }] => {
                        text = tag_text(tag);
                        Request::SetAcl { path, acl: acl(&mut buffer, &text, guarded), version }
                    }
                    [write] => operation(write, &data).into(),
                    _ => Request::Multi(Ops::build(
                        &mut buffer,
                        writes.iter().map(|w| operation(w, &data)),
                    )),
                }
            }
            Self::GetData { path, watch } => Request::GetData { path, watch },
            Self::Exists { path, watch } => Request::Exists { path, watch },
            Self::GetChildren { path, watch } => Request::GetChildren { path, watch },
            Self::Sync => Request::Sync { path: "/" },
            Self::LogIn(login) => {
                let (user, password) = login.credential();
                data = format!("{user}:{password}").into_bytes();
                Request::Auth { scheme: "digest", credential: Secret(&data) }
            }
            Self::Reconfig(ref change) => {
                (joining, leaving) = (with_commas(&change.joining), with_commas(&change.leaving));
                Request::Reconfig(Reconfig {
                    joining: Some(&joining),
                    leaving: Some(&leaving),
                    new_members: None,
                    config_id: change.if_version.map_or(-1, Zxid::to_wire),
                })
            }
            Self::BareCheck => Request::Check { path: "/", version: ANY_VERSION },
            Self::WatchAll => {
                Request::AddWatch { path: "/", mode: AddWatchMode::PersistentRecursive }
            }
            Self::SetWatches => unreachable!("its body comes from the session"),
            Self::Ping => Request::Ping,
            Self::Close => Request::CloseSession,
        };
        send(&request);
        request.opcode()
    }
}

fn draw_write(env: &mut Env, data: Tag) -> Write {
    let (model, now) = (&env.auditor.model, env.auditor.ledger.committed());
    let path = env.rng.one_of(&PATHS).to_owned();
    // The current version succeeds, unless another write gets in first.
    let current = model.node(&path, now).map_or(0, |node| node.mark.version);
    let version = env.rng.one_of(&[ANY_VERSION, ANY_VERSION, current, current.wrapping_add(1)]);
    match env.rng.u8(..12) {
        0..=2 => Write::Create { mode: draw_mode(&mut env.rng, &path), path, data },
        3 => {
            let modes = [
                CreateMode::PersistentSequential,
                CreateMode::EphemeralSequential,
                CreateMode::TtlSequential,
            ];
            Write::Create { path: format!("{QUEUE}/item-"), data, mode: env.rng.one_of(&modes) }
        }
        4 => match model.children(QUEUE, now).next() {
            Some(item) => Write::Delete { path: item.to_owned(), version: ANY_VERSION },
            None => Write::Check { path, version },
        },
        5 => Write::Delete { path, version },
        6 => Write::Check { path, version },
        _ => Write::Set { path, data, version },
    }
}

fn draw_mode(rng: &mut Rng, path: &str) -> CreateMode {
    match (path, rng.u8(..20)) {
        ("/lock", _) | (_, 0..=2) => CreateMode::Ephemeral,
        (_, 3..=7) => CreateMode::Container,
        (_, 8..=9) => CreateMode::Ttl,
        _ => CreateMode::Persistent,
    }
}

fn draw_set_acl(env: &mut Env, path: &str, tag: Tag) -> Write {
    let node = env.auditor.model.node(path, env.auditor.ledger.committed());
    let version = env.rng.one_of(&[ANY_VERSION, node.map_or(0, |node| node.mark.acl_version)]);
    Write::SetAcl { path: path.to_owned(), tag, guarded: env.rng.chance(0.3), version }
}

/// One entry names nobody, and is there to carry the tag.
fn acl<'a>(buffer: &'a mut Vec<u8>, tag: &'a str, guarded: bool) -> AclList<'a> {
    let (scheme, id) = if guarded { ("auth", "") } else { ("world", "anyone") };
    let entries = [
        AclRef { perms: perms::ALL, scheme, id },
        AclRef { perms: perms::READ, scheme: "world", id: "anyone" },
        AclRef { perms: perms::READ, scheme: "sasl", id: tag },
    ];
    AclList::build(buffer, entries)
}

fn with_commas(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

fn operation<'a>(write: &'a Write, data: &'a [u8]) -> Op<'a> {
    match *write {
        Write::Create { ref path, mode, .. } => {
            let ttl_ms = if mode.is_ttl() { TTL_MS } else { Create::NO_TTL };
            Op::Create(Create { ttl_ms, ..Create::new(path, data, mode) })
        }
        Write::SetAcl { .. } => unreachable!("a multi cannot set an ACL"),
        Write::Set { ref path, version, .. } => Op::SetData { path, data: Some(data), version },
        Write::Delete { ref path, version } => Op::Delete { path, version },
        Write::Check { ref path, version } => Op::Check { path, version },
    }
}

/// A write's reply, in the model's terms.
pub fn outcome(reply: Result<Reply, ErrorCode>) -> Outcome {
    let done = |reply| match reply {
        Reply::Created(path, stat) => Done::Created(path.to_owned(), stat.into()),
        Reply::Stat(stat) => Done::Set(stat.into()),
        _ => Done::Nothing,
    };
    match reply? {
        // The first error is the cause: those before it are rollbacks, and have none.
        Reply::Multi(results) => {
            let results = results.iter().filter_map(|result| match result {
                Ok((_, reply)) => Some(Ok(done(reply))),
                Err(error) => error.map(Err),
            });
            results.collect()
        }
        reply => Ok(vec![done(reply)]),
    }
}
