//! Tasks onto worker slots: delay scheduling, retries, gangs, groups, stages and scaling.
//!
//! A [`TaskScheduler`] works on whatever workers the caller adds, and says how many more it wants.
//! A caller that keeps its own queue can take the [`Scaler`] alone.

mod attempts;
mod blame;
mod commands;
mod config;
mod failure;
mod gangs;
mod graph;
mod groups;
mod ids;
mod keys;
mod needs;
mod outlook;
mod output;
mod placement;
mod pools;
mod query;
mod ready;
mod reservation;
pub(crate) mod rows;
mod scaler;
mod scaling;
mod scheduler;
mod spec;
mod speculation;
mod status;
mod stored;
mod stragglers;
mod tasks;
mod workers;

pub use config::{ScalingConfig, TaskConfig};
pub use failure::{AttemptEnd, Failure, FailureKind, TaskError, UnplaceableReason};
pub use ids::{AttemptId, GroupId, StageId, TaskId};
pub(crate) use output::Order;
pub use output::{Assignment, DataLoss, Outcome, ScalingUpdate, TaskAction, TaskNotice};
pub use query::{Group, Stage};
pub use scaler::{Backlog, Scaler};
pub use scheduler::TaskScheduler;
pub use spec::{Task, WorkerSpec};
pub use speculation::Speculation;
pub use status::{Progress, TaskStatus};
pub use stored::TaskSnapshot;
pub(crate) use workers::DrainReason;
