//! Replies and events as text that two correct servers agree on.
//!
//! Zxids, session ids and times differ between servers. A zxid is written as the number of the
//! write that was answered with it, and a session id as the number of the session. A time is
//! checked to be recent, and the same wherever its zxid appears.

use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

use zabra_client::Packet;
use zabra_client::wire::{OpCode, Put, Reader, Reply, Stat, WatchEvent};

use crate::support::*;

const NO_ZXID: i64 = -1;

pub struct Transcript {
    started_ms: i64,
    /// In ascending order.
    write_zxids: Vec<i64>,
    times: HashMap<i64, i64>,
    session_ids: Vec<i64>,
    /// With an event's zxid, which can be numbered only once the write's reply has followed it.
    lines: Vec<(String, i64)>,
    pub created: Vec<String>,
}

impl Transcript {
    pub fn new() -> Self {
        Self {
            started_ms: now_ms(),
            write_zxids: vec![0],
            times: HashMap::from([(0, 0)]),
            session_ids: vec![0],
            lines: Vec::new(),
            created: Vec::new(),
        }
    }

    pub fn name_session(&mut self, id: i64) {
        self.session_ids.push(id);
    }

    /// The zxid that was the latest before the last `writes` writes.
    pub fn zxid_before(&self, writes: usize) -> i64 {
        self.write_zxids[self.write_zxids.len().saturating_sub(writes + 1)]
    }

    pub fn reply(&mut self, session: usize, opcode: OpCode, packet: Packet<'_>) -> Result<()> {
        let Packet { header, body } = packet;
        if opcode.is_write() {
            ensure!(header.zxid > self.zxid_before(0), "{opcode:?} took no zxid: {header:?}");
            self.write_zxids.push(header.zxid);
        } else if opcode != OpCode::Auth {
            ensure!(header.zxid >= self.zxid_before(0), "{opcode:?} went back: {header:?}");
        }
        let text = match header.error {
            Some(error) => format!("{error:?} with {} bytes", body.len()),
            None => {
                let reply = Reply::decode(opcode, body)?;
                let mut encoded = Vec::new();
                encoded.put(&reply);
                format!("{} with {} spare bytes", self.render(reply)?, body.len() - encoded.len())
            }
        };
        self.lines.push((format!("  {session}: {opcode:?} gives {text}"), NO_ZXID));
        Ok(())
    }

    pub fn event(&mut self, session: usize, packet: Packet<'_>) -> Result<()> {
        let WatchEvent { kind, path } = Reader::new(packet.body).read()?;
        self.lines.push((format!("  {session}: event {kind:?} {path}"), packet.header.zxid));
        Ok(())
    }

    pub fn forget_last(&mut self) {
        self.lines.pop();
    }

    pub fn take_lines(&mut self) -> Vec<String> {
        let lines = std::mem::take(&mut self.lines).into_iter();
        lines
            .map(|(text, zxid)| match zxid {
                NO_ZXID => text,
                _ => format!("{text} at write {}", self.write_number(zxid)),
            })
            .collect()
    }

    fn render(&mut self, reply: Reply<'_>) -> Result<String> {
        Ok(match reply {
            Reply::Stat(stat) => self.stat(stat)?,
            Reply::Created(path, stat) => {
                self.created.push(path.to_owned());
                format!("{path:?} {}", self.stat(stat)?)
            }
            Reply::Data(data, stat) => format!("{data:?} {}", self.stat(stat)?),
            // An `auth` entry expands in the order of a hash set.
            Reply::Acl(acl, stat) => format!("{:?} {}", sorted(acl.to_vec()), self.stat(stat)?),
            Reply::Names(names) => format!("{:?}", sorted(names)),
            Reply::Children(names, stat) => format!("{:?} {}", sorted(names), self.stat(stat)?),
            Reply::Identities(ids) => {
                format!("{:?}", sorted(ids.iter().map(|i| (i.scheme, i.user))))
            }
            Reply::Multi(results) => {
                let items = results.iter().map(|result| match result {
                    Ok((opcode, reply)) => Ok(format!("{opcode:?} {}", self.render(reply)?)),
                    Err(error) => Ok(format!("{error:?}")),
                });
                format!("[{}]", items.collect::<Result<Vec<_>>>()?.join(", "))
            }
            Reply::Empty | Reply::Path(_) | Reply::Number(_) | Reply::Token(_) => {
                format!("{reply:?}")
            }
        })
    }

    fn stat(&mut self, stat: Stat) -> Result<String> {
        for (zxid, time) in [(stat.czxid, stat.ctime), (stat.mzxid, stat.mtime)] {
            ensure!(*self.times.entry(zxid).or_insert(time) == time, "wrong time in {stat:?}");
            let recent = self.started_ms - 1000..=now_ms() + 1000;
            ensure!(zxid == 0 || recent.contains(&time), "implausible time in {stat:?}");
        }
        let owner = self.session_ids.iter().position(|&id| id == stat.ephemeral_owner);
        let portable = Stat {
            czxid: self.write_number(stat.czxid),
            mzxid: self.write_number(stat.mzxid),
            pzxid: self.write_number(stat.pzxid),
            ctime: 0,
            mtime: 0,
            ephemeral_owner: owner.map_or(-1, |number| number as i64),
            ..stat
        };
        Ok(format!("{portable:?}"))
    }

    fn write_number(&self, zxid: i64) -> i64 {
        self.write_zxids.binary_search(&zxid).map_or(-1, |number| number as i64)
    }
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}
