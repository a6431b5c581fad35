//! Integrity and privacy after DIGEST-MD5 (RFC 2831, sections 2.3 and 2.4).

use std::io;

use cbc::cipher::{Array, BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::TdesEde2;
use hmac::{Hmac, KeyInit, Mac};
use md5::{Digest as _, Md5};
use rc4::{Rc4, StreamCipher};

use super::Layer;
use crate::ipc::frame::invalid;

const MAC_LENGTH: usize = 10;
const DES_BLOCK: usize = 8;
const MESSAGE_TYPE: [u8; 2] = [0, 1];

/// The standard's other ciphers have keys of 56 bits or fewer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cipher {
    TripleDes,
    Rc4,
}

impl Cipher {
    /// By their names on the wire, best first.
    pub(super) const ALL: [(&str, Self); 2] = [("3des", Self::TripleDes), ("rc4", Self::Rc4)];
}

/// Each direction has its own keys and counter, and its cipher runs on from message to message.
pub(super) struct DigestLayer {
    sending: Signer,
    receiving: Signer,
    ciphers: Option<Ciphers>,
}

enum Ciphers {
    TripleDes(Box<(cbc::Encryptor<TdesEde2>, cbc::Decryptor<TdesEde2>)>),
    Rc4(Box<(Rc4, Rc4)>),
}

impl DigestLayer {
    /// `secret` is the standard's H(A1). With no cipher, messages are only signed.
    pub(super) fn new(secret: &[u8], cipher: Option<Cipher>) -> Self {
        Self::between(secret, cipher, ["client-to-server", "server-to-client"])
    }

    /// The server's end of the same connection.
    #[cfg(test)]
    pub(super) fn for_server(secret: &[u8], cipher: Option<Cipher>) -> Self {
        Self::between(secret, cipher, ["server-to-client", "client-to-server"])
    }

    fn between(secret: &[u8], cipher: Option<Cipher>, directions: [&str; 2]) -> Self {
        let key = |constant: String| -> [u8; 16] {
            Md5::new().chain_update(secret).chain_update(constant).finalize().into()
        };
        let [sending, receiving] = directions.map(|way| {
            Signer::new(key(format!("Digest session key to {way} signing key magic constant")))
        });
        let [out, back] =
            directions.map(|way| key(format!("Digest H(A1) to {way} sealing key magic constant")));
        let ciphers = cipher.map(|cipher| match cipher {
            Cipher::TripleDes => Ciphers::TripleDes(Box::new((triple_des(out), triple_des(back)))),
            Cipher::Rc4 => Ciphers::Rc4(Box::new((keyed(out), keyed(back)))),
        });
        Self { sending, receiving, ciphers }
    }

    fn open(&mut self, token: &[u8]) -> Option<Vec<u8>> {
        let (rest, claimed_counter) = token.split_last_chunk()?;
        let mut body = rest.strip_suffix(&MESSAGE_TYPE)?.to_vec();
        match &mut self.ciphers {
            Some(Ciphers::TripleDes(_)) if !body.len().is_multiple_of(DES_BLOCK) => return None,
            Some(Ciphers::TripleDes(pair)) => {
                pair.1.decrypt_blocks(Array::slice_as_chunks_mut(&mut body).0);
            }
            Some(Ciphers::Rc4(pair)) => pair.1.apply_keystream(&mut body),
            None => {}
        }
        let (mut message, claimed_mac) = body.split_last_chunk::<MAC_LENGTH>()?;
        if let Some(Ciphers::TripleDes(_)) = self.ciphers {
            let padding = *message.last().filter(|&&n| (1..=DES_BLOCK).contains(&n.into()))?;
            message = message.strip_suffix(&[padding; DES_BLOCK][..padding.into()])?;
        }
        let (counter, mac) = self.receiving.next(message);
        (mac.verify_truncated_left(claimed_mac).is_ok() && counter == *claimed_counter)
            .then(|| message.to_vec())
    }
}

impl Layer for DigestLayer {
    fn wrap(&mut self, message: &[u8]) -> io::Result<Vec<u8>> {
        let (counter, mac) = self.sending.next(message);
        let mut token = message.to_vec();
        if let Some(Ciphers::TripleDes(_)) = self.ciphers {
            let padding = DES_BLOCK - (message.len() + MAC_LENGTH) % DES_BLOCK;
            token.resize(message.len() + padding, padding as u8);
        }
        token.extend(&mac.finalize().into_bytes()[..MAC_LENGTH]);
        match &mut self.ciphers {
            Some(Ciphers::TripleDes(pair)) => {
                pair.0.encrypt_blocks(Array::slice_as_chunks_mut(&mut token).0);
            }
            Some(Ciphers::Rc4(pair)) => pair.0.apply_keystream(&mut token),
            None => {}
        }
        token.extend(MESSAGE_TYPE.into_iter().chain(counter));
        Ok(token)
    }

    fn unwrap(&mut self, token: &[u8]) -> io::Result<Vec<u8>> {
        // One error for every fault, so that bad padding cannot be told from a bad signature.
        self.open(token).ok_or_else(|| invalid("a reply failed its integrity check"))
    }
}

struct Signer {
    key: Hmac<Md5>,
    counter: u32,
}

impl Signer {
    fn new(key: [u8; 16]) -> Self {
        Self { key: keyed(key), counter: 0 }
    }

    /// The number of the next message, and its signature.
    fn next(&mut self, message: &[u8]) -> ([u8; 4], Hmac<Md5>) {
        let counter = self.counter.to_be_bytes();
        self.counter = self.counter.wrapping_add(1);
        (counter, self.key.clone().chain_update(counter).chain_update(message))
    }
}

fn keyed<T: KeyInit>(key: [u8; 16]) -> T {
    T::new_from_slice(&key).expect("HMAC and RC4 take a key of any such length")
}

/// The first 14 bytes are the two keys, and the last 8 the initial vector.
fn triple_des<T: KeyIvInit>(material: [u8; 16]) -> T {
    let bits = u128::from_be_bytes(material);
    // DES takes seven bits of key in each byte, and ignores the lowest.
    let key: [u8; 16] = std::array::from_fn(|byte| (bits >> (120 - 7 * byte)) as u8);
    T::new_from_slices(&key, &material[8..]).expect("these are the lengths of two-key triple DES")
}
