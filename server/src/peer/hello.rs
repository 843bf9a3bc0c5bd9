//! How a connection between members opens: the dialler's [`Hello`], then the listener's [`Answer`].
//! Their layout is fixed for all versions, so that any two releases can tell each other why not.
//!
//! Each is [`MAGIC`] and then big-endian 64-bit words. The first word holds four 16-bit fields,
//! most significant first:
//!
//! | | First word | Other words |
//! |---|---|---|
//! | Hello | flags, port, max version, min version | from, to, incarnation |
//! | Answer | 0, min version, max version, refusal code or 0 | incarnation or 0 |
//!
//! Version 1 knows only the last field of each first word, and needs the others to be zero. It
//! refuses any other hello with [`Refusal::Version`], and the dialler then redials as version 1.

use std::{fmt, io};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use zabra_zab::{ClusterVersion, MemberId};

use super::Io;

const MAGIC: u64 = u64::from_be_bytes(*b"ZABRAnet");
const PROBE_FLAG: u16 = 1;

/// Identifies one process to one peer, which can then tell a restart from a new connection. It is
/// a secret between the two: see [`super::verification`].
pub type Incarnation = u64;

/// The protocol versions that one end supports, both bounds included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VersionRange {
    pub min: u16,
    pub max: u16,
}

impl VersionRange {
    pub const SUPPORTED: Self =
        Self { min: ClusterVersion::FIRST.0 as u16, max: ClusterVersion::LATEST.0 as u16 };
    /// Release 0.1.0, which neither negotiates nor answers probes.
    pub const VERSION_1: Self = Self { min: 1, max: 1 };

    /// The highest version in both this range, which is the peer's, and [`Self::SUPPORTED`].
    pub fn negotiate_version(self) -> Result<ClusterVersion, NoCommonVersion> {
        let version = self.max.min(Self::SUPPORTED.max);
        let is_common = version >= self.min.max(Self::SUPPORTED.min);
        is_common.then_some(ClusterVersion(version.into())).ok_or(NoCommonVersion(self))
    }
}

impl fmt::Display for VersionRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.min, self.max)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the peer supports protocol versions {0}, and this member {supported}; upgrade one release at \
     a time",
    supported = VersionRange::SUPPORTED
)]
pub struct NoCommonVersion(VersionRange);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    pub versions: VersionRange,
    /// Only asks whether `incarnation` is the listener's own towards `from`.
    pub is_probe: bool,
    /// The peer port on which the dialler listens, or 0 if it does not say.
    pub port: u16,
    pub from: MemberId,
    pub to: MemberId,
    pub incarnation: Incarnation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The listener's.
    pub versions: VersionRange,
    /// The listener's incarnation if it admits the dialler, and 0 if it confirms a probe.
    pub verdict: Result<Incarnation, Refusal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the two members speak different protocol versions")]
    Version = 1,
    #[error("the address belongs to a member with another id")]
    WrongRecipient,
    #[error(
        "the sender is not among the receiver's members, as when it has just been added or removed"
    )]
    UnknownSender,
    #[error("the sender's certificate is not for its listed host")]
    WrongCertificate,
    #[error("the connection does not come from the sender's listed host")]
    WrongSource,
    #[error(
        "another process has the sender's id at its listed address; if the sender is a copy of \
         that member, stop it or correct its server lines"
    )]
    WrongIncarnation,
    #[error(
        "the receiver cannot connect back to the sender's listed address; check the receiver's \
         server line for the sender, and any firewall between them"
    )]
    SenderUnreachable,
    #[error(
        "the sender listens on a port that the receiver does not list for it, as when a reconfig \
         has just changed it; otherwise correct the receiver's server line for the sender"
    )]
    UnlistedPort,
}

impl Refusal {
    const ALL: [Self; 8] = [
        Self::Version,
        Self::WrongRecipient,
        Self::UnknownSender,
        Self::WrongCertificate,
        Self::WrongSource,
        Self::WrongIncarnation,
        Self::SenderUnreachable,
        Self::UnlistedPort,
    ];

