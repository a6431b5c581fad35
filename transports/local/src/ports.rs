//! Free ports for a launch spec's `{port:NAME}`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};
use wharfinger::launch::{LaunchSpec, Part, Placeholder};

use crate::turn::Turn;

/// The system calls a port free until its worker has bound it, and could give it out again.
static PROMISED: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

/// One worker's ports. No other worker of this process gets one of them until this is dropped.
pub(crate) struct Ports(BTreeMap<String, u16>);

impl Ports {
    pub(crate) fn reserve(turn: &Turn, spec: &LaunchSpec) -> io::Result<Self> {
        let streams = spec.stdout().into_iter().chain(spec.stderr());
        let values = spec.argv().iter().chain(streams).cloned();
        let mut ports = Self(BTreeMap::new());
        for value in values.chain(spec.env().map(|(_, value)| value)) {
            for part in value.parts() {
                if let Part::Placeholder(Placeholder::Port(name)) = part
                    && !ports.0.contains_key(name)
                {
                    ports.0.insert(name.clone(), promise(turn)?);
                }
            }
        }
        Ok(ports)
    }

    pub(crate) fn by_name(&self) -> &BTreeMap<String, u16> {
        &self.0
    }
}

impl Drop for Ports {
    fn drop(&mut self) {
        let mut promised = PROMISED.lock();
        for port in self.0.values() {
            promised.remove(port);
        }
    }
}

fn promise(_: &Turn) -> io::Result<u16> {
    // These stay bound meanwhile, so that each try gives another port.
    let mut passed_over = Vec::new();
    loop {
        // It is bound on every address, as the worker's may be, and never listens.
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into())?;
        let address = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::AddrNotAvailable)?;
        if PROMISED.lock().insert(address.port()) {
            return Ok(address.port());
        }
        passed_over.push(socket);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_port_is_promised_twice_and_all_come_back() {
        // Among so many, the system alone would repeat some.
        let names = (0..1000).map(|name| Placeholder::Port(name.to_string()));
        let spec = LaunchSpec::new("serve").with_args(names);
        let workers = [(); 2].map(|()| Turn::with(|turn| Ports::reserve(turn, &spec)).unwrap());

        let distinct: BTreeSet<_> = workers.iter().flat_map(|it| it.by_name().values()).collect();
        assert_eq!(distinct.len(), 2000);
        drop(workers);
        assert!(PROMISED.lock().is_empty());
    }
}
