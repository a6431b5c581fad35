//! The protobuf messages that we exchange with Hadoop, cut down to the fields that we use.
//!
//! A `required` field is always sent, and reads as its default when absent. Enums are plain
//! integers, so that a value from a later Hadoop is seen and not lost.

mod client;
mod hdfs;
mod master;
mod records;
mod rpc;

use std::fmt;

pub(crate) use client::*;
pub(crate) use hdfs::*;
pub(crate) use master::*;
pub(crate) use records::*;
pub(crate) use rpc::*;

/// Messages that hold a secret print their name alone.
macro_rules! redact {
    ($($message:ident),*) => {$(
        impl fmt::Debug for $message {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($message)).finish_non_exhaustive()
            }
        }
    )*};
}

redact!(CredentialsEntry, LaunchContext, Sasl, Token);
