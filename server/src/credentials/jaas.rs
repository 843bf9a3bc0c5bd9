//! The SASL users in a JAAS file:
//!
//! ```text
//! Server {
//!     org.apache.zookeeper.server.auth.DigestLoginModule required user_bob="secret";
//! };
//! ```

use std::collections::BTreeMap;

use crate::settings::{Jaas, Place, SettingsError, file};

/// No error quotes the file, since any word in it may be a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum JaasError {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("Kerberos is not supported: use DigestLoginModule or client certificates")]
    Kerberos,
    #[error("Zabra has no JVM properties to put in place of ${{...}}")]
    Placeholder,
}

type Passwords = BTreeMap<String, String>;

/// A file without the section has no users.
pub fn read(jaas: &Jaas) -> Result<Passwords, SettingsError> {
    let text = file::read_text(&jaas.path).map_err(|error| Place::file(&jaas.path).error(error))?;
    let mut parser = Parser { rest: &text };
    parser.users(&jaas.section).map_err(|error| {
        let line = text[..text.len() - parser.rest.len()].matches('\n').count() + 1;
        Place { file: jaas.path.clone(), line: Some(line) }.error(error)
    })
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn users(&mut self, wanted: &str) -> Result<Passwords, JaasError> {
        let mut users = Passwords::new();
        while !self.skip_blanks().is_empty() {
            let is_wanted = self.word("a section's name")? == wanted;
            self.expect("{")?;
            while !self.accept("}") {
                self.module(is_wanted.then_some(&mut users))?;
            }
            self.expect(";")?;
        }
        Ok(users)
    }

    fn module(&mut self, mut users: Option<&mut Passwords>) -> Result<(), JaasError> {
        if self.word("a login module or }")?.ends_with("Krb5LoginModule") && users.is_some() {
            return Err(JaasError::Kerberos);
        }
        self.word("a flag such as required")?;
        while !self.accept(";") {
            let option = self.word("an option or ;")?;
            self.expect("=")?;
            let value = self.word("a value")?;
            if let (Some(users), Some(name)) = (&mut users, option.strip_prefix("user_")) {
                if value.split_once("${").is_some_and(|(_, after)| after.contains('}')) {
                    return Err(JaasError::Placeholder);
                }
                users.insert(name.to_owned(), value);
            }
        }
        Ok(())
    }

    fn word(&mut self, what: &'static str) -> Result<String, JaasError> {
        if let Some(quote) = self.skip_blanks().chars().next().filter(|c| ['"', '\''].contains(c)) {
            return self.quoted(quote).ok_or(JaasError::Expected("a closing quote"));
        }
        let end = self.rest.find(|c: char| c.is_whitespace() || "{}=;\"".contains(c));
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        if word.is_empty() { Err(JaasError::Expected(what)) } else { Ok(word.to_owned()) }
    }

    fn quoted(&mut self, quote: char) -> Option<String> {
        let mut word = String::new();
        let mut chars = self.rest[1..].chars();
        loop {
            match chars.next()? {
                '\n' => return None,
                '\\' => word.push(match chars.next()? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    other => other,
                }),
                end if end == quote => break,
                other => word.push(other),
            }
        }
        self.rest = chars.as_str();
        Some(word)
    }

    fn accept(&mut self, symbol: &str) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: &'static str) -> Result<(), JaasError> {
        self.accept(symbol).ok_or(JaasError::Expected(symbol))
    }

    fn skip_blanks(&mut self) -> &str {
        loop {
            self.rest = self.rest.trim_start();
            let end = match self.rest.get(..2) {
                Some("//") => "\n",
                Some("/*") => "*/",
                _ => return self.rest,
            };
            self.rest = self.rest[2..].split_once(end).map_or("", |(_, rest)| rest);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn users(text: &str) -> Result<Vec<(String, String)>, JaasError> {
        Parser { rest: text }.users("Server").map(Vec::from_iter)
    }

    #[test]
    fn only_the_servers_section_gives_users() {
        let text = r#"
            Client { a.Krb5LoginModule required user_eve="no"; }; // user_eve="no"
            /* Server { */ Server {
                a.DigestLoginModule required debug=true
                user_amy = "a;\"b//c" user_bob=plain;
            };"#;
        let expected = [("amy", "a;\"b//c"), ("bob", "plain")].map(|(a, b)| (a.into(), b.into()));
        assert_eq!(users(text).unwrap(), expected);
        assert_eq!(users(""), Ok(Vec::new()));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        for (text, error) in [
            ("Server { a.Krb5LoginModule required; };", JaasError::Kerberos),
            (r#"Server { a required user_a="${secret}"; };"#, JaasError::Placeholder),
            (r#"Server { a required user_a="b" };"#, JaasError::Expected("an option or ;")),
            ("Server { a required user_a=\"b\n; };", JaasError::Expected("a closing quote")),
        ] {
            assert_eq!(users(text), Err(error));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn noise_gives_no_users(noise in r#"(Server|[a é{}=;"'/*\\\n]){0,30}"#) {
            prop_assert_eq!(users(&noise).unwrap_or_default(), []);
        }
    }
}
