//! Places tasks on the slots of workers, retries them, and says how many workers are needed.
//!
//! A [`TaskScheduler`] works on whatever workers the caller adds, and never talks to a cluster; an
//! `app::Application` joins it to one. A task waits briefly for a slot near its data before it
//! takes any (delay scheduling). Tasks can form gangs that start together, [`Group`]s that succeed
//! or fail together, and [`Stage`]s that read each other's outputs. A caller that keeps its own
//! queue can take the [`Scaler`] alone.
//!
//! ```
//! use wharfinger::task::{Failure, Task, TaskAction, TaskConfig, TaskScheduler, WorkerSpec};
//! use wharfinger::{Time, WorkerId};
//!
//! let mut scheduler = TaskScheduler::new(TaskConfig::new(), 1);
//! for (number, host) in [(1, "a"), (2, "b")] {
//!     scheduler.add_worker(Time::ZERO, WorkerSpec::new(WorkerId::new(1, number)).with_host(host))?;
//! }
//! scheduler.submit(Time::ZERO, Task::new(1).with_hosts(["b"]))?;
//!
//! let mut tried = Vec::new();
//! while !scheduler.progress().is_done() {
//!     let now = scheduler.poll_timeout().expect("a task is waiting");
//!     scheduler.step(now);
//!     while let Some(action) = scheduler.poll_action() {
//!         let TaskAction::Start(start) = action else { continue };
//!         tried.push(start.host().unwrap().to_string());
//!         match start.number() {
//!             1 => scheduler.failed(now, start.attempt(), Failure::counted("disk full")),
//!             _ => scheduler.succeeded(now, start.attempt()),
//!         }
//!     }
//! }
//! // The task went to its data first, and its retry avoided the host where it had failed.
//! assert_eq!(tried, ["b", "a"]);
//! # Ok::<(), wharfinger::Error>(())
//! ```
//!
//! # What the end of a worker costs its tasks
//!
//! A lost worker costs no attempt, but a worker that crashes does, since its task may be the cause.
//!
//! | The worker | Each task that it was running pays |
//! |---|---|
//! | was preempted or released, or was draining | nothing |
//! | crashed or passed a limit while it ran one task or gang | one [attempt][attempts], of 3 by default |
//! | did so while it ran several | one [loss][losses]; the retries are kept apart to find the cause |
//! | lost its node, vanished or stopped responding | one [loss][losses], of 8 by default |
//!
//! [attempts]: TaskConfig::with_max_attempts
//! [losses]: TaskConfig::with_max_losses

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
mod rota;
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
