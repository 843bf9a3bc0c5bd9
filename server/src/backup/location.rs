//! Where a backup is kept: in a file, or in a bucket.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::bucket::Object;
use super::temporary_file;

pub enum Location {
    File(PathBuf),
    Bucket(Object),
}

/// Contents that appear under their name only once they are whole and durable. Dropping a draft
/// discards it.
pub trait Draft: Write {
    fn publish(self: Box<Self>) -> Result<()>;
}

impl Location {
    /// Takes a path, or `s3://BUCKET/KEY`.
    pub fn new(path: &Path) -> Result<Self> {
        match path.to_str().and_then(|text| text.split_once("://")) {
            None => Ok(Self::File(path.to_owned())),
            Some((scheme, rest)) => {
                ensure!(scheme == "s3", "{} is neither a path nor s3://BUCKET/KEY", path.display());
                Ok(Self::Bucket(Object::new(rest)?))
            }
        }
    }

    /// Whether `path` names a folder of backups rather than one.
    pub fn is_folder(path: &Path) -> bool {
        let text = path.to_string_lossy();
        let is_whole_bucket = text.strip_prefix("s3://").is_some_and(|name| !name.contains('/'));
        text.ends_with('/') || is_whole_bucket || path.is_dir()
    }

    /// Something in this folder.
    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::File(folder) => Self::File(folder.join(name)),
            Self::Bucket(folder) => Self::Bucket(folder.join(name)),
        }
    }

    /// The names in this folder.
    pub fn list(&self) -> Result<Vec<String>> {
        let names = match self {
            Self::File(folder) => file_names(folder).map_err(Into::into),
            Self::Bucket(folder) => folder.list(),
        };
        names.with_context(|| format!("cannot list {self}"))
    }

    pub fn open(&self) -> Result<Box<dyn Read>> {
        let reader = match self {
            Self::File(path) => {
                File::open(path).map(|file| Box::new(file) as _).map_err(Into::into)
            }
            Self::Bucket(object) => object.open(),
        };
        reader.with_context(|| format!("cannot read {self}"))
    }

    /// Never replaces what is there.
    pub fn create(&self) -> Result<Box<dyn Draft>> {
        let draft = match self {
            Self::File(path) => FileDraft::create(path),
            Self::Bucket(object) => object.create(),
        };
        draft.with_context(|| format!("cannot create {self}"))
    }

    pub fn remove(&self) -> Result<()> {
        let removed = match self {
            Self::File(path) => fs::remove_file(path).map_err(Into::into),
            Self::Bucket(object) => object.remove(),
        };
        removed.with_context(|| format!("cannot remove {self}"))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Bucket(object) => object.fmt(f),
        }
    }
}

fn file_names(folder: &Path) -> io::Result<Vec<String>> {
    let entries = fs::read_dir(folder)?;
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// Only its owner can read it: a tree holds credentials.
struct FileDraft {
    file: NamedTempFile,
    path: PathBuf,
    folder: File,
}

impl FileDraft {
    fn create(path: &Path) -> Result<Box<dyn Draft>> {
        ensure!(!path.exists(), "it exists");
        let path = std::path::absolute(path)?;
        let folder = path.parent().context("it names no file")?;
        fs::create_dir_all(folder)?;
        let file = temporary_file::create(folder)?;
        Ok(Box::new(Self { file, folder: File::open(folder)?, path }))
    }
}

impl Write for FileDraft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Draft for FileDraft {
    fn publish(self: Box<Self>) -> Result<()> {
        let Self { file, path, folder } = *self;
        let published = file.as_file().sync_all().and_then(|()| {
            file.persist_noclobber(&path)?;
            folder.sync_all()
        });
        published.with_context(|| format!("cannot write {}", path.display()))
    }
}