    /// Whether, from version 2, the dialler's first frames follow: see [`super::unlisted`].
    pub fn is_unlisted(self) -> bool {
        matches!(self, Self::UnknownSender | Self::UnlistedPort)
    }

    /// The closest refusal that version 1 has a message for.
    fn to_version_1(self) -> Self {
        match self {
            Self::WrongIncarnation | Self::SenderUnreachable | Self::UnlistedPort => {
                Self::WrongSource
            }
            known => known,
        }
    }
}

impl Hello {
    pub fn is_version_1(&self) -> bool {
        self.versions == VersionRange::VERSION_1
    }

    pub async fn send(&self, stream: &mut impl Io) -> io::Result<Answer> {
        let VersionRange { min, max } = self.versions;
        let flags = if self.is_probe { PROBE_FLAG } else { 0 };
        let fields = if self.is_version_1() { [0, 0, 0, 1] } else { [flags, self.port, max, min] };
        write(stream, [pack_fields(fields), self.from, self.to, self.incarnation]).await?;

        let [first_word, incarnation] = read(stream).await?;
        let [_, min, max, code] = unpack_fields(first_word);
        let versions = if max == 0 { VersionRange::VERSION_1 } else { VersionRange { min, max } };
        let verdict = match Refusal::ALL.into_iter().find(|refusal| *refusal as u16 == code) {
            Some(refusal) => Err(refusal),
            None if code == 0 => Ok(incarnation),
            None => return Err(io::Error::other(format!("refused with code {code}"))),
        };
        Ok(Answer { versions, verdict })
    }

    pub async fn receive(stream: &mut impl Io) -> io::Result<Self> {
        let [first_word, from, to, incarnation] = read(stream).await?;
        let [flags, port, max, min] = unpack_fields(first_word);
        let versions = VersionRange { min, max: max.max(min) };
        Ok(Self { versions, is_probe: flags & PROBE_FLAG != 0, port, from, to, incarnation })
    }

    /// Answers in the form that the sender of this hello can read.
    pub async fn send_answer(
        &self,
        stream: &mut impl Io,
        verdict: Result<Incarnation, Refusal>,
    ) -> io::Result<()> {
        let VersionRange { min, max } = VersionRange::SUPPORTED;
        let fields = if self.is_version_1() {
            [0, 0, 0, verdict.err().map_or(0, |refusal| refusal.to_version_1() as u16)]
        } else {
            [0, min, max, verdict.err().map_or(0, |refusal| refusal as u16)]
        };
        write(stream, [pack_fields(fields), verdict.unwrap_or(0)]).await
    }
}

fn pack_fields(fields: [u16; 4]) -> u64 {
    fields.into_iter().fold(0, |word, field| word << 16 | u64::from(field))
}

fn unpack_fields(word: u64) -> [u16; 4] {
    [48, 32, 16, 0].map(|shift| (word >> shift) as u16)
}

async fn write<const N: usize>(stream: &mut impl Io, words: [u64; N]) -> io::Result<()> {
    let bytes: Vec<u8> = [MAGIC].into_iter().chain(words).flat_map(u64::to_be_bytes).collect();
    stream.write_all(&bytes).await?;
    stream.flush().await
}

async fn read<const N: usize>(stream: &mut impl Io) -> io::Result<[u64; N]> {
    // A TLS alert is shorter than the magic, and deserves the same explanation.
    let mut magic = Vec::new();
    match stream.take(size_of_val(&MAGIC) as u64).read_to_end(&mut magic).await? {
        0 => return Err(io::ErrorKind::UnexpectedEof.into()),
        _ if magic == MAGIC.to_be_bytes() => {}
        _ => return Err(io::Error::other("the other end is not Zabra, or differs in sslQuorum")),
    }
    let mut words = [[0; 8]; N];
    stream.read_exact(words.as_flattened_mut()).await?;
    Ok(words.map(u64::from_be_bytes))
}
