//! The paths of znodes.

use crate::ErrorCode;

pub const ROOT: &str = "/";

/// The node that holds the ensemble's membership.
pub const CONFIG: &str = "/zookeeper/config";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    #[error("a path must start with /")]
    Relative,
    #[error("a path cannot end with / or hold //")]
    EmptyName,
    #[error("a path cannot hold . or .. as a name")]
    DotName,
    #[error("a path cannot hold the character {0:?}")]
    Character(char),
}

impl From<PathError> for ErrorCode {
    fn from(_: PathError) -> Self {
        Self::BadArguments
    }
}

/// Checks a whole path. That of a sequential node is checked with its suffix.
pub fn validate(path: &str) -> Result<(), PathError> {
    match path.strip_prefix('/') {
        None => Err(PathError::Relative),
        Some("") => Ok(()),
        Some(names) => names.split('/').try_for_each(validate_name),
    }
}

/// Checks one segment of a path.
pub fn validate_name(name: &str) -> Result<(), PathError> {
    match name {
        "" => Err(PathError::EmptyName),
        "." | ".." => Err(PathError::DotName),
        _ => name.chars().find(is_forbidden).map_or(Ok(()), |c| Err(PathError::Character(c))),
    }
}

/// Java sees UTF-16 and forbids surrogates, which rules out everything past U+FFFF.
fn is_forbidden(c: &char) -> bool {
    matches!(c, '\0'..='\u{1f}' | '/' | '\u{7f}'..='\u{9f}' | '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..)
}

/// The parent's path and the last name, or `None` if there is no slash. The root gives `("/", "")`.
#[inline]
pub fn split(path: &str) -> Option<(&str, &str)> {
    let (parent, name) = path.rsplit_once('/')?;
    Some((if parent.is_empty() { ROOT } else { parent }, name))
}

/// The parent of a valid path, or `None` for the root.
#[inline]
pub fn parent(path: &str) -> Option<&str> {
    split(path).filter(|_| path != ROOT).map(|(parent, _)| parent)
}

/// A valid path, then its parent, and so on to the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| parent(path))
}

pub fn join(parent: &str, name: &str) -> String {
    let separator = if parent == ROOT { "" } else { "/" };
    [parent, separator, name].concat()
}

/// Whether `path` is `root` or lies below it.
pub fn is_within(path: &str, root: &str) -> bool {
    path.strip_prefix(root)
        .is_some_and(|rest| root == ROOT || rest.is_empty() || rest.starts_with('/'))
}
