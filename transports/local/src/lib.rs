#![doc = include_str!("../../../docs/local.md")]
#![cfg(unix)]

mod cluster;
mod config;
mod error;
mod group;
mod lease;
mod runner;
mod workplace;

pub use cluster::LocalCluster;
pub use config::LocalConfig;
pub use error::LocalError;
pub use lease::DeviceLease;
