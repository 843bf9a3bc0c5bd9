//! Fuzz targets for what Zabra reads from sockets, disks and people. `make fuzz` runs them.
//!
//! No input may cause a panic, a hang or a huge allocation. Where a checksum would turn away
//! nearly every input, the target supplies the right one, as a hostile writer could.

mod answers;
mod clients;
mod files;
mod inspect;
mod member;
mod operator;
mod peers;
mod socket;
mod text;

pub struct Target {
    pub name: &'static str,
    /// Returns whether the input was accepted.
    pub run: fn(&[u8]) -> bool,
    /// Inputs that are accepted, for the fuzzer to start from.
    pub examples: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: &[Target] = &[
    clients::HANDSHAKE,
    clients::REQUESTS,
    clients::SASL,
    clients::CERTIFICATE,
    inspect::WORD,
    inspect::HTTP,
    peers::PEER_HELLO,
    peers::PEER_MESSAGE,
    peers::ADMIN,
    answers::REPLY,
    answers::SRVR,
    answers::BACKUP_HEAD,
    files::JOURNAL,
    files::TRANSACTIONS,
    files::SNAPSHOT,
    files::TREE,
    files::FILE_NAME,
    files::APACHE_SNAPSHOT,
    files::APACHE_LOG,
    text::SETTINGS,
    text::JVM_FLAGS,
    text::JAAS,
    text::KEY_STORE,
    text::PROC_FILE,
    text::BACKUP_LOCATION,
    text::ARGUMENT,
    text::SHELL_LINE,
    operator::OPERATOR_TEXT,
];

/// Parts an input into records, so that a mutation need not keep their lengths right.
const SEPARATOR: u8 = 0xf5;

fn records(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|&byte| byte == SEPARATOR)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_accepts_its_examples_and_survives_damage_to_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for Target { name, run, examples } in TARGETS {
            for example in examples() {
                assert!(run(&example), "{name} refuses {}", example.escape_ascii());
                for _ in 0..20 {
                    let mut damaged = example.clone();
                    damaged[random.usize(..example.len())] = random.u8(..);
                    run(&damaged);
                }
            }
        }
    }
}
