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

/// Compiles and runs the programs that use this crate in the rest of the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    mod readme {}
    #[doc = include_str!("../../../docs/runner.md")]
    mod runner {}
    #[doc = include_str!("../../../docs/commands.md")]
    mod commands {}
    #[doc = include_str!("../../../docs/service.md")]
    mod service {}
}
