//! A scripted daemon on loopback, for the faults that a real one cannot be made to show on cue.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use prost::Message;

use super::frame;
use super::sasl::proof_for;
use crate::proto;

/// What the stub does with one call.
pub(crate) enum Step {
    Reply(Vec<u8>),
    Throw {
        status: i32,
        class: &'static str,
        message: &'static str,
    },
    Raw(Vec<u8>),
    /// Answers a DIGEST-MD5 response as a server that knows [`token`](crate::testing::token) does.
    Prove,
    HangUp,
    StaySilent,
}

impl Step {
    pub(crate) fn reply(message: impl Message) -> Self {
        Self::Reply(message.encode_length_delimited_to_vec())
    }

    pub(crate) fn throw(class: &'static str, message: &'static str) -> Self {
        Self::Throw { status: 1, class, message }
    }

    pub(crate) fn offer(method: &str, mechanism: &str) -> Self {
        let offer = proto::SaslOffer {
            method: method.into(),
            mechanism: mechanism.into(),
            challenge: Some(br#"realm="default",nonce="n""#.to_vec()),
            ..Default::default()
        };
        Self::reply(proto::Sasl { state: proto::SASL_NEGOTIATE, token: None, offers: vec![offer] })
    }

    /// The steps that let a client with a token in.
    pub(crate) fn admit() -> [Self; 2] {
        [Self::offer("TOKEN", "DIGEST-MD5"), Self::Prove]
    }
}

type Calls = Arc<Mutex<Vec<(String, Vec<u8>)>>>;

/// Takes one step for each call, over any number of connections, and records the calls.
pub(crate) struct Stub {
    pub(crate) address: String,
    calls: Calls,
}

impl Stub {
    pub(crate) fn start(script: impl IntoIterator<Item = Step>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stub =
            Self { address: listener.local_addr().unwrap().to_string(), calls: Calls::default() };
        let calls = stub.calls.clone();
        let mut script = Vec::from_iter(script).into_iter();
        // The port stays ours until the tests end, so that no late call can reach a stranger.
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                serve(stream, &mut script, &calls).ok();
            }
        });
        stub
    }

    pub(crate) fn methods(&self) -> Vec<String> {
        self.calls.lock().unwrap().iter().map(|(method, _)| method.clone()).collect()
    }

    pub(crate) fn request<M: Message + Default>(&self, index: usize) -> M {
        frame::next(&mut self.calls.lock().unwrap()[index].1.as_slice()).unwrap()
    }
}

fn serve(
    mut stream: TcpStream,
    script: &mut impl Iterator<Item = Step>,
    calls: &Calls,
) -> io::Result<()> {
    stream.read_exact(&mut [0; 7])?;
    loop {
        let body = frame::read(&mut stream)?;
        let mut body = body.as_slice();
        let call_id = frame::next::<proto::RequestHeader>(&mut body)?.call_id;
        if call_id == proto::CALL_CONTEXT {
            continue;
        }
        if call_id >= 0 {
            let method = frame::next::<proto::MethodHeader>(&mut body)?.method;
            calls.lock().unwrap().push((method, body.to_vec()));
        }
        let header = proto::ResponseHeader {
            call_id: call_id.cast_unsigned(),
            status: Some(0),
            ..Default::default()
        };
        let reply = match script.next().unwrap_or(Step::HangUp) {
            Step::Prove => {
                let token = Some(proof_for(frame::next::<proto::Sasl>(&mut body)?.token()));
                let verdict = proto::Sasl { state: proto::SASL_SUCCESS, token, offers: Vec::new() };
                frame::Builder::new().with(&header).with(&verdict).finish()?
            }
            Step::Reply(response) => {
                let body = [header.encode_length_delimited_to_vec(), response].concat();
                [(body.len() as u32).to_be_bytes().to_vec(), body].concat()
            }
            Step::Throw { status, class, message } => frame::Builder::new()
                .with(&proto::ResponseHeader {
                    status: Some(status),
                    exception_class: format!("org.apache.hadoop.{class}"),
                    error_message: format!("{message}\n\tat org.apache.hadoop.ipc.Server.run"),
                    ..header
                })
                .finish()?,
            Step::Raw(bytes) => bytes,
            Step::HangUp => return Ok(()),
            Step::StaySilent => continue,
        };
        stream.write_all(&reply)?;
    }
}
