//! ACLs as `zkCli.sh` writes them: `scheme:id:cdrwa`, separated by commas.

use std::str::FromStr;

use aws_lc_rs::digest::SHA1_OUTPUT_LEN;
use base64::prelude::{BASE64_STANDARD, Engine};
use zabra_wire::{Acl, perms};

const LETTERS: [(char, i32); 5] = [
    ('c', perms::CREATE),
    ('d', perms::DELETE),
    ('r', perms::READ),
    ('w', perms::WRITE),
    ('a', perms::ADMIN),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AclText(pub Vec<Acl>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AclTextError {
    #[error("expected scheme:id:permissions, such as world:anyone:cdrwa")]
    Shape,
    #[error("{0:?} is not a permission; they are c, d, r, w and a")]
    Permission(char),
    #[error(
        "a digest id is user:base64(sha1(user:password)), and nobody could match this one; \
         log in and give auth::cdrwa instead"
    )]
    Unhashed,
}

impl FromStr for AclText {
    type Err = AclTextError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // An x509 id holds commas of its own, so an entry goes on until it has all three parts.
        let (mut entries, mut start) = (Vec::new(), 0);
        for (comma, _) in text.match_indices(',') {
            if text[start..comma].matches(':').count() >= 2 {
                entries.push(entry(&text[start..comma])?);
                start = comma + 1;
            }
        }
        entries.push(entry(&text[start..])?);
        Ok(Self(entries))
    }
}

fn entry(text: &str) -> Result<Acl, AclTextError> {
    let (scheme, rest) = text.trim().split_once(':').ok_or(AclTextError::Shape)?;
    let (id, letters) = rest.rsplit_once(':').ok_or(AclTextError::Shape)?;
    if scheme.contains(',') {
        return Err(AclTextError::Shape);
    }
    if scheme == "digest" && !id.split_once(':').is_some_and(|(_, hash)| is_hash(hash)) {
        return Err(AclTextError::Unhashed);
    }
    let perms = letters.chars().try_fold(0, |perms, letter| {
        let known = LETTERS.iter().find(|(known, _)| *known == letter);
        known.map(|(_, bit)| perms | bit).ok_or(AclTextError::Permission(letter))
    })?;
    Ok(Acl::new(perms, scheme, id))
}

/// Servers take a password in its place, and the node is then closed to everyone.
fn is_hash(text: &str) -> bool {
    BASE64_STANDARD.decode(text).is_ok_and(|hash| hash.len() >= SHA1_OUTPUT_LEN)
}

pub fn letters(perms: i32) -> String {
    LETTERS.iter().filter(|(_, bit)| perms & bit != 0).map(|(letter, _)| letter).collect()
}

/// An entry in the form that `setAcl` takes.
pub fn show(Acl { perms, id }: &Acl) -> String {
    format!("{}:{}:{}", id.scheme, id.id, letters(*perms))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_may_hold_colons_and_commas() {
        let digest = "digest:super:D/InIHSb7yEEbrWz8b9l71RjZJU=:cdrwa";
        let entries = [digest, "x509:CN=app,O=Acme:r", "ip:::1:", "auth::w"];
        let AclText(parsed) = entries.join(",").parse().unwrap();
        assert_eq!(parsed[1], Acl::new(perms::READ, "x509", "CN=app,O=Acme"));
        assert_eq!(parsed.iter().map(show).collect::<Vec<_>>(), entries);
    }

    #[test]
    fn a_mistake_is_refused_and_not_read_as_fewer_permissions() {
        assert_eq!("world:anyone:rx".parse::<AclText>(), Err(AclTextError::Permission('x')));
        assert_eq!("digest:ann:password:r".parse::<AclText>(), Err(AclTextError::Unhashed));
        for text in ["", "world:anyone", "world:anyone:r,", "world,ip:10.0.0.1:r"] {
            assert_eq!(text.parse::<AclText>(), Err(AclTextError::Shape), "{text}");
        }
    }
}
