//! Whose fault an exit is, when to give up, when to slow down, and which hosts to avoid.
//!
//! [`FailureTracker`] is the trait, and [`DefaultFailureTracker`] the bundled policy.

mod backoff;
mod blacklist;
mod config;
mod default;
mod offenders;
mod peers;
mod rows;
mod tracker;
mod window;

pub use config::FailureConfig;
pub use default::DefaultFailureTracker;
pub use tracker::{
    BlacklistChange, BlacklistReason, ExitContext, FailureTracker, Scale, TaskContext, Verdict,
};

/// The most hosts that any one table holds, so that ever new names cannot fill memory.
const MAX_HOSTS: usize = 1 << 16;
