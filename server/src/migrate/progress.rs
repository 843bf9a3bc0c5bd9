//! A line each second while a command works. A quick command prints none.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Progress {
    activity: String,
    unit: (&'static str, u64),
    count: Cell<u64>,
    shown: Cell<Instant>,
}

impl Progress {
    pub fn bytes(activity: impl Into<String>) -> Self {
        Self::new(activity.into(), ("MiB", 1 << 20))
    }

    pub fn znodes(activity: impl Into<String>) -> Self {
        Self::new(activity.into(), ("znodes", 1))
    }

    fn new(activity: String, unit: (&'static str, u64)) -> Self {
        Self { activity, unit, count: Cell::new(0), shown: Cell::new(Instant::now()) }
    }

    pub fn add(&self, count: usize) {
        self.count.update(|before| before + count as u64);
        if self.shown.get().elapsed() >= INTERVAL {
            self.shown.set(Instant::now());
            let (unit, size) = self.unit;
            eprintln!("{}: {} {unit}", self.activity, self.count.get() / size);
        }
    }

    pub fn count(&self) -> u64 {
        self.count.get()
    }

    /// Counts what is read from or written to `stream`.
    pub fn track<S>(&self, stream: S) -> Tracked<'_, S> {
        Tracked { stream, progress: self }
    }
}

pub struct Tracked<'a, S> {
    stream: S,
    progress: &'a Progress,
}

impl<S: Read> Read for Tracked<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|&count| self.progress.add(count))
    }
}

impl<S: Write> Write for Tracked<'_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes).inspect(|&count| self.progress.add(count))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
