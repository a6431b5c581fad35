//! A TCP stream on which a whole exchange has one deadline, however slowly its bytes trickle.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

pub(super) struct Socket {
    stream: TcpStream,
    pub(super) deadline: Instant,
}

impl Socket {
    pub(super) fn connect(address: &str, deadline: Instant) -> io::Result<Self> {
        let mut failure = io::Error::other("the name has no address");
        let candidates = resolve(address, deadline)?;
        for (tried, candidate) in candidates.iter().enumerate() {
            // An address that swallows packets must leave time for the others.
            let share = remaining(deadline)?.div_f64((candidates.len() - tried) as f64);
            match TcpStream::connect_timeout(candidate, share) {
                Ok(stream) => {
                    stream.set_nodelay(true)?;
                    return Ok(Self { stream, deadline });
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    #[cfg(feature = "kerberos")]
    pub(super) fn peer(&self) -> io::Result<std::net::IpAddr> {
        Ok(self.stream.peer_addr()?.ip())
    }

    /// Whether the peer has neither hung up nor spoken out of turn. Hadoop closes idle connections.
    pub(super) fn is_quiet(&self) -> bool {
        let would_block = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
        self.stream.set_nonblocking(true).is_ok()
            && self.stream.peek(&mut [0]).is_err_and(would_block)
            && self.stream.set_nonblocking(false).is_ok()
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(remaining(self.deadline)?))?;
        self.stream.read(buffer).map_err(name_timeout)
    }
}

impl Write for Socket {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(Some(remaining(self.deadline)?))?;
        self.stream.write(buffer).map_err(name_timeout)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

/// The system's resolver takes no timeout, so it runs on a thread that we can walk away from.
pub(crate) fn resolve(address: &str, deadline: Instant) -> io::Result<Vec<SocketAddr>> {
    if let Ok(literal) = address.parse() {
        return Ok(vec![literal]);
    }
    let (sender, receiver) = mpsc::channel();
    let address = address.to_owned();
    thread::Builder::new()
        .name("yarn-resolver".into())
        .spawn(move || sender.send(address.to_socket_addrs().map(Vec::from_iter)))?;
    receiver.recv_timeout(remaining(deadline)?).map_err(|_| io::ErrorKind::TimedOut)?
}

fn remaining(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(left) }
}

/// Unix reports a socket's timeout as "resource temporarily unavailable".
fn name_timeout(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
        _ => error,
    }
}
