use std::io::ErrorKind;

use proptest::prelude::*;

use super::connection::Reply;
use super::stub::{Step, Stub};
use super::*;
use crate::testing::{PATIENCE, damaged, seeded, token};

fn channel(stubs: &[&Stub], identity: Identity) -> Channel {
    let addresses = stubs.iter().map(|stub| stub.address.clone()).collect();
    Channel::new(addresses, CLIENT_PROTOCOL, identity, PATIENCE)
}

fn ada() -> Identity {
    Identity::User("ada".into())
}

fn call(channel: &mut Channel) -> Result<proto::FinishResponse> {
    channel.call("finishApplicationMaster", &proto::Empty {})
}

fn done() -> Step {
    Step::reply(proto::FinishResponse { unregistered: true })
}

fn offer(method: &str, mechanism: &str) -> Step {
    let offer = proto::SaslOffer {
        method: method.into(),
        mechanism: mechanism.into(),
        challenge: Some(br#"realm="default",nonce="n""#.to_vec()),
        ..Default::default()
    };
    Step::reply(proto::Sasl { state: 1, token: None, offers: vec![offer] })
}

#[test]
fn a_silent_daemon_times_the_call_out() {
    let stub = Stub::start([Step::StaySilent]);
    let mut channel = channel(&[&stub], ada());
    channel.timeout = Duration::from_millis(200);
    let (Error::NoReply { cause, .. } | Error::Unreachable { cause, .. }) =
        call(&mut channel).unwrap_err()
    else {
        panic!("not a network error");
    };
    assert_eq!(cause.kind(), ErrorKind::TimedOut);
}

#[test]
fn an_oversized_frame_is_refused_on_its_length_alone() {
    let stub = Stub::start([Step::Raw(b"HTTP".to_vec())]);
    let error = call(&mut channel(&[&stub], ada())).unwrap_err().to_string();
    assert!(error.contains("a frame of 1213486160 bytes is over"), "{error}");
}

#[test]
fn a_standby_is_passed_over_and_not_asked_again() {
    let standby = Stub::start([Step::throw("ipc.StandbyException", "not active")]);
    let active = Stub::start([done(), done()]);
    let mut channel = channel(&[&standby, &active], ada());
    assert!(call(&mut channel).unwrap().unregistered);
    assert!(call(&mut channel).unwrap().unregistered);
    assert_eq!((standby.methods().len(), active.methods().len()), (1, 2));
}

#[test]
fn a_broken_connection_fails_one_call_and_is_then_replaced() {
    let stub = Stub::start([Step::HangUp, done()]);
    let mut channel = channel(&[&stub], ada());
    assert!(matches!(call(&mut channel), Err(Error::NoReply { .. })));
    assert!(call(&mut channel).unwrap().unregistered);
}

#[test]
fn an_exception_keeps_its_name_and_message_but_not_its_trace() {
    let stub = Stub::start([Step::throw("security.SecretManager$InvalidToken", "expired")]);
    let error = call(&mut channel(&[&stub], ada())).unwrap_err();
    assert_eq!(error.to_string(), "InvalidToken: expired");
}

#[test]
fn a_cluster_that_needs_kerberos_is_refused_by_name() {
    let stub = Stub::start([Step::Throw {
        status: 2,
        class: "security.AccessControlException",
        message: "SIMPLE authentication is not enabled.  Available:[TOKEN, KERBEROS]",
    }]);
    let error = call(&mut channel(&[&stub], ada())).unwrap_err().to_string();
    assert!(error.starts_with("Kerberos") && error.contains("not supported"), "{error}");

    let stub = Stub::start([offer("KERBEROS", "GSSAPI")]);
    let error =
        call(&mut channel(&[&stub], Identity::Token(token("kind")))).unwrap_err().to_string();
    assert!(error.contains("KERBEROS") && error.contains("not supported"), "{error}");
}

#[test]
fn a_server_that_does_not_know_the_token_is_sent_no_call() {
    let bluff = proto::Sasl { state: 0, token: Some(b"rspauth=00".to_vec()), offers: vec![] };
    let stub = Stub::start([offer("TOKEN", "DIGEST-MD5"), Step::reply(bluff), done()]);
    let error = call(&mut channel(&[&stub], Identity::Token(token("kind")))).unwrap_err();
    assert!(error.to_string().contains("did not prove"), "{error}");
    assert!(stub.methods().is_empty());
}

fn allocate_reply() -> Vec<u8> {
    let header = proto::ResponseHeader { call_id: 7, status: Some(0), ..Default::default() };
    frame::Builder::new().with(&header).with(&crate::testing::busy_heartbeat()).finish().unwrap()
}

fn decode(mut bytes: &[u8]) -> std::io::Result<Reply<proto::AllocateResponse>> {
    Reply::decode(7, &frame::read(&mut bytes)?)
}

#[test]
fn a_reply_cut_short_anywhere_is_an_error() {
    let whole = allocate_reply();
    assert!(matches!(decode(&whole), Ok(Reply::Success(_))));
    for length in 0..whole.len() {
        assert!(decode(&whole[..length]).is_err(), "frame cut at {length}");
    }
    for length in 4..whole.len() {
        assert!(
            Reply::<proto::AllocateResponse>::decode(7, &whole[4..length]).is_err(),
            "body cut at {length}"
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_reply_is_an_error_or_a_whole_message(bytes in damaged(allocate_reply())) {
        if let Ok(Reply::Success(response)) = decode(&bytes) {
            let again = proto::AllocateResponse::decode(response.encode_to_vec().as_slice());
            prop_assert_eq!(again.unwrap(), response);
        }
    }
}
