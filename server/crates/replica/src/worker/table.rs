//! A worker's connections, by id.

use slab::Slab;

use super::connection::Connection;
use crate::ConnectionId;

pub(super) struct Table {
    worker: u16,
    slots: Slab<Connection>,
    next_serial: u32,
}

impl Table {
    pub fn new(worker: u16) -> Self {
        Self { worker, slots: Slab::new(), next_serial: 0 }
    }

    pub fn insert(&mut self, connection: impl FnOnce(ConnectionId) -> Connection) -> ConnectionId {
        let entry = self.slots.vacant_entry();
        let id = ConnectionId {
            worker: self.worker,
            slot: entry.key() as u32,
            serial: self.next_serial,
        };
        self.next_serial = self.next_serial.wrapping_add(1);
        entry.insert(connection(id));
        id
    }

    pub fn remove(&mut self, id: ConnectionId) -> Option<Connection> {
        self.get(id)?;
        self.slots.try_remove(id.slot())
    }

    #[inline]
    pub fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.slots.get(id.slot()).filter(|connection| connection.id == id)
    }

    #[inline]
    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.slots.get_mut(id.slot()).filter(|connection| connection.id == id)
    }

    /// For a slot that the watches name, which is never that of a connection that has gone.
    pub fn at(&mut self, slot: u32) -> &mut Connection {
        &mut self.slots[slot as usize]
    }

    pub fn session_at(&self, slot: u32) -> i64 {
        self.slots[slot as usize].tenure.session
    }

    pub fn iter(&self) -> impl Iterator<Item = &Connection> {
        self.slots.iter().map(|(_, connection)| connection)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.slots.iter_mut().map(|(_, connection)| connection)
    }
}
