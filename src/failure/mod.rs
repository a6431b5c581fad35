//! Decides whose fault an exit is, when to give up, when to slow down, and which hosts to avoid.
//!
//! A [`FailureTracker`] gives each container's exit a [`Verdict`], and keeps three things:
//!
//! - The *failure budget*: how many containers may fail before the application gives up.
//! - The *back-off*: a pause in asking for a profile whose workers keep failing to start.
//! - The *blacklist*: the hosts that get no new containers.
//!
//! [`DefaultFailureTracker`] is the bundled one, set up by a [`FailureConfig`]. An allocator calls
//! it for you, and it also works alone:
//!
//! ```
//! use wharfinger::failure::{DefaultFailureTracker, ExitContext, FailureTracker, Scale};
//! use wharfinger::{Exit, HostName, Time};
//!
//! let mut tracker = DefaultFailureTracker::default();
//! tracker.set_scale(Time::ZERO, &Scale::new().with_target(10).with_hosts(30));
//!
//! // Two crashes on one host blacklist it, and the application carries on.
//! let (host, crash) = (HostName::from("node7"), Exit::from_code(1));
//! for now in [Time::from_secs(1), Time::from_secs(2)] {
//!     tracker.record_exit(now, &ExitContext::new(&crash).with_host(&host));
//! }
//! assert_eq!(tracker.blacklist(), [host]);
//! assert!(!tracker.is_budget_spent());
//! ```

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

/// The most hosts that any one table holds, so that a stream of new names cannot fill memory.
const MAX_HOSTS: usize = 1 << 16;
