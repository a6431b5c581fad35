//! One authenticated connection to one daemon, with one call in flight at a time.

use std::io::{self, Write};
use std::time::Instant;

use prost::Message;

#[cfg(feature = "kerberos")]
use super::sasl::Gssapi;
use super::sasl::{Digest, Mechanism};
use super::socket::Socket;
use super::wire::Wire;
use super::{Login, frame};
use crate::error::{Error, Result};
use crate::proto;

const VERSION: u8 = 9;
const AUTH_NONE: u8 = 0;
const AUTH_SASL: u8 = 0xDF;

const STATUS_SUCCESS: i32 = 0;
const STATUS_ERROR: i32 = 1;

pub(super) struct Connection {
    wire: Wire<Socket>,
    address: String,
    protocol: &'static str,
    next_call: i32,
    /// False from the moment a frame is sent until its reply has been read whole.
    in_step: bool,
}

impl Connection {
    pub(super) fn open(
        address: &str,
        protocol: &'static str,
        login: &Login,
        deadline: Instant,
    ) -> Result<Self> {
        let unreachable = |cause| Error::Unreachable { address: address.to_owned(), cause };
        let socket = Socket::connect(address, deadline).map_err(unreachable)?;
        let mut connection = Self {
            wire: Wire::new(socket, random().map_err(unreachable)?),
            address: address.to_owned(),
            protocol,
            next_call: 0,
            in_step: true,
        };
        match connection.greet(login) {
            Ok(()) => Ok(connection),
            // No call has been sent yet, so nothing can have taken effect.
            Err(Error::NoReply { cause, .. }) => Err(unreachable(cause)),
            Err(Error::Security(why)) => Err(Error::Security(format!("{address}: {why}"))),
            Err(error) => Err(error),
        }
    }

    pub(super) fn is_usable(&self) -> bool {
        self.in_step && !self.wire.has_unread() && self.wire.stream.is_quiet()
    }

