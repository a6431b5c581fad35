//! The task scheduler and the scaler, through the public API.

mod binding;
mod engines;
mod gangs;
mod groups;
mod holds;
mod inputs;
mod locality;
mod properties;
mod retries;
mod scaling;
mod scenario;
#[cfg(feature = "serde")]
mod sizes;
mod snapshot;
mod speculation;
mod stages;
mod wishes;
