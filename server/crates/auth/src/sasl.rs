//! The server's side of SASL DIGEST-MD5 (RFC 2831), with authentication only.

use std::borrow::Cow;
use std::collections::BTreeMap;

use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use crate::LoginError;

const REALM: &str = "zk-sasl-md5";
const SERVICE: &str = "zookeeper/zk-sasl-md5";
const MAX_RESPONSE_BYTES: usize = 4096;

/// The first byte of every GSS-API opening token (RFC 2743).
const GSSAPI_TAG: u8 = 0x60;

/// One connection's progress through a SASL login.
#[derive(Debug, Default)]
pub struct SaslExchange {
    /// Sent in the challenge, and good for one response.
    pub(crate) nonce: Option<String>,
}

impl SaslExchange {
    pub(crate) fn challenge(
        &mut self,
        token: &[u8],
        randomness: [u8; 16],
    ) -> Result<Vec<u8>, LoginError> {
        match token.first() {
            None => {}
            Some(&GSSAPI_TAG) => return Err(LoginError::Kerberos),
            Some(_) => return Err(LoginError::MalformedSasl),
        }
        let nonce = self.nonce.insert(hex::encode(randomness));
        Ok(format!(
            r#"realm="{REALM}",nonce="{nonce}",qop="auth",charset=utf-8,algorithm=md5-sess"#
        )
        .into_bytes())
    }
}

/// `md5(name:realm:password)`, from which a response can be checked.
pub(crate) fn secret(name: &str, password: &str) -> [u8; 16] {
    md5_joined(&[&hashed_form(name), REALM.as_bytes(), &hashed_form(password)])
}

/// The RFC hashes text as Latin-1 when it can be written so.
fn hashed_form(text: &str) -> Cow<'_, [u8]> {
    let latin1: Result<Vec<u8>, _> = text.chars().map(u8::try_from).collect();
    latin1.map_or(Cow::Borrowed(text.as_bytes()), Cow::Owned)
}

fn md5_joined(parts: &[&[u8]]) -> [u8; 16] {
    Md5::digest(parts.join(&b':')).into()
}

/// A client's answer to our challenge.
pub(crate) struct Response {
    fields: BTreeMap<String, String>,
}

impl Response {
    pub fn parse(token: &[u8], nonce: &str) -> Result<Self, LoginError> {
        let text = str::from_utf8(token).ok().filter(|text| text.len() <= MAX_RESPONSE_BYTES);
        let response = Self { fields: text.and_then(fields).ok_or(LoginError::MalformedSasl)? };
        let answers_our_challenge = response.field("nonce") == nonce
            && response.field("nc") == "00000001"
            && matches!(response.field("qop"), "" | "auth")
            && response.field("digest-uri").eq_ignore_ascii_case(SERVICE)
            && !response.field("cnonce").is_empty();
        answers_our_challenge.then_some(response).ok_or(LoginError::MalformedSasl)
    }

    pub fn user(&self) -> &str {
        self.field("username")
    }

    /// The server's closing token, if the client has proved that it knows `secret`.
    pub fn confirm(&self, secret: &[u8; 16]) -> Option<Vec<u8>> {
        let expected = self.proof(secret, "AUTHENTICATE");
        bool::from(expected.as_bytes().ct_eq(self.field("response").as_bytes()))
            .then(|| format!("rspauth={}", self.proof(secret, "")).into_bytes())
    }

    fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    fn proof(&self, secret: &[u8; 16], method: &str) -> String {
        let hash = |parts: &[&[u8]]| hex::encode(md5_joined(parts));
        let [nonce, count, cnonce, uri] =
            ["nonce", "nc", "cnonce", "digest-uri"].map(|name| self.field(name).as_bytes());
        let mut session = vec![secret, nonce, cnonce];
        session.extend(self.fields.get("authzid").map(String::as_bytes));
        let (a1, a2) = (hash(&session), hash(&[method.as_bytes(), uri]));
        hash(&[a1.as_bytes(), nonce, count, cnonce, b"auth", a2.as_bytes()])
    }
}

/// Parses `name=value,name="quoted value"`. No name may repeat.
fn fields(mut text: &str) -> Option<BTreeMap<String, String>> {
    let mut fields = BTreeMap::new();
    loop {
        text = text.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
        if text.is_empty() {
            return Some(fields);
        }
        let (name, rest) = text.split_once('=')?;
        let value;
        (value, text) = match rest.trim_start().strip_prefix('"') {
            Some(quoted) => unquote(quoted)?,
            None => {
                let (value, rest) = rest.split_once(',').unwrap_or((rest, ""));
                (value.trim().to_owned(), rest)
            }
        };
        if fields.insert(name.trim().to_ascii_lowercase(), value).is_some() {
            return None;
        }
    }
}

/// The text up to the closing quote, and what follows it.
fn unquote(quoted: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = quoted.chars();
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next()?),
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_example_in_the_rfc_is_confirmed() {
        let text = r#"charset=utf-8,username="chris",realm="elwood.innosoft.com",
            nonce="OA6MG9tEQGm2hh",nc=00000001,cnonce="OA6MHXh6VqTrRk",
            digest-uri="imap/elwood.innosoft.com",response=d388dad90d4bbd760a152321f2143af7,qop=auth"#;
        let response = Response { fields: fields(text).unwrap() };
        let secret = md5_joined(&[b"chris:elwood.innosoft.com:secret"]);
        assert_eq!(response.confirm(&secret).unwrap(), b"rspauth=ea40f60335c427b5527b84dbabcdfffd");
        assert_eq!(response.confirm(&[0; 16]), None);
    }

    #[test]
    fn a_repeated_or_unfinished_field_is_refused() {
        assert_eq!(fields(r#"username="a",username="b""#), None);
        assert_eq!(fields(r#"username="a\""#), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn quoted_text_comes_back_unchanged(name in ".*") {
            let quoted = name.replace('\\', r"\\").replace('"', "\\\"");
            prop_assert_eq!(&fields(&format!(r#"a=1, u="{quoted}",b=2"#)).unwrap()["u"], &name);
        }

        #[test]
        fn noise_is_not_a_response(noise in r#"[a-c=,"\\ é]{0,40}"#) {
            prop_assert!(Response::parse(noise.as_bytes(), "nonce").is_err());
        }
    }
}
