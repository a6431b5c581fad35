//! Frames to and from one daemon, wrapped if authentication agreed on a layer.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use super::frame;
use super::sasl::Layer;
use crate::proto;

/// Once there is a layer, no byte goes out or is handed on that has not been through it.
pub(super) struct Wire<S> {
    pub(super) stream: S,
    client_id: [u8; 16],
    layer: Option<Box<dyn Layer>>,
    /// Unwrapped and not yet read. A server may cut its frames into tokens anywhere.
    unread: VecDeque<u8>,
}

impl<S: Read + Write> Wire<S> {
    pub(super) fn new(stream: S, client_id: [u8; 16]) -> Self {
        Self { stream, client_id, layer: None, unread: VecDeque::new() }
    }

    pub(super) fn protect(&mut self, layer: Option<Box<dyn Layer>>) {
        self.layer = layer;
    }

    pub(super) fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// A frame with the header of a call.
    pub(super) fn frame(&self, call_id: i32) -> frame::Builder {
        frame::Builder::new().with(&proto::RequestHeader {
            kind: proto::KIND_PROTOBUF,
            operation: 0,
            call_id,
            client_id: self.client_id.to_vec(),
        })
    }

    pub(super) fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        let Some(layer) = &mut self.layer else { return self.stream.write_all(frame) };
        let token = Some(layer.wrap(frame)?);
        let wrapped = proto::Sasl { state: proto::SASL_WRAP, token, offers: Vec::new() };
        self.stream.write_all(&self.frame(proto::CALL_SASL).with(&wrapped).finish()?)
    }
}

impl<S: Read> Read for Wire<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(layer) = &mut self.layer else { return self.stream.read(buffer) };
        while self.unread.is_empty() && !buffer.is_empty() {
            self.unread = layer.unwrap(&wrapped_token(&frame::read(&mut self.stream)?)?)?.into();
        }
        self.unread.read(buffer)
    }
}

/// Anyone on the path could have written a frame that is not wrapped, so not even an exception in
/// one is believed.
fn wrapped_token(mut body: &[u8]) -> io::Result<Vec<u8>> {
    let header: proto::ResponseHeader = frame::next(&mut body)?;
    if header.call_id.cast_signed() == proto::CALL_SASL
        && let Ok(proto::Sasl { state: proto::SASL_WRAP, token: Some(token), .. }) =
            frame::next(&mut body)
    {
        return Ok(token);
    }
    Err(frame::invalid("a reply on a protected connection is not wrapped"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::ipc::sasl::JAVA_SESSIONS;
    use crate::testing::{damaged, seeded};

    /// Two frames, and their bodies.
    const PLAIN: &[u8] = b"\0\0\0\x05first\0\0\0\x1athe second, which is long.";
    const BODIES: [&[u8]; 2] = [b"first", b"the second, which is long."];

    /// What the server sends for `PLAIN`, cut into tokens of `step` bytes.
    fn sent(session: usize, step: usize) -> Vec<Vec<u8>> {
        let mut server = JAVA_SESSIONS[session].server_layer();
        let header = proto::ResponseHeader {
            call_id: proto::CALL_SASL.cast_unsigned(),
            status: Some(0),
            ..Default::default()
        };
        let wrap = |piece| {
            let token = Some(server.wrap(piece).unwrap());
            let message = proto::Sasl { state: proto::SASL_WRAP, token, offers: Vec::new() };
            frame::Builder::new().with(&header).with(&message).finish().unwrap()
        };
        PLAIN.chunks(step).map(wrap).collect()
    }

    /// The frames that are read before the first error, and that error.
    fn received(session: usize, bytes: Vec<u8>) -> (Vec<Vec<u8>>, String) {
        let mut wire = Wire::new(io::Cursor::new(bytes), [0; 16]);
        wire.protect(Some(JAVA_SESSIONS[session].client_layer()));
        let mut bodies = Vec::new();
        loop {
            match frame::read(&mut wire) {
                Ok(body) => bodies.push(body),
                Err(error) => return (bodies, error.to_string()),
            }
        }
    }

    #[test]
    fn frames_are_read_however_they_are_cut_into_tokens() {
        for session in 0..JAVA_SESSIONS.len() {
            for step in 1..=PLAIN.len() {
                assert_eq!(received(session, sent(session, step).concat()).0, BODIES);
            }
        }
    }

    #[test]
    fn a_token_that_is_repeated_or_left_out_is_refused() {
        for session in 0..JAVA_SESSIONS.len() {
            let tokens = sent(session, 9);
            for (order, whole_frames) in [([0, 0], 1), ([0, 2], 1), ([1, 2], 0)] {
                let (bodies, error) = received(session, order.map(|at| &tokens[at][..]).concat());
                assert_eq!(bodies, BODIES[..whole_frames]);
                assert_eq!(error, "a reply failed its integrity check");
            }
        }
    }

    #[test]
    fn a_reply_that_is_not_wrapped_is_refused() {
        let header = proto::ResponseHeader { status: Some(0), ..Default::default() };
        let bare = frame::Builder::new().with(&header).with(&proto::Empty {}).finish().unwrap();
        let (bodies, error) = received(0, bare);
        assert!(bodies.is_empty() && error.contains("not wrapped"), "{error}");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn damage_ends_the_stream_and_never_changes_a_frame(
            (session, bytes) in (0..JAVA_SESSIONS.len())
                .prop_flat_map(|session| (Just(session), damaged(sent(session, 16).concat())))
        ) {
            let (bodies, _) = received(session, bytes);
            prop_assert_eq!(&bodies[..], &BODIES[..bodies.len()]);
        }
    }
}
