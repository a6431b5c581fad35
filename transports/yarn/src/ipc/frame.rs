//! A frame is a big-endian length, then protobuf messages, each with a length of its own.

use std::io::{self, Read};

use prost::Message;

/// Hadoop's own limit, in both directions.
const MAX_LENGTH: u32 = 128 << 20;

pub(super) fn invalid(what: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.into())
}

/// A frame being written.
pub(super) struct Builder(Vec<u8>);

impl Builder {
    pub(super) fn new() -> Self {
        Self(vec![0; 4])
    }

    pub(super) fn with(mut self, message: &impl Message) -> Self {
        self.0.extend(message.encode_length_delimited_to_vec());
        self
    }

    pub(super) fn finish(mut self) -> io::Result<Vec<u8>> {
        let length = checked(u32::try_from(self.0.len() - 4).unwrap_or(u32::MAX))?;
        self.0[..4].copy_from_slice(&length.to_be_bytes());
        Ok(self.0)
    }
}

/// Reads one frame's body. Memory grows with what arrives, not with what the peer announces.
pub(super) fn read(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed");
    let mut prefix = [0; 4];
    stream.read_exact(&mut prefix).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => closed(),
        _ => error,
    })?;
    let length = checked(u32::from_be_bytes(prefix))?;
    let mut body = Vec::new();
    if stream.take(length.into()).read_to_end(&mut body)? < length as usize {
        return Err(closed());
    }
    Ok(body)
}

/// Takes the next message off the front of a frame's body.
pub(super) fn next<M: Message + Default>(body: &mut &[u8]) -> io::Result<M> {
    M::decode_length_delimited(body).map_err(|error| invalid(error.to_string()))
}

fn checked(length: u32) -> io::Result<u32> {
    if length > MAX_LENGTH {
        return Err(invalid(format!(
            "a frame of {length} bytes is over Hadoop IPC's limit of {MAX_LENGTH}"
        )));
    }
    Ok(length)
}
