//! What the witness is shown.

use super::fit::Machine;
use super::nodes::{Report, Seat};
use super::plan::{Job, Settings};
use crate::cluster::{ExecutorId, ExecutorState, JobEnd, JobId};
use crate::model::Time;

/// An input that the master took, or an action of its own. Times are the simulation's.
#[derive(Clone, Debug)]
pub(super) enum Event {
    Submitted(JobId, Job),
    Removed(JobId),
    Moved(JobId, usize),
    Prioritised(JobId, i32),
    Configured(Box<Settings>),
    Registered(usize, Machine),
    Resized(usize, Machine),
    /// A node, or one GPU of it, is drained until this time, or is resumed.
    Drained(usize, Option<usize>, Option<Time>),
    NodeLost(usize),
    Heard(Report),
    Restored,
    Launch(Seat),
    Kill(ExecutorId),
    Query(usize),
    Warned(ExecutorId, Time),
    Spared(ExecutorId),
    Lost(ExecutorId),
    Listed(JobId, Vec<(ExecutorId, ExecutorState)>),
    Ended(JobId, JobEnd),
}
