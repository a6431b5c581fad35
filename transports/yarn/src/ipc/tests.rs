use std::io::ErrorKind;

use proptest::prelude::*;

use super::connection::Reply;
use super::stub::{Step, Stub};
use super::*;
use crate::proto;
use crate::testing::{PATIENCE, ada, damaged, seeded, token};

fn channel(stubs: &[&Stub], login: Login) -> Channel {
    let addresses = stubs.iter().map(|stub| stub.address.clone()).collect();
    Channel::new(addresses, CLIENT_PROTOCOL, login, PATIENCE)
}

fn with_token(weakest: Protection) -> Login {
    Login::Token { token: token("kind"), weakest }
}

fn call(channel: &mut Channel) -> Result<proto::FinishResponse> {
    channel.call("finishApplicationMaster", &proto::Empty {})
}

fn done() -> Step {
    Step::reply(proto::FinishResponse { unregistered: true })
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
fn a_server_that_needs_kerberos_says_so() {
    let stub = Stub::start([Step::Throw {
        status: 2,
        class: "security.AccessControlException",
        message: "SIMPLE authentication is not enabled.  Available:[TOKEN, KERBEROS]",
    }]);
    let error = call(&mut channel(&[&stub], ada())).unwrap_err().to_string();
    assert!(error.starts_with("the cluster requires Kerberos"), "{error}");

    let stub = Stub::start([Step::offer("KERBEROS", "GSSAPI")]);
    let error = call(&mut channel(&[&stub], with_token(Protection::Authentication)))
        .unwrap_err()
        .to_string();
    assert!(error.ends_with(r#"by TOKEN/DIGEST-MD5, only ["KERBEROS/GSSAPI"]"#), "{error}");
}

#[test]
fn a_server_that_does_not_know_the_token_is_sent_no_call() {
    let bluff = proto::Sasl { state: 0, token: Some(b"rspauth=00".to_vec()), offers: vec![] };
    let stub = Stub::start([Step::offer("TOKEN", "DIGEST-MD5"), Step::reply(bluff), done()]);
    let error = call(&mut channel(&[&stub], with_token(Protection::Authentication))).unwrap_err();
    assert!(error.to_string().contains("did not prove"), "{error}");
    assert!(stub.methods().is_empty());
}

#[test]
fn a_server_that_offers_less_protection_than_is_configured_is_sent_no_call() {
    let stub = Stub::start(
        [Step::offer("TOKEN", "DIGEST-MD5")].into_iter().chain(Step::admit()).chain([done()]),
    );
    let error = call(&mut channel(&[&stub], with_token(Protection::Integrity))).unwrap_err();
    assert!(error.to_string().ends_with("integrity, and the server offers only authentication"));
    assert!(!error.is_transient() && stub.methods().is_empty());
    assert!(call(&mut channel(&[&stub], with_token(Protection::Authentication))).is_ok());
}

fn with_ticket() -> Login {
    let server = ServerPrincipal { key: "KEY", name: Some("rm/_HOST@R".into()), pattern: None };
    Login::Ticket { server, weakest: Protection::Authentication, proxy_user: None }
}

#[test]
#[cfg(feature = "kerberos")]
fn a_server_without_security_is_refused_where_kerberos_is_configured() {
    let waved_through = Step::reply(proto::Sasl::default());
    let stub = Stub::start([Step::offer("SIMPLE", ""), waved_through]);
    for _ in 0..2 {
        let error = call(&mut channel(&[&stub], with_ticket())).unwrap_err().to_string();
        assert!(error.contains("does not offer authentication by KERBEROS"), "{error}");
    }
    assert!(stub.methods().is_empty());
}

#[test]
#[cfg(not(feature = "kerberos"))]
fn a_build_without_kerberos_names_the_feature() {
    let error = call(&mut channel(&[&Stub::start([])], with_ticket())).unwrap_err().to_string();
    assert!(error.contains("the `kerberos` feature"), "{error}");
}

#[test]
fn persisting_ends_at_an_answer_or_with_the_patience() {
    let standby = || Step::throw("ipc.StandbyException", "not active");
    let stub =
        Stub::start([standby(), Step::HangUp, done(), Step::throw("Refusal", ""), standby()]);
    let mut channel = channel(&[&stub], ada());
    assert!(persist(PATIENCE, || call(&mut channel)).is_ok());
    assert_eq!(persist(PATIENCE, || call(&mut channel)).unwrap_err().class(), Some("Refusal"));
    assert!(persist(Duration::ZERO, || call(&mut channel)).unwrap_err().is_transient());
    assert_eq!(stub.methods().len(), 5);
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
