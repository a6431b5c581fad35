//! Tasks onto worker slots: delay scheduling, retries, gangs, holds and scaling.
//!
//! A [`TaskScheduler`] works on whatever workers the host adds, and says how many more it wants.
//! A host that keeps its own queue can take the [`Scaler`] alone.

mod attempts;
mod blame;
mod commands;
mod config;
mod failure;
mod gangs;
mod ids;
mod keys;
mod needs;
mod outlook;
mod output;
mod placement;
mod pools;
mod ready;
mod reservation;
mod scaler;
mod scaling;
mod scheduler;
mod spec;
mod status;
mod stored;
mod tasks;
mod workers;

pub use config::{ScalingConfig, TaskConfig};
pub use failure::{Failure, FailureKind, TaskError, UnplaceableReason};
pub use ids::{AttemptId, TaskId};
pub(crate) use output::Order;
pub use output::{Assignment, Outcome, ScalingUpdate, TaskAction, TaskNotice};
pub use scaler::{Backlog, Scaler};
pub use scheduler::TaskScheduler;
pub use spec::{Task, WorkerSpec};
pub use status::{Progress, TaskStatus};
pub use stored::TaskSnapshot;
pub(crate) use workers::DrainReason;