    pub(super) fn call<R: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
        deadline: Instant,
    ) -> Result<R> {
        let id = self.next_call;
        self.next_call = id.checked_add(1).unwrap_or(0);
        self.wire.stream.deadline = deadline;
        let method = proto::MethodHeader {
            method: method.into(),
            protocol: self.protocol.into(),
            version: 1,
        };
        self.exchange(id, self.wire.frame(id).with(&method).with(request))
    }

    fn greet(&mut self, login: &Login) -> Result<()> {
        match login {
            Login::Name { .. } => self.send_preamble(AUTH_NONE)?,
            Login::Token { token, weakest } => {
                let offer = self.negotiate("TOKEN", "DIGEST-MD5")?;
                let entropy = random().map_err(|cause| self.no_reply(cause))?;
                let digest = Digest::new(token, &offer, &entropy, *weakest);
                self.authenticate(offer, Box::new(digest))?;
            }
            #[cfg(feature = "kerberos")]
            Login::Ticket { server, weakest, .. } => {
                let offer = self.negotiate("KERBEROS", "GSSAPI")?;
                let peer = self.wire.stream.peer().map_err(|cause| self.no_reply(cause))?;
                let dialled = (super::host_of(&self.address), peer);
                let gssapi = Gssapi::new(&offer, server, dialled, *weakest)?;
                self.authenticate(offer, Box::new(gssapi))?;
            }
            #[cfg(not(feature = "kerberos"))]
            Login::Ticket { .. } => {
                return Err(Error::Unsupported(
                    "A Kerberos login, in a build without the `kerberos` feature,".into(),
                ));
            }
        }
        let context =
            proto::ConnectionContext { user: login.users(), protocol: self.protocol.into() };
        self.send(self.wire.frame(proto::CALL_CONTEXT).with(&context))
    }

    /// The server's offer of that way to authenticate. No other will do: a server that needs none
    /// may be anybody.
    fn negotiate(&mut self, method: &str, mechanism: &str) -> Result<proto::SaslOffer> {
        self.send_preamble(AUTH_SASL)?;
        let offers = self.sasl(proto::SASL_NEGOTIATE, None, None)?.offers;
        let wanted = offers.iter().find(|it| it.method == method && it.mechanism == mechanism);
        wanted.cloned().ok_or_else(|| {
            let offered =
                offers.iter().map(|offer| format!("{}/{}", offer.method, offer.mechanism));
            Error::Security(format!(
                "the server does not offer authentication by {method}/{mechanism}, only {:?}",
                Vec::from_iter(offered)
            ))
        })
    }

    fn authenticate(
        &mut self,
        mut offer: proto::SaslOffer,
        mut mechanism: Box<dyn Mechanism>,
    ) -> Result<()> {
        let first = mechanism.respond(&offer.challenge.take().unwrap_or_default())?;
        let mut reply = self.sasl(proto::SASL_INITIATE, Some(first), Some(offer))?;
        while reply.state == proto::SASL_CHALLENGE {
            let response = mechanism.respond(reply.token())?;
            reply = self.sasl(proto::SASL_RESPONSE, Some(response), None)?;
        }
        if reply.state != proto::SASL_SUCCESS {
            return Err(Error::Malformed("step of SASL authentication".into()));
        }
        self.wire.protect(mechanism.finish(reply.token())?);
        Ok(())
    }

    fn sasl(
        &mut self,
        state: i32,
        token: Option<Vec<u8>>,
        offer: Option<proto::SaslOffer>,
    ) -> Result<proto::Sasl> {
        let step = proto::Sasl { state, token, offers: Vec::from_iter(offer) };
        self.exchange(proto::CALL_SASL, self.wire.frame(proto::CALL_SASL).with(&step))
    }

    fn send_preamble(&mut self, auth: u8) -> Result<()> {
        let preamble = [b'h', b'r', b'p', b'c', VERSION, 0, auth];
        self.wire.stream.write_all(&preamble).map_err(|cause| self.no_reply(cause))
    }

    fn send(&mut self, frame: frame::Builder) -> Result<()> {
        let bytes = frame.finish().map_err(|error| Error::Invalid(error.to_string()))?;
        self.wire.send(&bytes).map_err(|cause| self.no_reply(cause))
    }

    fn exchange<R: Message + Default>(&mut self, call_id: i32, frame: frame::Builder) -> Result<R> {
        self.in_step = false;
        self.send(frame)?;
        let reply = frame::read(&mut self.wire)
            .and_then(|body| Reply::decode(call_id, &body))
            .map_err(|cause| self.no_reply(cause))?;
        self.in_step = !matches!(reply, Reply::Fatal(_));
        match reply {
            Reply::Success(response) => Ok(response),
            Reply::Failure(error) | Reply::Fatal(error) => Err(error),
        }
    }

    fn no_reply(&self, cause: io::Error) -> Error {
        Error::NoReply { address: self.address.clone(), cause }
    }
}

pub(super) enum Reply<R> {
    Success(R),
    /// This call failed, and the connection is still good.
    Failure(Error),
    /// The server is closing the connection.
    Fatal(Error),
}

impl<R: Message + Default> Reply<R> {
    pub(super) fn decode(call_id: i32, mut body: &[u8]) -> io::Result<Self> {
        let header: proto::ResponseHeader = frame::next(&mut body)?;
        match header.status {
            None => Err(frame::invalid("a reply has no status")),
            Some(STATUS_SUCCESS | STATUS_ERROR) if header.call_id.cast_signed() != call_id => {
                Err(frame::invalid("a reply answers another call"))
            }
            Some(STATUS_SUCCESS) => frame::next(&mut body).map(Self::Success),
            Some(STATUS_ERROR) => Ok(Self::Failure(exception(&header))),
            Some(_) => Ok(Self::Fatal(exception(&header))),
        }
    }
}

fn exception(header: &proto::ResponseHeader) -> Error {
    if header.error_message.contains("SIMPLE authentication is not enabled") {
        return Error::Security(
            "the cluster requires Kerberos, so hadoop.security.authentication must be `kerberos`"
                .into(),
        );
    }
    Error::remote(&header.exception_class, &header.error_message)
}

fn random() -> io::Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}
