//! The ledger of containers, which drives the three policies.

mod config;
mod contract;
mod default;
mod explanation;
mod input;
mod metrics;
mod notice;
mod policies;
pub(crate) mod rows;
mod snapshot;
mod worker;

pub use config::AllocatorConfig;
pub use contract::Allocator;
pub use default::DefaultAllocator;
pub use explanation::{Explanation, Wait};
pub use input::Input;
pub use metrics::{Counts, Metrics};
pub use notice::Notice;
pub use policies::Policies;
pub use snapshot::AllocatorSnapshot;
pub use worker::{Worker, WorkerState};

pub use crate::model::Command;
