//! The requests of the pipelined workloads, and what their replies must say.

use std::iter::Sum;

use anyhow::{Result, bail, ensure};
use zabra_client::Connection;
use zabra_wire::{ANY_VERSION, Create, CreateMode, Op, OpCode, Ops, Reader, Reply, Request, Stat};

use super::args::Workload;
use super::fixture::{DIRECTORY_SIZE, Fixture, KEY_NAME_LEN};

const MULTI_SIZE: usize = 5;

/// Enough about a request to check its reply.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub opcode: OpCode,
    pub key: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Writes {
    pub sets: u64,
    pub creates: u64,
}

/// One connection's stream of requests.
pub struct Traffic<'a> {
    fixture: &'a Fixture,
    random: fastrand::Rng,
    value: Vec<u8>,
    /// Values for a `multi`, which needs them all at once.
    multi_values: Vec<Vec<u8>>,
    multi_buffer: Vec<u8>,
    queue_prefix: String,
    last_write_zxid: i64,
    pub acknowledged: Writes,
}

impl<'a> Traffic<'a> {
    pub fn new(fixture: &'a Fixture, seed: u64) -> Self {
        let multi_size = if fixture.args.workload == Workload::Multi { MULTI_SIZE } else { 0 };
        Self {
            fixture,
            random: fastrand::Rng::with_seed(seed),
            value: fixture.value(0),
            multi_values: vec![fixture.value(0); multi_size],
            multi_buffer: Vec::new(),
            queue_prefix: fixture.queue_prefix(),
            last_write_zxid: 0,
            acknowledged: Writes::default(),
        }
    }

    #[inline]
    pub fn send(&mut self, connection: &mut Connection, xid: i32) -> Sent {
        let fixture = self.fixture;
        let key = self.random.u32(..fixture.args.keys);
        let request = match fixture.args.workload {
            Workload::Set => set_data(fixture, key, &mut self.value).into(),
            Workload::Mixed if self.random.u8(..10) == 0 => {
                set_data(fixture, key, &mut self.value).into()
            }
            Workload::Multi => {
                let ops = self.multi_values.iter_mut();
                let ops = ops.map(|v| set_data(fixture, self.random.u32(..fixture.args.keys), v));
                Request::Multi(Ops::build(&mut self.multi_buffer, ops))
            }
            Workload::Create => Request::Create(Create {
                opcode: OpCode::Create,
                acl: fixture.acl(),
                ..Create::new(&self.queue_prefix, &self.value, CreateMode::PersistentSequential)
            }),
            Workload::Children => {
                Request::GetChildren { path: fixture.directory_of(key), watch: false }
            }
            _ => Request::GetData { path: fixture.key_path(key), watch: false },
        };
        connection.queue(xid, &request);
        Sent { opcode: request.opcode(), key }
    }

    #[inline]
    pub fn check(&mut self, Sent { opcode, key }: Sent, body: &[u8]) -> Result<()> {
        if opcode == OpCode::GetChildren {
            return self.check_listing(key, body);
        }
        match Reply::decode(opcode, body)? {
            Reply::Data(data, _) => {
                ensure!(self.fixture.is_value(key, data.unwrap_or_default()), "wrong data");
            }
            Reply::Stat(stat) => self.last_write_zxid = self.check_set(&stat)?,
            Reply::Path(path) => {
                ensure!(path.starts_with(&self.queue_prefix), "created {path}");
                self.acknowledged.creates += 1;
            }
            Reply::Multi(results) => {
                let mut zxid = self.last_write_zxid;
                for result in results.iter() {
                    let Ok((_, Reply::Stat(stat))) = result else { bail!("got {results:?}") };
                    zxid = self.check_set(&stat)?;
                }
                self.last_write_zxid = zxid;
            }
            other => bail!("got {other:?}"),
        }
        Ok(())
    }

    /// Returns the write's zxid.
    fn check_set(&mut self, stat: &Stat) -> Result<i64> {
        ensure!(stat.data_length as usize == self.value.len(), "wrong length in {stat:?}");
        ensure!(stat.mzxid > self.last_write_zxid, "took effect before an earlier write");
        self.acknowledged.sets += 1;
        Ok(stat.mzxid)
    }

    /// Checks only the count and the size. Reading every name would cost more than sending it.
    fn check_listing(&self, key: u32, body: &[u8]) -> Result<()> {
        let first = key - key % DIRECTORY_SIZE;
        let expected = DIRECTORY_SIZE.min(self.fixture.args.keys - first) as usize;
        let mut names = Reader::new(body);
        ensure!(names.length()? == Some(expected), "wrong number of children");
        ensure!(names.rest().len() == expected * (size_of::<i32>() + KEY_NAME_LEN), "wrong names");
        Ok(())
    }
}

/// Turns any key's `value` into that of `key`, and writes it.
#[inline]
fn set_data<'a>(fixture: &'a Fixture, key: u32, value: &'a mut [u8]) -> Op<'a> {
    value[..size_of::<u32>()].copy_from_slice(&key.to_be_bytes());
    Op::SetData { path: fixture.key_path(key), data: Some(value), version: ANY_VERSION }
}

impl Sum for Writes {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            sets: sum.sets + part.sets,
            creates: sum.creates + part.creates,
        })
    }
}
