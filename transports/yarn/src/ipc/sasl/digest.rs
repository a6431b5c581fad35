//! The client's side of SASL DIGEST-MD5 (RFC 2831), which Hadoop uses to prove a token.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest as _, Md5};

use super::digest_layer::{Cipher, DigestLayer};
use super::{Layer, Mechanism, Protection};
use crate::error::{Error, Result};
use crate::proto::{SaslOffer, Token};

pub(in crate::ipc) struct Digest {
    user: String,
    password: String,
    uri: String,
    cnonce: String,
    weakest: Protection,
    answered: Option<Answered>,
}

/// What follows from our answer.
struct Answered {
    /// What a server that also knows the password will say.
    proof: String,
    secret: [u8; 16],
    level: Protection,
    cipher: Option<Cipher>,
}

impl Digest {
    pub(in crate::ipc) fn new(
        token: &Token,
        offer: &SaslOffer,
        entropy: &[u8],
        weakest: Protection,
    ) -> Self {
        let [user, password, cnonce] = [&token.identifier, &token.password, entropy]
            .map(|bytes| BASE64_STANDARD.encode(bytes));
        let uri = format!("{}/{}", offer.protocol(), offer.server_id());
        Self { user, password, uri, cnonce, weakest, answered: None }
    }
}

impl Mechanism for Digest {
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>> {
        if self.answered.is_some() {
            return Err(malformed());
        }
        let challenge = Directives::parse(challenge)?;
        let realm = challenge.get("realm").unwrap_or_default();
        let nonce = challenge.get("nonce").ok_or_else(malformed)?;
        let offered = challenge.get("qop").unwrap_or("auth");
        let level = self.weakest.agree(|level| lists(offered, qop(level)))?;
        let cipher = (level == Protection::Privacy)
            .then(|| best_cipher(challenge.get("cipher").unwrap_or_default()))
            .transpose()?;

        let (Self { user, password, uri, cnonce, .. }, qop) = (&*self, qop(level));
        let secret: [u8; 16] = Md5::new()
            .chain_update(Md5::digest(format!("{user}:{realm}:{password}")))
            .chain_update(format!(":{nonce}:{cnonce}"))
            .finalize()
            .into();
        let sign = |method: &str| {
            let zeros = match level {
                Protection::Authentication => "",
                _ => ":00000000000000000000000000000000",
            };
            let (secret, request) = (hex(secret), md5_hex(&format!("{method}:{uri}{zeros}")));
            md5_hex(&format!("{secret}:{nonce}:00000001:{cnonce}:{qop}:{request}"))
        };
        let [realm, nonce, uri] =
            [realm, nonce, uri].map(|text| text.replace('\\', r"\\").replace('"', r#"\""#));
        let mut response = format!(
            "charset=utf-8,username=\"{user}\",realm=\"{realm}\",nonce=\"{nonce}\",nc=00000001,\
             cnonce=\"{cnonce}\",digest-uri=\"{uri}\",response={},qop={qop}",
            sign("AUTHENTICATE")
        );
        response.extend(cipher.map(|(name, _)| format!(",cipher=\"{name}\"")));
        let cipher = cipher.map(|(_, cipher)| cipher);
        self.answered = Some(Answered { proof: sign(""), secret, level, cipher });
        Ok(response.into_bytes())
    }

    fn finish(self: Box<Self>, last_words: &[u8]) -> Result<Option<Box<dyn Layer>>> {
        let said = Directives::parse(last_words).unwrap_or_default();
        match self.answered.filter(|answered| said.get("rspauth") == Some(&answered.proof)) {
            Some(Answered { level: Protection::Authentication, .. }) => Ok(None),
            Some(Answered { secret, cipher, .. }) => {
                Ok(Some(Box::new(DigestLayer::new(&secret, cipher))))
            }
            None => Err(Error::Security("the server did not prove that it knows the token".into())),
        }
    }
}

fn qop(level: Protection) -> &'static str {
    match level {
        Protection::Authentication => "auth",
        Protection::Integrity => "auth-int",
        Protection::Privacy => "auth-conf",
    }
}

fn best_cipher(offered: &str) -> Result<(&'static str, Cipher)> {
    Cipher::ALL.into_iter().find(|(name, _)| lists(offered, name)).ok_or_else(|| {
        Error::Security(format!("privacy needs 3des or rc4, and the server offers {offered:?}"))
    })
}

fn lists(list: &str, item: &str) -> bool {
    list.split(',').any(|listed| listed.trim() == item)
}

fn md5_hex(text: &str) -> String {
    hex(Md5::digest(text).into())
}

fn hex(digest: [u8; 16]) -> String {
    format!("{:032x}", u128::from_be_bytes(digest))
}

fn malformed() -> Error {
    Error::Malformed("DIGEST-MD5 challenge".into())
}

/// The parts of `a=1,b="x,y"`. A quoted value may hold commas, equals signs and backslash escapes.
#[derive(Default)]
struct Directives(Vec<(String, String)>);

impl Directives {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let mut rest = str::from_utf8(bytes).map_err(|_| malformed())?;
        let mut found = Vec::new();
        loop {
            rest = rest.trim_start_matches([',', ' ', '\t', '\r', '\n']);
            if rest.is_empty() {
                return Ok(Self(found));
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

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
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
pub(super) mod tests;
