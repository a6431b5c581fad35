//! Hadoop's IPC, version 9: framing, authentication, protection, deadlines and fail-over.

mod connection;
mod frame;
mod login;
mod retry;
mod sasl;
mod socket;
#[cfg(test)]
pub(crate) mod stub;
#[cfg(test)]
mod tests;
mod wire;

use std::fmt;
use std::time::{Duration, Instant};

use prost::Message;

use self::connection::Connection;
pub(crate) use self::login::Login;
pub(crate) use self::retry::persist;
pub(crate) use self::sasl::{Protection, ServerPrincipal};
pub(crate) use self::socket::resolve;
use crate::error::{Error, Result};

pub(crate) const CLIENT_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
pub(crate) const MASTER_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";
pub(crate) const HDFS_PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
pub(crate) const NODE_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB";

/// The host of a `host:port`.
pub(crate) fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host)
}

/// Calls one service, which may be at any of several addresses. Connects when it needs to.
pub(crate) struct Channel {
    /// The one that answered last comes first.
    addresses: Vec<String>,
    protocol: &'static str,
    login: Login,
    timeout: Duration,
    connection: Option<Connection>,
}

impl Channel {
    pub(crate) fn new(
        addresses: Vec<String>,
        protocol: &'static str,
        login: Login,
        timeout: Duration,
    ) -> Self {
        Self { addresses, protocol, login, timeout, connection: None }
    }

    /// Takes effect at the next connection. The present one stays authenticated.
    pub(crate) fn set_login(&mut self, login: Login) {
        self.login = login;
    }

    /// Makes the call at most once at each address, and gives each the whole timeout.
    ///
    /// Every call to the resource manager is safe to repeat, and a node has only one address.
    pub(crate) fn call<R: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<R> {
        let mut failure = None;
        for _ in 0..self.addresses.len() {
            match self.call_first(method, request) {
                Err(error) if error.is_transient() => {
                    tracing::debug!(method, %error, "call failed");
                    self.connection = None;
                    self.addresses.rotate_left(1);
                    failure = Some(retry::weightier(failure, error));
                }
                answered => return answered,
            }
        }
        Err(failure.unwrap_or_else(|| Error::Config("no address is set".into())))
    }

    fn call_first<R: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<R> {
        let deadline = Instant::now() + self.timeout;
        let connection = match self.connection.take().filter(Connection::is_usable) {
            Some(open) => open,
            None => Connection::open(&self.addresses[0], self.protocol, &self.login, deadline)?,
        };
        self.connection.insert(connection).call(method, request, deadline)
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").field("addresses", &self.addresses).finish_non_exhaustive()
    }
}
