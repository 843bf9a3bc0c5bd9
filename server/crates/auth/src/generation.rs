//! Which of a managed user's certificates log in.
//!
//! The operator gives a user's certificate a *generation*, in a URI among its alternative names. A
//! renewal keeps it and a rotation changes it. The subject stays the same, since ACLs name it.
//!
//! The accepted generations are further entries in [`User::subjects`](crate::User::subjects). No
//! certificate has such a subject, as RFC 2253 escapes `;`, so the stored format is that of release
//! 0.1.0, whose servers ignore them.

use std::collections::BTreeSet;

/// The generation of a certificate that names none.
pub const INITIAL: &str = "0";

const URI_PREFIX: &str = "urn:zabra:generation:";
const ENTRY_SEPARATOR: &str = ";generation=";
const MAX_BYTES: usize = 32;

pub fn is_valid(generation: &str) -> bool {
    (1..=MAX_BYTES).contains(&generation.len()) && generation.bytes().all(|b| b.is_ascii_hexdigit())
}

pub fn format_uri(generation: &str) -> String {
    format!("{URI_PREFIX}{generation}")
}

/// The generation of a certificate with these URIs among its alternative names.
pub fn find_in_uris<'a>(uris: impl IntoIterator<Item = &'a str>) -> &'a str {
    let mut generations = uris.into_iter().filter_map(|uri| uri.strip_prefix(URI_PREFIX));
    generations.find(|generation| is_valid(generation)).unwrap_or(INITIAL)
}

/// The entries of `User::subjects` that accept `subject` in these `generations` only. A user that
/// has not been rotated since release 0.1.0 keeps the one entry that it had.
pub fn list_entries(subject: &str, generations: &[String]) -> Vec<String> {
    if generations.is_empty() {
        return Vec::new();
    }
    let distinct: BTreeSet<_> = generations.iter().collect();
    let is_restricted = distinct.iter().any(|generation| *generation != INITIAL);
    let entries = distinct.into_iter().filter(|_| is_restricted);
    let entries = entries.map(|generation| format!("{subject}{ENTRY_SEPARATOR}{generation}"));
    [subject.to_owned()].into_iter().chain(entries).collect()
}

/// Whether `text` has the form of an entry that accepts a generation.
pub fn is_entry(text: &str) -> bool {
    text.contains(ENTRY_SEPARATOR)
}

/// Whether a user with these `entries` accepts a certificate with its `subject`.
pub(crate) fn is_accepted(entries: &[String], subject: &str, generation: &str) -> bool {
    let mut accepted = entries
        .iter()
        .filter_map(|entry| entry.strip_prefix(subject)?.strip_prefix(ENTRY_SEPARATOR))
        .peekable();
    accepted.peek().is_none() || accepted.any(|accepted| accepted == generation)
}

/// Whether the operator issues certificates with this subject to users. No username has a space.
pub(crate) fn is_user_subject(subject: &str) -> bool {
    let name = subject.strip_prefix("CN=").and_then(|rest| rest.strip_suffix(",O=zabra.dev"));
    name.is_some_and(|name| !name.contains([' ', ',']))
}
