//! What can be shown through the public API with no cluster.

mod configuration;
#[cfg(unix)]
mod staging;
