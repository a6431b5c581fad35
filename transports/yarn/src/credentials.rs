//! Hadoop's token file, in both of its formats.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fmt, fs};

use prost::Message;

use crate::error::{Error, Result};
use crate::proto::{self, Token};

const MAGIC: &[u8] = b"HDTS";
const FORMAT_WRITABLE: u8 = 0;
const FORMAT_PROTOBUF: u8 = 1;

/// The kind of the token with which a master speaks to the resource manager.
pub(crate) const MANAGER_TOKEN: &str = "YARN_AM_RM_TOKEN";

/// How the aliases of a master's TLS key, its trust store and their passwords begin.
const MASTER_SECRETS: &str = "yarn.application.am.";

/// Tokens and secret keys, as Hadoop's `dtutil` and `fetchdt` write them.
///
/// What is given to a submission reaches the master and, from there, its workers. The contents
/// stay out of `Debug` and of errors.
///
/// ```
/// use wharfinger_yarn::Credentials;
///
/// let credentials = Credentials::new().with_secret("database", b"hunter2");
/// let read_back = Credentials::from_bytes(&credentials.to_bytes())?;
/// assert_eq!(read_back.secret("database"), Some(&b"hunter2"[..]));
/// assert!(!format!("{read_back:?}").contains("hunter2"));
/// # Ok::<(), wharfinger_yarn::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    tokens: BTreeMap<String, Token>,
    secrets: BTreeMap<String, Vec<u8>>,
}

impl Credentials {
    /// No tokens and no secrets.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the files that `HADOOP_TOKEN_FILE_LOCATION` names, as it does in every container.
    /// They are separated by commas, and a later one's entry replaces an earlier one's. Empty if
    /// the variable is not set.
    pub fn from_env() -> Result<Self> {
        match env::var("HADOOP_TOKEN_FILE_LOCATION") {
            Ok(list) => Self::from_files(&list),
            Err(env::VarError::NotUnicode(path)) => Self::from_file(path),
            Err(env::VarError::NotPresent) => Ok(Self::new()),
        }
    }

    fn from_files(list: &str) -> Result<Self> {
        let mut all = Self::new();
        for path in list.split(',').map(str::trim).filter(|path| !path.is_empty()) {
            let Self { tokens, secrets } = Self::from_file(path)?;
            all.tokens.extend(tokens);
            all.secrets.extend(secrets);
        }
        Ok(all)
    }

