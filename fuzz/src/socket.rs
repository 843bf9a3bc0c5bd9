//! A connection whose other end is the fuzzer.

use tokio::io::{Join, join};
use tokio::runtime::{Builder, Runtime};

pub type Socket<'a> = Join<&'a [u8], Vec<u8>>;

thread_local! {
    static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().expect("a runtime");
}

/// Lets `talk` read `input` and then the end of the stream. Also returns what it wrote.
pub fn converse<T>(input: &[u8], talk: impl AsyncFnOnce(&mut Socket<'_>) -> T) -> (T, Vec<u8>) {
    let mut socket = join(input, Vec::new());
    let outcome = RUNTIME.with(|runtime| runtime.block_on(talk(&mut socket)));
    (outcome, socket.into_inner().1)
}
