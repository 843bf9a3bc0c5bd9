//! Makes what a server sends safe to show on a terminal.

use std::fmt::Write;

/// Text that keeps its line breaks and tabs. Other controls and bytes outside UTF-8 are escaped.
pub fn block(bytes: &[u8]) -> String {
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\n' | '\t' => shown.push(c),
                _ => push_visible(&mut shown, c),
            }
        }
        shown.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    shown
}

/// Text that cannot pass for more than one line.
pub fn line(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| push_visible(&mut shown, c));
    shown
}

/// JSON itself escapes only the controls below a space.
pub fn json(value: &serde_json::Value) -> String {
    let mut shown = String::new();
    for c in value.to_string().chars() {
        if steers_terminal(c) {
            write!(shown, "\\u{:04x}", u32::from(c)).expect("a string takes any text");
        } else {
            shown.push(c);
        }
    }
    shown
}

fn push_visible(shown: &mut String, c: char) {
    match u8::try_from(c) {
        _ if !steers_terminal(c) => shown.push(c),
        Ok(byte) if byte.is_ascii() => shown.extend(byte.escape_ascii().map(char::from)),
        _ => shown.extend(c.escape_unicode()),
    }
}

/// The controls, and the characters that reorder the text after them.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ordinary_text_is_untouched_and_the_rest_is_spelt_out() {
        assert_eq!(block("größe\t\"1\"\n\\".as_bytes()), "größe\t\"1\"\n\\");
        assert_eq!(block(b"\x1b[2J\r\xff\xc2\x9b"), r"\x1b[2J\r\xff\u{9b}");
        assert_eq!(line("a\nb\u{202e}"), r"a\nb\u{202e}");
    }

    proptest! {
        #[test]
        fn no_bytes_steer_the_terminal(bytes: Vec<u8>) {
            prop_assert!(!block(&bytes).replace(['\n', '\t'], "").contains(steers_terminal));
        }

        #[test]
        fn json_is_safe_and_loses_nothing(text in "[\\x00-\u{ff}\u{202e}😀]*") {
            let shown = json(&text.clone().into());
            prop_assert!(!shown.contains(steers_terminal));
            prop_assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), text);
        }
    }
}
