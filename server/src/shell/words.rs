//! Command lines as `zkCli.sh` reads them.

use std::ffi::OsString;

const RECONFIG_FLAGS: [&str; 4] = ["-members", "-add", "-remove", "-file"];

/// The program's arguments, in which `zkCli.sh`'s `-server HOSTS [VERB]` is understood too.
pub fn program_arguments() -> Vec<OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    if words.len() >= 3 && (words[1] == "-server" || words[1] == "--server") {
        let has_verb = words.get(3).is_some_and(|word| !word.as_encoded_bytes().starts_with(b"-"));
        let verb = if has_verb { words.remove(3) } else { "shell".into() };
        words.insert(1, verb);
    }
    with_long_flags(words)
}

/// Gives a second dash to the long flags that `zkCli.sh` writes with one.
pub fn with_long_flags(words: impl IntoIterator<Item: Into<OsString>>) -> Vec<OsString> {
    let mut words: Vec<OsString> = words.into_iter().map(Into::into).collect();
    let is_reconfig = words.iter().take(2).any(|word| word == "reconfig");
    for word in words.iter_mut().take_while(|word| *word != "--") {
        if word == "-server" || is_reconfig && RECONFIG_FLAGS.iter().any(|flag| word == flag) {
            *word = format!("-{}", word.display()).into();
        }
    }
    words
}

#[derive(Debug, PartialEq, Eq)]
pub struct Word<'a> {
    /// Where it begins in the line, with its quote.
    pub start: usize,
    pub text: &'a str,
    /// Its closing quote is missing.
    pub is_open: bool,
}

/// Only a quote that begins a word is special, so `{"a":1}` and `C:\dir` need no escapes.
pub fn split(line: &str) -> impl Iterator<Item = Word<'_>> {
    let mut rest = line;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let start = line.len() - rest.len();
        let (body, parts) = match rest.chars().next()? {
            quote @ ('"' | '\'') => (&rest[1..], rest[1..].split_once(quote)),
            _ => (rest, rest.split_once(char::is_whitespace).or(Some((rest, "")))),
        };
        let text;
        (text, rest) = parts.unwrap_or((body, ""));
        Some(Word { start, text, is_open: parts.is_none() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_group_words_and_are_otherwise_data() {
        let line = r#" set "/a b"  {"k":'v'} '' 'say "hi"' #1\n"#;
        let words: Vec<_> = split(line).map(|word| word.text).collect();
        assert_eq!(words, ["set", "/a b", r#"{"k":'v'}"#, "", r#"say "hi""#, r"#1\n"]);
        assert_eq!(split("ls '/a b").last(), Some(Word { start: 3, text: "/a b", is_open: true }));
    }

    #[test]
    fn data_is_not_taken_for_a_long_flag() {
        assert_eq!(with_long_flags(["reconfig", "-remove", "3"]), ["reconfig", "--remove", "3"]);
        let line = ["set", "/a", "--", "-server"];
        assert_eq!(with_long_flags(line), line);
    }
}
