use proptest::prelude::*;

use super::*;
use crate::testing::{damaged, seeded, token};

const RFC_2831: &[u8] =
    br#"realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8"#;

/// What OpenJDK 17's own client and server said to each other, as `user` with `password`.
pub(in crate::ipc) struct JavaSession {
    offer: &'static str,
    nonce: &'static str,
    cnonce: &'static str,
    response: &'static str,
    proof: &'static str,
    /// Each of [`MESSAGES`] in Base64, as the client and as the server wrapped it.
    tokens: [[&'static str; 2]; 2],
}

/// With its signature the second fills whole blocks, and so needs a whole block of padding.
const MESSAGES: [&[u8]; 2] = [b"hello", b"sixsix"];

pub(in crate::ipc) const JAVA_SESSIONS: [JavaSession; 3] = [
    JavaSession {
        offer: r#"qop="auth-int""#,
        nonce: "9rQvq7sGO8c5Iny3Xoy3nKSSt+hK/NvURRNdUoBa",
        cnonce: "spl/wD4DaqsqYvqJ1xvgGS4p6S1ihj7pi88yU2Qn",
        response: "response=39715d2b99f954fabeddbcee4eb31d35,qop=auth-int",
        proof: "rspauth=bbbc4180575e36278e814a824ad63b78",
        tokens: [
            ["aGVsbG+IJl1H6HYMu3zdAAEAAAAA", "aGVsbG8mNZniw+UnC13fAAEAAAAA"],
            ["c2l4c2l4sq01l7yDgFdH0gABAAAAAQ==", "c2l4c2l4+sFZ9OkFqOiD3wABAAAAAQ=="],
        ],
    },
    JavaSession {
        offer: r#"qop="auth-conf",cipher="3des,rc4,des,rc4-56,rc4-40""#,
        nonce: "/B/5LVD1zncZjthU1c0+3VBxZZYsnnbyhkOuMpCq",
        cnonce: "JfiXGxaCBxfHxXpcb1e4redSsNJfDnZadJoiSBuj",
        response: r#"response=bba2ee0f7ee5fd87193decacaae92590,qop=auth-conf,cipher="3des""#,
        proof: "rspauth=b171565e5656c1f44b01a0e2bb10f702",
        tokens: [
            ["fmF7NxL0kbgfEXQJYxGsxQABAAAAAA==", "LvH38fgh55OCBLEYvv56LgABAAAAAA=="],
            [
                "vbr+6C85gw1ACuJxS2enLYdfMuniOqGJAAEAAAAB",
                "28K3gThQp++elR3lJP+IMZ7qva6ss1r+AAEAAAAB",
            ],
        ],
    },
    JavaSession {
        offer: r#"qop="auth-conf",cipher="rc4,des,rc4-56,rc4-40""#,
        nonce: "d2C2LEifI1jd6j0W2ssGxhjEhxGBtjp1IMN1L4Jv",
        cnonce: "I7kZKKRE262EgXLwRy0iGzF3b1B2FLS6oin+z4px",
        response: r#"response=c414495a71eaf4c25f0666467efc76b3,qop=auth-conf,cipher="rc4""#,
        proof: "rspauth=a42e5ffbe4b8755f8956a6cc97068fc2",
        tokens: [
            ["8ZysDvcniQXaLN57KY6uAAEAAAAA", "SiQ2T0xctcUllELazn1XAAEAAAAA"],
            ["ZDZQoOatnNo2HQjdQRV4AwABAAAAAQ==", "jYQtb+JVJ7M39ZqzKwddTwABAAAAAQ=="],
        ],
    },
];

impl JavaSession {
    fn answered(&self) -> (Box<Digest>, String) {
        let mut digest = digest("user", "password", "/default", self.cnonce);
        let challenge = format!(r#"realm="default",nonce="{}",{}"#, self.nonce, self.offer);
        let response = digest.respond(challenge.as_bytes()).unwrap();
        (digest, String::from_utf8(response).unwrap())
    }

    pub(in crate::ipc) fn client_layer(&self) -> Box<dyn Layer> {
        self.answered().0.finish(self.proof.as_bytes()).unwrap().unwrap()
    }

    pub(in crate::ipc) fn server_layer(&self) -> Box<dyn Layer> {
        let Answered { secret, cipher, .. } = self.answered().0.answered.unwrap();
        Box::new(DigestLayer::for_server(&secret, cipher))
    }
}

/// What a server that knows the tests' token says to `response`.
pub(in crate::ipc) fn proof_for(response: &[u8]) -> Vec<u8> {
    let mut server =
        Digest::new(&token(""), &SaslOffer::default(), &[], Protection::Authentication);
    server.cnonce = Directives::parse(response).unwrap().get("cnonce").unwrap().into();
    server.respond(response).unwrap();
    format!("rspauth={}", server.answered.unwrap().proof).into_bytes()
}

fn digest(user: &str, password: &str, uri: &str, cnonce: &str) -> Box<Digest> {
    let [user, password, uri, cnonce] = [user, password, uri, cnonce].map(String::from);
    let weakest = Protection::Authentication;
    Box::new(Digest { user, password, uri, cnonce, weakest, answered: None })
}

fn answer(weakest: Protection, challenge: &[u8]) -> Result<Directives> {
    let mut digest = Digest { weakest, ..*digest("user", "password", "/default", "cnonce") };
    Ok(Directives::parse(&digest.respond(challenge)?).unwrap())
}

#[test]
fn the_worked_example_of_the_standard_holds() {
    for (last_words, sound) in [
        ("rspauth=ea40f60335c427b5527b84dbabcdfffd", true),
        ("rspauth=ea40f60335c427b5527b84dbabcdfffe", false),
        ("", false),
    ] {
        let mut digest = digest("chris", "secret", "imap/elwood.innosoft.com", "OA6MHXh6VqTrRk");
        let response = Directives::parse(&digest.respond(RFC_2831).unwrap()).unwrap();
        assert_eq!(response.get("response"), Some("d388dad90d4bbd760a152321f2143af7"));
        assert_eq!(digest.finish(last_words.as_bytes()).is_ok(), sound);
    }
}

#[test]
fn integrity_and_both_ciphers_agree_with_java_byte_for_byte() {
    for session in &JAVA_SESSIONS {
        assert!(session.answered().1.ends_with(session.response), "{}", session.offer);
        let mut layer = session.client_layer();
        for (message, tokens) in MESSAGES.into_iter().zip(session.tokens) {
            let [ours, theirs] = tokens.map(|token| BASE64_STANDARD.decode(token).unwrap());
            assert_eq!(layer.wrap(message).unwrap(), ours, "{}", session.offer);
            assert_eq!(layer.unwrap(&theirs).unwrap(), message);
        }
    }
}

#[test]
fn quoted_values_keep_commas_equals_signs_and_escapes() {
    let challenge = Directives::parse(br#"qop="auth-conf, auth", nonce="a,b=\"c""#).unwrap();
    assert_eq!(challenge.get("nonce"), Some(r#"a,b="c"#));
}

#[test]
fn the_strongest_offer_is_taken_and_a_weak_one_is_refused() {
    let all = br#"nonce="n",qop="auth, auth-conf,auth-int",cipher="rc4,3des""#;
    let response = answer(Protection::Authentication, all).unwrap();
    assert_eq!((response.get("qop"), response.get("cipher")), (Some("auth-conf"), Some("3des")));
    for (challenge, words) in [
        (r#"nonce="n""#, "offers only authentication"),
        (r#"nonce="n",qop="auth,auth-int""#, "offers only integrity"),
        (r#"nonce="n",qop="auth-conf",cipher="des,rc4-40""#, "needs 3des or rc4"),
    ] {
        let error = answer(Protection::Privacy, challenge.as_bytes()).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}

fn first_token(session: usize) -> Vec<u8> {
    BASE64_STANDARD.decode(JAVA_SESSIONS[session].tokens[0][1]).unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_challenge_is_an_error_or_gets_a_well_formed_answer(bytes in damaged(RFC_2831.to_vec())) {
        if let Ok(response) = answer(Protection::Authentication, &bytes) {
            let challenge = Directives::parse(&bytes).unwrap();
            prop_assert_eq!(response.get("nonce"), challenge.get("nonce"));
            prop_assert_eq!(response.get("realm"), challenge.get("realm").or(Some("")));
        }
    }

    #[test]
    fn every_damaged_token_is_refused(
        (session, bytes) in (0..JAVA_SESSIONS.len())
            .prop_flat_map(|session| (Just(session), damaged(first_token(session))))
    ) {
        let opened = JAVA_SESSIONS[session].client_layer().unwrap(&bytes);
        prop_assert_eq!(opened.is_ok(), bytes == first_token(session));
    }
}
