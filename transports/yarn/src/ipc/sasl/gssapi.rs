//! The client's side of SASL GSSAPI (RFC 4752), with the ticket in the user's Kerberos cache.

use std::io;
use std::net::IpAddr;

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::credential::{Cred, CredUsage};
use libgssapi::error::{Error as GssError, MajorFlags};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_KRB5_PRINCIPAL, OidSet};

use super::{Layer, Mechanism, Protection, ServerPrincipal};
use crate::error::{Error, Result};
use crate::ipc::frame::invalid;
use crate::proto::SaslOffer;

/// The longest message that we take, in the three bytes that the standard has for it.
const MAX_MESSAGE: [u8; 3] = [0xff; 3];

pub(in crate::ipc) struct Gssapi {
    context: ClientCtx,
    server: String,
    weakest: Protection,
    agreed: Option<Protection>,
}

impl Gssapi {
    /// Fails, before the KDC is asked for anything, if the offer does not name `expected`.
    /// `host` is the server as the configuration names it, and `peer` what answered there.
    pub(in crate::ipc) fn new(
        offer: &SaslOffer,
        expected: &ServerPrincipal,
        (host, peer): (&str, IpAddr),
        weakest: Protection,
    ) -> Result<Self> {
        let offered = expected.with_realm(offer.protocol(), offer.server_id())?;
        let name = Name::new(offered.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL))
            .and_then(|name| name.canonicalize(Some(GSS_MECH_KRB5)))
            .map_err(|error| failed(&offered, error))?;
        let server = name.to_string();
        expected.check(&server, host, || dns_lookup::lookup_addr(&peer).ok())?;
        // Without the flag for delegation, the server is not given the user's ticket.
        let flags = CtxFlags::GSS_C_MUTUAL_FLAG
            | CtxFlags::GSS_C_REPLAY_FLAG
            | CtxFlags::GSS_C_SEQUENCE_FLAG
            | CtxFlags::GSS_C_INTEG_FLAG
            | CtxFlags::GSS_C_CONF_FLAG;
        let context = ClientCtx::new(Some(ticket()?), name, flags, Some(GSS_MECH_KRB5));
        Ok(Self { context, server, weakest, agreed: None })
    }

    fn choose_layer(&mut self, challenge: &[u8]) -> Result<Vec<u8>> {
        let offer = self.context.unwrap(challenge).map_err(|error| failed(&self.server, error))?;
        let [offered, _, _, _] = offer[..] else {
            return Err(Error::Malformed("GSSAPI offer of protection".into()));
        };
        let level = self.weakest.agree(|level| offered & bit(level) != 0)?;
        let [a, b, c] = if level == Protection::Authentication { [0; 3] } else { MAX_MESSAGE };
        let choice = self.context.wrap(false, &[bit(level), a, b, c]);
        self.agreed = Some(level);
        Ok(choice.map_err(|error| failed(&self.server, error))?.to_vec())
    }
}

impl Mechanism for Gssapi {
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>> {
        if self.context.is_complete() {
            return self.choose_layer(challenge);
        }
        let token = self.context.step(Some(challenge).filter(|token| !token.is_empty()), None);
        let token = token.map_err(|error| failed(&self.server, error))?;
        Ok(token.map(|token| token.to_vec()).unwrap_or_default())
    }

    fn finish(self: Box<Self>, _: &[u8]) -> Result<Option<Box<dyn Layer>>> {
        match self.agreed {
            Some(Protection::Authentication) => Ok(None),
            Some(level) => Ok(Some(Box::new(GssLayer {
                context: self.context,
                encrypt: level == Protection::Privacy,
            }))),
            None => {
                Err(Error::Security(format!("the server did not prove that it is {}", self.server)))
            }
        }
    }
}

struct GssLayer {
    context: ClientCtx,
    encrypt: bool,
}

impl Layer for GssLayer {
    fn wrap(&mut self, message: &[u8]) -> io::Result<Vec<u8>> {
        Ok(self.context.wrap(self.encrypt, message).map_err(io::Error::other)?.to_vec())
    }

    fn unwrap(&mut self, token: &[u8]) -> io::Result<Vec<u8>> {
        match self.context.unwrap(token) {
            Ok(message) => Ok(message.to_vec()),
            Err(error) => Err(invalid(format!("a reply failed its integrity check: {error}"))),
        }
    }
}

fn bit(level: Protection) -> u8 {
    match level {
        Protection::Authentication => 1,
        Protection::Integrity => 2,
        Protection::Privacy => 4,
    }
}

/// The cache is read anew for each connection, so a later `kinit` takes effect.
fn ticket() -> Result<Cred> {
    let acquired = OidSet::singleton(GSS_MECH_KRB5).and_then(|kerberos| {
        let ticket = Cred::acquire(None, None, CredUsage::Initiate, Some(&kerberos))?;
        Ok((ticket.lifetime()?, ticket))
    });
    let problem = match acquired {
        Ok((left, ticket)) if !left.is_zero() => return Ok(ticket),
        Err(error) if error.major.bits() != MajorFlags::GSS_S_CREDENTIALS_EXPIRED.bits() => {
            format!("there is no usable Kerberos ticket, so run kinit: {error}")
        }
        _ => "the Kerberos ticket has expired, so run kinit".into(),
    };
    Err(Error::Security(problem))
}

fn failed(server: &str, error: GssError) -> Error {
    Error::Security(format!("Kerberos authentication to {server} failed: {error}"))
}
