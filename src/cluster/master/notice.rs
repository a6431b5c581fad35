//! What the caller of a job master may want to know.

use std::fmt;

use super::{JobEnd, JobId};
use crate::model::{HostName, NodeId};

/// Something that happened to a job or a node, which the caller may ignore. It prints as a line
/// for a log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum JobNotice {
    /// A job was queued.
    #[non_exhaustive]
    Submitted {
        /// The job.
        job: JobId,
        /// Its name.
        name: String,
        /// Its queue.
        queue: String,
    },
    /// A job that had no executor got one or more. This comes again if it loses them all and gets
    /// new ones.
    #[non_exhaustive]
    Started {
        /// The job.
        job: JobId,
    },
    /// A gang, or one executor of another job, was evicted to make room.
    #[non_exhaustive]
    Evicted {
        /// The job that lost the room.
        job: JobId,
    },
    /// A job ended. Its executors may still be stopping.
    #[non_exhaustive]
    Ended {
        /// The job.
        job: JobId,
        /// Why it ended.
        end: JobEnd,
    },
    /// A node that the master did not have has registered.
    #[non_exhaustive]
    NodeJoined {
        /// The node.
        node: NodeId,
        /// Its machine.
        host: HostName,
    },
    /// A node timed out, disconnected or was removed.
    #[non_exhaustive]
    NodeLost {
        /// The node.
        node: NodeId,
    },
    /// So many notices were dropped because nobody read them.
    Missed(u64),
}

impl fmt::Display for JobNotice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Submitted { job, name, queue } => {
                write!(f, "job {job} (`{name}`) was submitted to queue `{queue}`")
            }
            Self::Started { job } => write!(f, "job {job} started"),
            Self::Evicted { job } => write!(f, "job {job} lost executors to an eviction"),
            Self::Ended { job, end } => write!(f, "job {job} ended because {end}"),
            Self::NodeJoined { node, host } => write!(f, "node {node} joined on {host}"),
            Self::NodeLost { node } => write!(f, "node {node} was lost"),
            Self::Missed(count) => write!(f, "{count} notices were not read in time"),
        }
    }
}
