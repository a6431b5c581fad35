//! What can be shown through the public API with no cluster.

mod configuration;
mod settings;
#[cfg(unix)]
mod staging;
