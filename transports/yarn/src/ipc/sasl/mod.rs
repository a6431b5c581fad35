//! What the two ways to authenticate have in common.

mod digest;
mod digest_layer;
#[cfg(feature = "kerberos")]
mod gssapi;
mod principal;

use std::{fmt, io};

pub(super) use self::digest::Digest;
#[cfg(test)]
pub(super) use self::digest::tests::{JAVA_SESSIONS, proof_for};
#[cfg(feature = "kerberos")]
pub(super) use self::gssapi::Gssapi;
pub(crate) use self::principal::ServerPrincipal;
use crate::error::{Error, Result};

/// The levels of `hadoop.rpc.protection`, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protection {
    Authentication,
    Integrity,
    Privacy,
}

impl Protection {
    pub(crate) const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];

    /// The strongest level that the server offers, unless that is weaker than `self`.
    fn agree(self, is_offered: impl Fn(Self) -> bool) -> Result<Self> {
        match Self::ALL.into_iter().rev().find(|&level| is_offered(level)) {
            Some(best) if best >= self => Ok(best),
            Some(best) => Err(Error::Security(format!(
                "hadoop.rpc.protection asks for {self}, and the server offers only {best}"
            ))),
            None => Err(Error::Security("the server offers no known level of protection".into())),
        }
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Authentication => "authentication",
            Self::Integrity => "integrity",
            Self::Privacy => "privacy",
        })
    }
}

/// The client's side of one authentication.
pub(super) trait Mechanism {
    /// Answers the server's next challenge. The first may be empty.
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>>;

    /// Takes the server's word of success, and fails unless the server has proved itself.
    /// Returns the layer that was agreed on, if any.
    fn finish(self: Box<Self>, last_words: &[u8]) -> Result<Option<Box<dyn Layer>>>;
}

/// Signs or encrypts the messages of one connection. It is of no use after an error.
pub(super) trait Layer: Send {
    fn wrap(&mut self, message: &[u8]) -> io::Result<Vec<u8>>;

    /// Fails unless `token` is the server's next message, unchanged.
    fn unwrap(&mut self, token: &[u8]) -> io::Result<Vec<u8>>;
}
