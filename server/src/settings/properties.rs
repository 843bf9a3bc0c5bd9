//! A Java properties file, from which typed values are taken one by one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use java_properties::{LineContent, PropertiesIter};

use super::{Place, Result, file};

pub struct Properties {
    pub place: Place,
    /// What has not been taken yet.
    entries: BTreeMap<String, Entry>,
    /// Every key that was asked for, present or not. These are the keys that we know.
    pub known: BTreeSet<String>,
    pub warnings: Vec<String>,
}

pub struct Entry {
    pub key: String,
    pub value: String,
    pub place: Place,
}

impl Entry {
    /// Quotes the value, so it is not for secrets.
    pub fn expected(&self, what: impl Display) -> super::SettingsError {
        self.place.error(format!("{} is {:?}, but must be {what}", self.key, self.value))
    }

    pub fn flag(&self) -> Result<bool> {
        match self.value.to_ascii_lowercase().as_str() {
            "true" | "yes" => Ok(true),
            "false" | "no" => Ok(false),
            _ => Err(self.expected("true or false")),
        }
    }

    pub fn number<T>(&self, range: RangeInclusive<T>) -> Result<T>
    where
        T: TryFrom<i128> + PartialOrd + Display,
    {
        let number = match self.value.strip_prefix("0x") {
            Some(hex) => i128::from_str_radix(hex, 16),
            None => self.value.parse(),
        };
        let number = number.ok().and_then(|number| T::try_from(number).ok());
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            self.expected(format!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn list(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').map(str::trim).filter(|item| !item.is_empty())
    }
}

impl Properties {
    pub fn read(path: &Path) -> Result<Self> {
        let text = file::read_text(path).map_err(|error| Place::file(path).error(error))?;
        Self::parse(path, &text)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let place = |line| Place { file: path.to_owned(), line };
        let (mut entries, mut warnings) = (BTreeMap::<String, Entry>::new(), Vec::new());
        // The parser drops a last line that ends in a backslash unless another follows it.
        let text = format!("{text}\n");
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            let line = line.map_err(|error| place(error.line_number()).error(error))?;
            let LineContent::KVPair(key, value) = line.content() else { continue };
            let (key, value) = (key.trim().to_owned(), value.trim().to_owned());
            let place = place(Some(line.line_number()));
            if [&key, &value].iter().any(|text| text.contains(['\0', char::REPLACEMENT_CHARACTER]))
            {
                return Err(place.error("this line is not text in UTF-8"));
            }
            if let Some(earlier) = entries.get(&key).filter(|earlier| earlier.value != value) {
                warnings
                    .push(format!("{}: {key} is set again later, and that wins", earlier.place));
            }
            if !key.is_empty() {
                entries.insert(key.clone(), Entry { key, value, place });
            }
        }
        Ok(Self { place: place(None), entries, known: BTreeSet::new(), warnings })
    }

    /// An empty value counts as none.
    pub fn take(&mut self, key: &str) -> Option<Entry> {
        self.known.insert(key.to_owned());
        self.entries.remove(key).filter(|entry| !entry.value.is_empty())
    }

    /// Like [`Self::take`], but leaves the entry.
    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.get(key).filter(|entry| !entry.value.is_empty())
    }

    pub fn insert(&mut self, entry: Entry) {
        self.entries.insert(entry.key.clone(), entry);
    }

    /// Every `stem.N`, whatever N is.
    pub fn take_numbered(&mut self, stem: &str) -> Vec<Entry> {
        self.known.insert(format!("{stem}.N"));
        let prefix = format!("{stem}.");
        self.entries.extract_if(.., |key, _| key.starts_with(&prefix)).map(|(_, e)| e).collect()
    }

    pub fn take_rest(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.entries).into_values().collect()
    }

    pub fn warn(&mut self, entry: &Entry, warning: impl Display) {
        self.warnings.push(format!("{}: {} {warning}", entry.place, entry.key.escape_debug()));
    }

    /// The error for a key that is needed. It points to a misspelling of it, if there is one.
    pub fn missing(&self, key: &str) -> super::SettingsError {
        match self.entries.values().find(|entry| distance(&entry.key, key) <= 2) {
            Some(near) => near.place.error(format!("{key} is not set, but {:?} is", near.key)),
            None => self.place.error(format!("{key} is not set")),
        }
    }

    pub fn nearest_known(&self, key: &str) -> &str {
        self.known.iter().min_by_key(|known| distance(key, known)).map_or("", String::as_str)
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        self.take(key).map(|entry| entry.value)
    }

    /// The format keeps quotes and trailing comments as part of a value. A member would start
    /// empty in such a directory, so they are refused.
    pub fn path(&mut self, key: &str) -> Result<Option<PathBuf>> {
        match self.take(key) {
            Some(entry) if entry.value.starts_with(['"', '\'']) || entry.value.contains(" #") => {
                Err(entry.expected("a path, without quotes or a comment"))
            }
            entry => Ok(entry.map(|entry| entry.value.into())),
        }
    }

    pub fn flag(&mut self, key: &str, default: bool) -> Result<bool> {
        self.take(key).map_or(Ok(default), |entry| entry.flag())
    }

    /// Whether a switch that gives up safety is set to `word`. Apache heeds no synonym of that
    /// word, and a file that was safe there must stay so here.
    pub fn risky_flag(&mut self, key: &str, word: &str) -> Result<bool> {
        let Some(entry) = self.take(key) else { return Ok(false) };
        if entry.value != word && entry.flag()? == (word == "yes") {
            self.warn(&entry, format!("has no effect unless it is exactly {word}"));
        }
        Ok(entry.value == word)
    }

    /// Apache's -1 for "the default" counts as none.
    pub fn number<T>(&mut self, key: &str, range: RangeInclusive<T>) -> Result<Option<T>>
    where
        T: TryFrom<i128> + PartialOrd + Display,
    {
        self.take(key).filter(|entry| entry.value != "-1").map(|e| e.number(range)).transpose()
    }

    /// A limit that zero switches off.
    pub fn limit(&mut self, key: &str, default: usize) -> Result<Option<usize>> {
        let limit = self.take(key).map(|entry| entry.number(-1..=i32::MAX)).transpose()?;
        Ok(Some(limit.map_or(default, |limit| limit.max(0) as usize)).filter(|&limit| limit > 0))
    }

    pub fn millis(&mut self, key: &str, default: Duration) -> Result<Duration> {
        Ok(self.number(key, 1..=i32::MAX as u64)?.map_or(default, Duration::from_millis))
    }

    /// One of `choices`, in any case. The first is the default.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(entry) = self.take(key) else { return Ok(choices[0].1) };
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&entry.value));
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            entry.expected(choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" or "))
        })
    }
}

/// Edits from one key to the other, ignoring case and whatever lies beyond any real key's length.
fn distance(a: &str, b: &str) -> usize {
    let folded = |key: &str| key.chars().take(64).collect::<String>().to_lowercase();
    strsim::osa_distance(&folded(a), &folded(b))
}
