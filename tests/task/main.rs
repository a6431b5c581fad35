//! The task scheduler and the scaler, through the public API.

mod binding;
mod gangs;
mod holds;
mod inputs;
mod locality;
mod properties;
mod retries;
mod scaling;
mod scenario;
#[cfg(feature = "serde")]
mod snapshot;
