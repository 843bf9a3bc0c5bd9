//! Vectors that stay in their encoded form until someone walks them.

use std::fmt;
use std::marker::PhantomData;

use crate::{Decode, DecodeError, Encode, Put, Reader};

/// An encoded vector, already checked, so that walking it cannot fail. Null is read as empty.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct List<'a, T> {
    bytes: &'a [u8],
    item: PhantomData<T>,
}

pub type StrList<'a> = List<'a, &'a str>;

impl<'a, T: Decode<'a>> List<'a, T> {
    pub const EMPTY: Self = Self::trusted(&[0; 4]);

    pub(crate) const fn trusted(bytes: &'a [u8]) -> Self {
        Self { bytes, item: PhantomData }
    }

    /// Encodes `items` into `buffer`, in place of what it held.
    pub fn build(buffer: &'a mut Vec<u8>, items: impl IntoIterator<Item = T>) -> Self
    where
        T: Encode,
    {
        buffer.clear();
        buffer.put_list(items);
        Self::trusted(buffer)
    }

    /// The list at the start of `bytes`, such as an earlier [`Self::as_bytes`].
    pub fn parse(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        Reader::new(bytes).read()
    }

    /// The encoding, with its count.
    pub const fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn len(&self) -> usize {
        self.iter().remaining
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> ListIter<'a, T> {
        let mut reader = Reader::new(self.bytes);
        let remaining = reader.length().ok().flatten().unwrap_or(0);
        ListIter { reader, remaining, item: PhantomData }
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for List<'a, T> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let bytes = reader.span(|reader| {
            (0..reader.length()?.unwrap_or(0)).try_for_each(|_| reader.read::<T>().map(drop))
        })?;
        let list = Self::trusted(bytes);
        Ok(if list.is_empty() { Self::EMPTY } else { list })
    }
}

impl<T> Encode for List<'_, T> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.bytes);
    }
}

impl<'a, T: Decode<'a>> Default for List<'a, T> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<'a, T: Decode<'a> + fmt::Debug> fmt::Debug for List<'a, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<'a, T: Decode<'a>> IntoIterator for List<'a, T> {
    type Item = T;
    type IntoIter = ListIter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[derive(Clone, Debug)]
pub struct ListIter<'a, T> {
    reader: Reader<'a>,
    remaining: usize,
    item: PhantomData<T>,
}

impl<'a, T: Decode<'a>> Iterator for ListIter<'a, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.remaining = self.remaining.checked_sub(1)?;
        self.reader.read().ok()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl<'a, T: Decode<'a>> ExactSizeIterator for ListIter<'a, T> {}
