//! The envelopes of Hadoop's IPC, and its security records.

use prost::Message;

pub(crate) const KIND_PROTOBUF: i32 = 2;

pub(crate) const CALL_CONTEXT: i32 = -3;
pub(crate) const CALL_SASL: i32 = -33;

pub(crate) const SASL_SUCCESS: i32 = 0;
pub(crate) const SASL_NEGOTIATE: i32 = 1;
pub(crate) const SASL_INITIATE: i32 = 2;
pub(crate) const SASL_CHALLENGE: i32 = 3;
pub(crate) const SASL_RESPONSE: i32 = 4;
pub(crate) const SASL_WRAP: i32 = 5;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RequestHeader {
    #[prost(int32, required, tag = "1")]
    pub(crate) kind: i32,
    #[prost(int32, required, tag = "2")]
    pub(crate) operation: i32,
    #[prost(sint32, required, tag = "3")]
    pub(crate) call_id: i32,
    #[prost(bytes, required, tag = "4")]
    pub(crate) client_id: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ResponseHeader {
    #[prost(uint32, required, tag = "1")]
    pub(crate) call_id: u32,
    #[prost(int32, optional, tag = "2")]
    pub(crate) status: Option<i32>,
    #[prost(string, required, tag = "4")]
    pub(crate) exception_class: String,
    #[prost(string, required, tag = "5")]
    pub(crate) error_message: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct MethodHeader {
    #[prost(string, required, tag = "1")]
    pub(crate) method: String,
    #[prost(string, required, tag = "2")]
    pub(crate) protocol: String,
    #[prost(uint64, required, tag = "3")]
    pub(crate) version: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ConnectionContext {
    #[prost(message, optional, tag = "2")]
    pub(crate) user: Option<UserInformation>,
    #[prost(string, required, tag = "3")]
    pub(crate) protocol: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct UserInformation {
    #[prost(string, required, tag = "1")]
    pub(crate) effective_user: String,
    #[prost(string, optional, tag = "2")]
    pub(crate) real_user: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub(crate) struct Sasl {
    #[prost(int32, required, tag = "2")]
    pub(crate) state: i32,
    #[prost(bytes, optional, tag = "3")]
    pub(crate) token: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) offers: Vec<SaslOffer>,
}

/// The server compares our choice with its offer whole, so absent fields must stay absent.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct SaslOffer {
    #[prost(string, required, tag = "1")]
    pub(crate) method: String,
    #[prost(string, required, tag = "2")]
    pub(crate) mechanism: String,
    #[prost(string, optional, tag = "3")]
    pub(crate) protocol: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub(crate) server_id: Option<String>,
    #[prost(bytes, optional, tag = "5")]
    pub(crate) challenge: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub(crate) struct Token {
    #[prost(bytes, required, tag = "1")]
    pub(crate) identifier: Vec<u8>,
    #[prost(bytes, required, tag = "2")]
    pub(crate) password: Vec<u8>,
    #[prost(string, required, tag = "3")]
    pub(crate) kind: String,
    #[prost(string, required, tag = "4")]
    pub(crate) service: String,
}

/// The request of `getDelegationToken`, at a manager and at a name node.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct TokenRequest {
    #[prost(string, required, tag = "1")]
    pub(crate) renewer: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TokenResponse {
    #[prost(message, optional, tag = "1")]
    pub(crate) token: Option<Token>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Credentials {
    #[prost(message, repeated, tag = "1")]
    pub(crate) tokens: Vec<CredentialsEntry>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) secrets: Vec<CredentialsEntry>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub(crate) struct CredentialsEntry {
    #[prost(string, required, tag = "1")]
    pub(crate) alias: String,
    #[prost(message, optional, tag = "2")]
    pub(crate) token: Option<Token>,
    #[prost(bytes, optional, tag = "3")]
    pub(crate) secret: Option<Vec<u8>>,
}
