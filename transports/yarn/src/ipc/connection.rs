//! One authenticated connection to one daemon, with one call in flight at a time.

use std::io::{self, Write};
use std::time::Instant;

use prost::Message;

use super::digest::Challenge;
use super::socket::Socket;
use super::{Identity, frame};
use crate::error::{Error, Result};
use crate::proto;

const VERSION: u8 = 9;
const AUTH_NONE: u8 = 0;
const AUTH_SASL: u8 = 0xDF;

const CALL_CONTEXT: i32 = -3;
const CALL_SASL: i32 = -33;

const KIND_PROTOBUF: i32 = 2;
const STATUS_SUCCESS: i32 = 0;
const STATUS_ERROR: i32 = 1;

const SASL_SUCCESS: i32 = 0;
const SASL_NEGOTIATE: i32 = 1;
const SASL_INITIATE: i32 = 2;

pub(super) struct Connection {
    socket: Socket,
    address: String,
    protocol: &'static str,
    client_id: [u8; 16],
    next_call: i32,
    /// False from the moment a frame is sent until its reply has been read whole.
    in_step: bool,
}

impl Connection {
    pub(super) fn open(
        address: &str,
        protocol: &'static str,
        identity: &Identity,
        deadline: Instant,
    ) -> Result<Self> {
        let unreachable = |cause| Error::Unreachable { address: address.to_owned(), cause };
        let mut connection = Self {
            socket: Socket::connect(address, deadline).map_err(unreachable)?,
            address: address.to_owned(),
            protocol,
            client_id: random().map_err(unreachable)?,
            next_call: 0,
            in_step: true,
        };
        match connection.greet(identity) {
            Ok(()) => Ok(connection),
            // No call has been sent yet, so nothing can have taken effect.
            Err(Error::NoReply { cause, .. }) => Err(unreachable(cause)),
            Err(error) => Err(error),
        }
    }

    pub(super) fn is_usable(&self) -> bool {
        self.in_step && self.socket.is_quiet()
    }

    pub(super) fn call<R: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
        deadline: Instant,
    ) -> Result<R> {
        let id = self.next_call;
        self.next_call = id.checked_add(1).unwrap_or(0);
        self.socket.deadline = deadline;
        let method = proto::MethodHeader {
            method: method.into(),
            protocol: self.protocol.into(),
            version: 1,
        };
        self.exchange(id, self.frame(id).with(&method).with(request))
    }

    fn greet(&mut self, identity: &Identity) -> Result<()> {
        let user = match identity {
            Identity::User(name) => {
                self.send_preamble(AUTH_NONE)?;
                Some(proto::UserInformation { effective_user: name.clone() })
            }
            Identity::Token(token) => {
                self.send_preamble(AUTH_SASL)?;
                self.prove(token)?;
                // The token names the user, and a second name that differs is fatal.
                None
            }
        };
        let context = proto::ConnectionContext { user, protocol: self.protocol.into() };
        self.send(self.frame(CALL_CONTEXT).with(&context))
    }

    fn prove(&mut self, token: &proto::Token) -> Result<()> {
        let offers = self.sasl(proto::Sasl { state: SASL_NEGOTIATE, ..Default::default() })?.offers;
        let Some(mut offer) = offers
            .iter()
            .find(|offer| offer.method == "TOKEN" && offer.mechanism == "DIGEST-MD5")
            .cloned()
        else {
            let offered: Vec<_> = offers
                .iter()
                .map(|offer| format!("{}/{}", offer.method, offer.mechanism))
                .collect();
            return Err(Error::Unsupported(format!(
                "authentication by {offered:?}, which is all that {} offers,",
                self.address
            )));
        };
        let challenge = Challenge::parse(&offer.challenge.take().unwrap_or_default())?;
        let uri = format!("{}/{}", offer.protocol(), offer.server_id());
        let entropy = random().map_err(|cause| self.no_reply(cause))?;
        let answer = challenge.answer_with_token(token, &uri, &entropy);
        let verdict = self.sasl(proto::Sasl {
            state: SASL_INITIATE,
            token: Some(answer.response.clone().into_bytes()),
            offers: vec![offer],
        })?;
        if verdict.state != SASL_SUCCESS || !answer.is_confirmed_by(verdict.token()) {
            return Err(
                self.no_reply(frame::invalid("the server did not prove that it knows the token"))
            );
        }
        Ok(())
    }

    fn sasl(&mut self, step: proto::Sasl) -> Result<proto::Sasl> {
        self.exchange(CALL_SASL, self.frame(CALL_SASL).with(&step))
    }

    fn frame(&self, call_id: i32) -> frame::Builder {
        frame::Builder::new().with(&proto::RequestHeader {
            kind: KIND_PROTOBUF,
            operation: 0,
            call_id,
            client_id: self.client_id.to_vec(),
        })
    }

    fn send_preamble(&mut self, auth: u8) -> Result<()> {
        let preamble = [b'h', b'r', b'p', b'c', VERSION, 0, auth];
        self.socket.write_all(&preamble).map_err(|cause| self.no_reply(cause))
    }

    fn send(&mut self, frame: frame::Builder) -> Result<()> {
        let bytes = frame.finish().map_err(|error| Error::Invalid(error.to_string()))?;
        self.socket.write_all(&bytes).map_err(|cause| self.no_reply(cause))
    }

    fn exchange<R: Message + Default>(&mut self, call_id: i32, frame: frame::Builder) -> Result<R> {
        self.in_step = false;
        self.send(frame)?;
        let reply = frame::read(&mut self.socket)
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
        return Error::Unsupported("Kerberos, which this cluster requires,".into());
    }
    Error::remote(&header.exception_class, &header.error_message)
}

fn random() -> io::Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}
