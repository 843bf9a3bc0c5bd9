//! Ports that no other test will take, even while their owner is stopped.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// Blocks lie below the range from which the kernel gives ports to outgoing connections.
const FIRST_PORT: u16 = 12_000;
const BLOCK_COUNT: u32 = 300;
const BLOCK_SIZE: u16 = 64;

/// Listening on a block's first port claims the whole block, against other processes too.
pub struct PortBlock {
    _claim: TcpListener,
    unused: std::ops::Range<u16>,
}

impl PortBlock {
    pub fn claim() -> Result<Self> {
        // Moving on each time keeps the clients of a finished test away from the next one.
        static CLAIMS: AtomicU32 = AtomicU32::new(0);
        let try_next = |_| {
            let block = (std::process::id() + CLAIMS.fetch_add(1, Ordering::Relaxed)) % BLOCK_COUNT;
            let first = FIRST_PORT + block as u16 * BLOCK_SIZE;
            let claim = TcpListener::bind((Ipv4Addr::LOCALHOST, first)).ok()?;
            let block = Self { _claim: claim, unused: first + 1..first + BLOCK_SIZE };
            block.unused.clone().all(|port| probe(port).is_ok()).then_some(block)
        };
        (0..BLOCK_COUNT).find_map(try_next).context("no block of ports is free")
    }

    pub fn take(&mut self) -> Result<u16> {
        self.unused.next().context("the ensemble has used up its ports")
    }
}

/// Binds without listening. A process that another test is spawning holds a copy of the socket for
/// a moment, and a listening one would keep the port from its server.
fn probe(port: u16) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())
}