    /// Reads a token file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&fs::read(path).map_err(Error::file(path))?)
            .map_err(|_| Error::Malformed(format!("token file {}", path.display())))
    }

    /// Reads the contents of a token file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let parsed = match bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first) {
            Some((&FORMAT_WRITABLE, body)) => Writable(body).credentials(),
            Some((&FORMAT_PROTOBUF, body)) => from_protobuf(body),
            _ => None,
        };
        parsed.ok_or_else(|| Error::Malformed("token file".into()))
    }

    /// The contents of a token file, in the format that every Hadoop release reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = [MAGIC, &[FORMAT_WRITABLE]].concat();
        put_length(&mut out, self.tokens.len());
        for (alias, token) in &self.tokens {
            let Token { identifier, password, kind, service } = token;
            for field in
                [alias.as_bytes(), identifier, password, kind.as_bytes(), service.as_bytes()]
            {
                put_bytes(&mut out, field);
            }
        }
        put_length(&mut out, self.secrets.len());
        for (alias, secret) in &self.secrets {
            put_bytes(&mut out, alias.as_bytes());
            put_bytes(&mut out, secret);
        }
        out
    }

    /// Adds a secret key, or replaces the one of that name.
    #[must_use]
    pub fn with_secret(mut self, alias: impl Into<String>, secret: impl Into<Vec<u8>>) -> Self {
        self.secrets.insert(alias.into(), secret.into());
        self
    }

    /// The secret key of that name.
    pub fn secret(&self, alias: &str) -> Option<&[u8]> {
        self.secrets.get(alias).map(Vec::as_slice)
    }

    /// The kind of each token, such as `HDFS_DELEGATION_TOKEN`.
    pub fn token_kinds(&self) -> impl Iterator<Item = &str> {
        self.tokens.values().map(|token| token.kind.as_str())
    }

    pub(crate) fn remove_secret(&mut self, alias: &str) -> Option<Vec<u8>> {
        self.secrets.remove(alias)
    }

    /// A token's alias varies, so the kind is the way to find it.
    pub(crate) fn tokens_of(&self, kind: &'static str) -> impl Iterator<Item = &Token> {
        self.tokens.values().filter(move |token| token.kind == kind)
    }

    pub(crate) fn add_token(&mut self, token: Token) {
        self.tokens.insert(token.service.clone(), token);
    }

    pub(crate) fn without_secrets(&self) -> Self {
        Self { tokens: self.tokens.clone(), secrets: BTreeMap::new() }
    }

    /// What goes into a launch: everything but what the manager gave to one master, or nothing if
    /// that is all.
    pub(crate) fn for_launch(&self) -> Option<Vec<u8>> {
        let mut shared = self.clone();
        shared.tokens.retain(|_, token| token.kind != MANAGER_TOKEN);
        shared.secrets.retain(|alias, _| !alias.starts_with(MASTER_SECRETS));
        (shared != Self::new()).then(|| shared.to_bytes())
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("tokens", &Vec::from_iter(self.token_kinds()))
            .field("secrets", &self.secrets.len())
            .finish()
    }
}

fn from_protobuf(body: &[u8]) -> Option<Credentials> {
    let proto::Credentials { tokens, secrets } = Message::decode_length_delimited(body).ok()?;
    Some(Credentials {
        tokens: tokens
            .into_iter()
            .map(|entry| Some((entry.alias, entry.token?)))
            .collect::<Option<_>>()?,
        secrets: secrets
            .into_iter()
            .map(|entry| Some((entry.alias, entry.secret?)))
            .collect::<Option<_>>()?,
    })
}

/// The unread part of a file in Hadoop's `Writable` encoding.
struct Writable<'a>(&'a [u8]);

impl Writable<'_> {
    fn credentials(mut self) -> Option<Credentials> {
        let mut credentials = Credentials::new();
        for _ in 0..self.length()? {
            let alias = self.text()?;
            let token = Token {
                identifier: self.bytes()?,
                password: self.bytes()?,
                kind: self.text()?,
                service: self.text()?,
            };
            credentials.tokens.insert(alias, token);
        }
        for _ in 0..self.length()? {
            credentials.secrets.insert(self.text()?, self.bytes()?);
        }
        Some(credentials)
    }

    /// Hadoop's vint, which is not protobuf's varint: a first byte from -113 down to -116
    /// announces one to four big-endian bytes. The rest are negative, or too large for a length.
    fn length(&mut self) -> Option<usize> {
        match self.0.split_off_first()?.cast_signed() {
            small @ 0.. => usize::try_from(small).ok(),
            marker @ -116..=-113 => {
                let digits = self.0.split_off(..usize::from(marker.abs_diff(-112)))?;
                Some(digits.iter().fold(0, |value, &digit| value << 8 | usize::from(digit)))
            }
            _ => None,
        }
    }

    fn bytes(&mut self) -> Option<Vec<u8>> {
        let length = self.length()?;
        self.0.split_off(..length).map(<[u8]>::to_vec)
    }

    fn text(&mut self) -> Option<String> {
        String::from_utf8(self.bytes()?).ok()
    }
}

