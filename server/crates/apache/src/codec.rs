//! The compression of snapshots, which Apache tells by the end of the file's name.

use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The magic and two versions.
const SNAPPY_HEADER_BYTES: usize = 16;
/// Apache's blocks are of 32 KiB.
const SNAPPY_BLOCK_BYTES_MAX: usize = 16 << 20;

pub fn decompressed<'a>(path: &Path, file: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match path.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => Box::new(MultiGzDecoder::new(file)),
        Some("snappy") => Box::new(SnappyJava::new(BufReader::new(file))?),
        _ => Box::new(file),
    })
}

/// snappy-java's stream, which is not Snappy's own framing: raw blocks, each after its length.
struct SnappyJava<R> {
    source: R,
    compressed: Vec<u8>,
    block: Cursor<Vec<u8>>,
}

impl<R: Read> SnappyJava<R> {
    fn new(mut source: R) -> io::Result<Self> {
        let mut header = [0; SNAPPY_HEADER_BYTES];
        source.read_exact(&mut header)?;
        if !header.starts_with(SNAPPY_MAGIC) {
            return Err(io::Error::other("there is no Snappy header"));
        }
        Ok(Self { source, compressed: Vec::new(), block: Cursor::default() })
    }

    /// Leaves the block empty at the end of the stream.
    fn read_block(&mut self) -> io::Result<()> {
        let mut length = [0; 4];
        match self.source.read_exact(&mut length) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            read => read?,
        }
        self.compressed.resize(bounded(u32::from_be_bytes(length) as usize)?, 0);
        self.source.read_exact(&mut self.compressed)?;
        bounded(snap::raw::decompress_len(&self.compressed)?)?;
        self.block = Cursor::new(snap::raw::Decoder::new().decompress_vec(&self.compressed)?);
        Ok(())
    }
}

impl<R: Read> Read for SnappyJava<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 {
            self.read_block()?;
        }
        self.block.read(buffer)
    }
}

fn bounded(length: usize) -> io::Result<usize> {
    if length > SNAPPY_BLOCK_BYTES_MAX {
        return Err(io::Error::other(format!("a block claims to have {length} bytes")));
    }
    Ok(length)
}
