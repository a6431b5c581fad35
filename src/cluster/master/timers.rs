//! The master's wake-ups.

use super::JobId;
use crate::model::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Timer {
    /// A node has been silent for too long.
    Silence(NodeId),
    /// The executors on a draining node or device must go.
    Grace(NodeId),
    /// The earliest of a job's deadlines has come.
    Job(JobId),
}