fn put_length(out: &mut Vec<u8>, length: usize) {
    let digits = length.to_be_bytes();
    let digits = &digits[length.leading_zeros() as usize / 8..];
    if length < 128 {
        out.push(length as u8);
    } else {
        out.push((-112 - digits.len() as i8).cast_unsigned());
        out.extend(digits);
    }
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_length(out, bytes.len());
    out.extend(bytes);
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{damaged, seeded, token};

    // Hadoop 3.4.2's `Credentials.writeTokenStorageToStream` wrote these from `sample()`'s values.
    const WRITABLE: &[u8] = include_bytes!("../tests/fixtures/writable.tokens");
    const PROTOBUF: &[u8] = include_bytes!("../tests/fixtures/protobuf.tokens");

    fn sample() -> Credentials {
        let mut credentials = Credentials::new().with_secret("long", [7; 300]);
        credentials.tokens.insert("hdfs".into(), token("HDFS_DELEGATION_TOKEN"));
        credentials
    }

    #[test]
    fn both_of_hadoops_formats_are_read_and_its_default_is_written() {
        assert_eq!(Credentials::from_bytes(WRITABLE).unwrap(), sample());
        assert_eq!(Credentials::from_bytes(PROTOBUF).unwrap(), sample());
        assert_eq!(sample().to_bytes(), WRITABLE);
    }

    #[test]
    fn a_file_cut_short_anywhere_is_an_error() {
        for file in [WRITABLE, PROTOBUF] {
            for length in 0..file.len() {
                assert!(Credentials::from_bytes(&file[..length]).is_err(), "cut at {length}");
            }
        }
    }

    #[test]
    fn a_launch_gets_everything_but_the_masters_own_token_and_tls_key() {
        let with_manager = |mut credentials: Credentials| {
            credentials.tokens.insert(String::new(), token(MANAGER_TOKEN));
            ["keystore", "keystore.password", "truststore", "truststore.password"]
                .map(|name| format!("yarn.application.am.{name}"))
                .into_iter()
                .fold(credentials, |all, alias| all.with_secret(alias, "key"))
        };
        assert_eq!(with_manager(sample()).for_launch(), Some(sample().to_bytes()));
        assert_eq!(with_manager(Credentials::new()).for_launch(), None);
    }

    #[test]
    fn a_list_of_files_is_read_in_order() {
        let directory = tempfile::tempdir().unwrap();
        let [first, second, absent] = ["first", "second", "absent"]
            .map(|name| format!("{}/{name}", directory.path().display()));
        fs::write(&first, WRITABLE).unwrap();
        fs::write(&second, Credentials::new().with_secret("long", "later").to_bytes()).unwrap();
        let both = Credentials::from_files(&format!("{first}, {second},")).unwrap();
        assert_eq!(both, sample().with_secret("long", "later"));
        assert_eq!(Credentials::from_files("").unwrap(), Credentials::new());
        let error = Credentials::from_files(&format!("{first},{absent}")).unwrap_err();
        assert!(error.to_string().starts_with(&absent), "{error}");
    }

    #[test]
    fn debug_shows_no_token() {
        assert_eq!(
            format!("{:?}", sample()),
            r#"Credentials { tokens: ["HDFS_DELEGATION_TOKEN"], secrets: 1 }"#
        );
        assert_eq!(format!("{:?}", token("kind")), "Token { .. }");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn secrets_of_any_length_survive_a_round_trip(secrets in btree_map(".{0,9}", vec(any::<u8>(), 0..300), 0..3)) {
            let credentials = Credentials { secrets, ..sample() };
            prop_assert_eq!(Credentials::from_bytes(&credentials.to_bytes()).unwrap(), credentials);
        }

        #[test]
        fn a_damaged_file_is_an_error_or_sound_credentials(
            bytes in prop_oneof![damaged(WRITABLE.to_vec()), damaged(PROTOBUF.to_vec())]
        ) {
            if let Ok(credentials) = Credentials::from_bytes(&bytes) {
                prop_assert_eq!(Credentials::from_bytes(&credentials.to_bytes()).unwrap(), credentials);
            }
        }
    }
}
