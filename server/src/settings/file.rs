//! The small files that people write or mount: zoo.cfg, `myid`, key stores and the like.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_FILE_BYTES: u64 = 4 << 20;

pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("the file is over {MAX_FILE_BYTES} bytes")));
    }
    Ok(bytes)
}

/// UTF-8, unless a byte-order mark says otherwise.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

pub fn read_text(path: &Path) -> io::Result<String> {
    read_bytes(path).map(|bytes| decode(&bytes))
}
