//! Who we tell a daemon that we are, and what we ask of it in return.

use super::sasl::{Protection, ServerPrincipal};
use crate::proto;

#[derive(Clone, Debug)]
pub(crate) enum Login {
    /// Hadoop's "simple" authentication, which takes our word for it. There is no key, so nothing
    /// can be protected.
    Name {
        user: String,
        proxy_user: Option<String>,
    },
    Token {
        token: proto::Token,
        weakest: Protection,
    },
    /// The ticket in the user's Kerberos cache.
    #[cfg_attr(not(feature = "kerberos"), expect(dead_code))]
    Ticket {
        server: ServerPrincipal,
        weakest: Protection,
        proxy_user: Option<String>,
    },
}

impl Login {
    /// The users to name in a connection's context. After a token or a ticket the server knows who
    /// we are, and takes any name that is not exactly that for an impersonation.
    pub(super) fn users(&self) -> Option<proto::UserInformation> {
        let (effective_user, real_user) = match self.clone() {
            Self::Name { user, proxy_user: Some(other) } => (other, Some(user)),
            Self::Name { user, proxy_user: None } => (user, None),
            Self::Ticket { proxy_user, .. } => (proxy_user?, None),
            Self::Token { .. } => return None,
        };
        Some(proto::UserInformation { effective_user, real_user })
    }
}
