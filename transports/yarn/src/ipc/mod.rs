//! Hadoop's IPC, version 9: framing, token authentication, deadlines and fail-over.

mod connection;
mod digest;
mod frame;
mod socket;
#[cfg(test)]
pub(crate) mod stub;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::{Duration, Instant};

use prost::Message;

use self::connection::Connection;
use crate::error::{Error, Result};
use crate::proto;

pub(crate) const CLIENT_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
pub(crate) const MASTER_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";
pub(crate) const HDFS_PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
pub(crate) const NODE_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB";

/// Who we tell a daemon that we are.
#[derive(Clone, Debug)]
pub(crate) enum Identity {
    /// Hadoop's "simple" authentication, which takes our word for it.
    User(String),
    Token(proto::Token),
}

/// Calls one service, which may be at any of several addresses. Connects when it needs to.
pub(crate) struct Channel {
    /// The one that answered last comes first.
    addresses: Vec<String>,
    protocol: &'static str,
    identity: Identity,
    timeout: Duration,
    connection: Option<Connection>,
}

impl Channel {
    pub(crate) fn new(
        addresses: Vec<String>,
        protocol: &'static str,
        identity: Identity,
        timeout: Duration,
    ) -> Self {
        Self { addresses, protocol, identity, timeout, connection: None }
    }

    /// Takes effect at the next connection. The present one stays authenticated.
    pub(crate) fn set_identity(&mut self, identity: Identity) {
        self.identity = identity;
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
                    // That the call may have taken effect matters more than a later refusal.
                    if !matches!(failure, Some(Error::NoReply { .. })) {
                        failure = Some(error);
                    }
                }
                answered => return answered,
            }
        }
        Err(failure.unwrap_or_else(|| Error::Config("no resource manager address is set".into())))
    }

    fn call_first<R: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<R> {
        let deadline = Instant::now() + self.timeout;
        let connection = match self.connection.take().filter(Connection::is_usable) {
            Some(open) => open,
            None => Connection::open(&self.addresses[0], self.protocol, &self.identity, deadline)?,
        };
        self.connection.insert(connection).call(method, request, deadline)
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").field("addresses", &self.addresses).finish_non_exhaustive()
    }
}
