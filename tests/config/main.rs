//! Configuration as people write it.
#![cfg(feature = "serde")]

mod embedded;
mod job_master;
mod settings;
mod units;

/// The message with which `json` is refused as a `T`.
fn refusal<T: serde::de::DeserializeOwned + std::fmt::Debug>(json: &str) -> String {
    serde_json::from_str::<T>(json).unwrap_err().to_string()
}
