//! The client's side of SASL DIGEST-MD5 (RFC 2831), which Hadoop uses to prove a token.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest as _, Md5};

use crate::error::{Error, Result};
use crate::proto::Token;

/// What the server asked us to sign.
#[derive(Debug, PartialEq)]
pub(super) struct Challenge {
    realm: String,
    nonce: String,
}

/// Our answer, and what a server that also knows the password will say to it.
pub(super) struct Answer {
    pub(super) response: String,
    proof: String,
}

impl Challenge {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let directives = directives(bytes)?;
        let get =
            |name| directives.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str());
        let protection = get("qop").unwrap_or("auth");
        if !protection.split(',').any(|level| level.trim() == "auth") {
            return Err(Error::Unsupported(format!(
                "wire integrity or privacy (hadoop.rpc.protection; the server offers only {protection:?})"
            )));
        }
        Ok(Self {
            realm: get("realm").unwrap_or_default().to_owned(),
            nonce: get("nonce").ok_or_else(malformed)?.to_owned(),
        })
    }

    pub(super) fn answer_with_token(&self, token: &Token, uri: &str, entropy: &[u8]) -> Answer {
        let [user, password, cnonce] = [&token.identifier, &token.password, entropy]
            .map(|bytes| BASE64_STANDARD.encode(bytes));
        self.answer(&user, &password, uri, &cnonce)
    }

    fn answer(&self, user: &str, password: &str, uri: &str, cnonce: &str) -> Answer {
        let Self { realm, nonce } = self;
        let secret = Md5::new()
            .chain_update(Md5::digest(format!("{user}:{realm}:{password}")))
            .chain_update(format!(":{nonce}:{cnonce}"))
            .finalize();
        let sign = |method: &str| {
            let request = Md5::digest(format!("{method}:{uri}"));
            let signed = format!("{secret:x}:{nonce}:00000001:{cnonce}:auth:{request:x}");
            format!("{:x}", Md5::digest(signed))
        };
        let [realm, nonce, uri] =
            [realm, nonce, uri].map(|text| text.replace('\\', r"\\").replace('"', r#"\""#));
        Answer {
            response: format!(
                "charset=utf-8,username=\"{user}\",realm=\"{realm}\",nonce=\"{nonce}\",nc=00000001,\
                 cnonce=\"{cnonce}\",digest-uri=\"{uri}\",response={},qop=auth",
                sign("AUTHENTICATE")
            ),
            proof: sign(""),
        }
    }
}

impl Answer {
    pub(super) fn is_confirmed_by(&self, reply: &[u8]) -> bool {
        directives(reply).is_ok_and(|directives| {
            directives.iter().any(|(key, value)| key == "rspauth" && *value == self.proof)
        })
    }
}

fn malformed() -> Error {
    Error::Malformed("DIGEST-MD5 challenge".into())
}

/// Splits `a=1,b="x,y"`. A quoted value may hold commas, equals signs and backslash escapes.
fn directives(bytes: &[u8]) -> Result<Vec<(String, String)>> {
    let mut rest = str::from_utf8(bytes).map_err(|_| malformed())?;
    let mut found = Vec::new();
    loop {
        rest = rest.trim_start_matches([',', ' ', '\t', '\r', '\n']);
        if rest.is_empty() {
            return Ok(found);
        }
        let (key, after) = rest.split_once('=').ok_or_else(malformed)?;
        let value;
        (value, rest) = match after.trim_start().strip_prefix('"') {
            Some(quoted) => unquote(quoted).ok_or_else(malformed)?,
            None => {
                let (bare, rest) = after.split_once(',').unwrap_or((after, ""));
                (bare.trim().to_owned(), rest)
            }
        };
        found.push((key.trim().to_ascii_lowercase(), value));
    }
}

/// Reads up to the closing quote, and returns what follows it too.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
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

    use super::*;
    use crate::testing::{damaged, seeded};

    const RFC_2831: &[u8] =
        br#"realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8"#;

    #[test]
    fn the_worked_example_of_the_standard_holds() {
        let challenge = Challenge::parse(RFC_2831).unwrap();
        let answer =
            challenge.answer("chris", "secret", "imap/elwood.innosoft.com", "OA6MHXh6VqTrRk");
        assert!(answer.response.contains("response=d388dad90d4bbd760a152321f2143af7"));
        assert!(answer.is_confirmed_by(b"rspauth=ea40f60335c427b5527b84dbabcdfffd"));
        assert!(!answer.is_confirmed_by(b"rspauth=ea40f60335c427b5527b84dbabcdfffe"));
        assert!(!answer.is_confirmed_by(b""));
    }

    #[test]
    fn quoted_values_keep_commas_equals_signs_and_escapes() {
        let challenge = Challenge::parse(br#"qop="auth-conf, auth", nonce="a,b=\"c""#).unwrap();
        assert_eq!(challenge.nonce, r#"a,b="c"#);
    }

    #[test]
    fn a_server_that_insists_on_privacy_is_refused_by_name() {
        let error = Challenge::parse(br#"nonce="n",qop="auth-conf""#).unwrap_err().to_string();
        assert!(
            error.contains("hadoop.rpc.protection") && error.contains("not supported"),
            "{error}"
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_damaged_challenge_is_an_error_or_gets_a_well_formed_answer(bytes in damaged(RFC_2831.to_vec())) {
            if let Ok(challenge) = Challenge::parse(&bytes) {
                let answer = challenge.answer("user", "password", "/default", "cnonce");
                prop_assert_eq!(Challenge::parse(answer.response.as_bytes()).unwrap(), challenge);
            }
        }
    }
}
