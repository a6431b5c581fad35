#![doc = include_str!("../../../docs/local.md")]
#![cfg(unix)]

mod board;
mod cluster;
mod config;
mod error;
mod group;
mod lease;
mod machine;
mod members;
mod ports;
mod process;
mod supervisor;
mod turn;
mod watcher;
mod workplace;

pub use cluster::LocalCluster;
pub use config::LocalConfig;
pub use error::LocalError;
pub use lease::DeviceLease;
pub use process::LocalProcess;
pub use supervisor::Supervisor;
