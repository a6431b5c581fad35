//! Why a job waits, and how the master stands.

use std::fmt;

use super::{JobEnd, JobId};
use crate::cluster::Refusal;
use crate::model::{NodeId, Time};
use crate::share::{QueueMetrics, QueueSpec};

/// Whether a job waits for executors, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum JobStatus {
    /// It has all the executors that its limits and its cap allow.
    Satisfied,
    /// No node takes executors yet.
    NoNodes,
    /// The nodes that could serve it are full. It is in the default queue, and its start is not known.
    Busy(Refusal),
    /// There is room, but it is kept for this job, which has reserved it or has preempted for it.
    Yielding(JobId),
    /// Its executors failed to start, so no more are launched until this time.
    BackingOff(Time),
    /// Only nodes that it has blacklisted could serve it.
    Blacklisted,
    /// It would not fit even on idle nodes.
    CannotFit(Refusal),
    /// It is over.
    Ended(JobEnd),
    /// The nodes that could serve it are full, and more is known than [`Busy`](Self::Busy) says.
    #[non_exhaustive]
    Queued {
        /// Its queue.
        queue: String,
        /// Whether starting would take its queue, and every queue above, past the guarantee. It
        /// then cannot reclaim room from other queues.
        borrows: bool,
        /// What stands in the way.
        refusal: Refusal,
        /// When it is expected to start, if nothing overtakes it.
        start: Option<Time>,
        /// The nodes on which it is then expected to start.
        nodes: Vec<NodeId>,
        /// Whether those nodes are kept for it.
        reserved: bool,
    },
    /// It would take a queue past its limit.
    #[non_exhaustive]
    AtLimit {
        /// Its own queue, or one above that.
        queue: String,
        /// `cores`, `memory`, or the name of a resource.
        resource: String,
        /// Whether it would pass the limit even if the queue held nothing else.
        too_large: bool,
    },
    /// It starts when its victims have left, and they have until this time.
    Preempting(Time),
    /// It is a gang that starts again once its last executors have stopped.
    Restarting,
}

impl JobStatus {
    /// When the job is expected to start, if that is known.
    pub fn expected_start(&self) -> Option<Time> {
        match self {
            Self::Queued { start, .. } => *start,
            Self::Preempting(start) => Some(*start),
            _ => None,
        }
    }
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Satisfied => f.write_str("has all its executors"),
            Self::NoNodes => f.write_str("waiting for a node"),
            Self::Busy(refusal) | Self::CannotFit(refusal) => refusal.fmt(f),
            Self::Yielding(job) => write!(f, "the room is kept for job {job}, which is ahead"),
            Self::BackingOff(until) => write!(f, "backing off until {until} after failed starts"),
            Self::Blacklisted => f.write_str("the nodes that could serve it are blacklisted"),
            Self::Ended(end) => write!(f, "ended because {end}"),
            Self::Queued { queue, borrows, refusal, start, nodes, reserved } => {
                let standing = match (*borrows, queue == QueueSpec::DEFAULT) {
                    (true, true) => "",
                    (true, false) => " to borrow",
                    (false, _) => " within its guarantee",
                };
                write!(f, "waiting in queue `{queue}`{standing}; {refusal}")?;
                let (Some(start), [first, others @ ..]) = (start, &nodes[..]) else {
                    return Ok(());
                };
                write!(
                    f,
                    "; expected at {start} on {}{first}",
                    if *reserved { "reserved " } else { "" }
                )?;
                if others.is_empty() { Ok(()) } else { write!(f, " and {} more", others.len()) }
            }
            Self::AtLimit { queue, resource, too_large: true } => {
                write!(
                    f,
                    "can never fit: it is larger than the limit of queue `{queue}` on {resource}"
                )
            }
            Self::AtLimit { queue, resource, .. } => {
                write!(f, "queue `{queue}` is at its limit of {resource}")
            }
            Self::Preempting(until) => write!(f, "waiting for its victims, who have until {until}"),
            Self::Restarting => {
                f.write_str("waiting for its last executors to stop, to start again")
            }
        }
    }
}

/// How a [`JobMaster`](super::JobMaster) stands.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct JobMasterMetrics {
    pub(super) queues: Vec<QueueMetrics>,
    pub(super) running: usize,
    pub(super) waiting: usize,
    pub(super) evictions: u64,
}

impl JobMasterMetrics {
    /// Each queue's use, share and demand, in the order in which they were listed.
    pub fn queues(&self) -> &[QueueMetrics] {
        &self.queues
    }

    /// The queue of this name.
    pub fn queue(&self, name: &str) -> Option<&QueueMetrics> {
        self.queues.iter().find(|queue| queue.name() == name)
    }

    /// How many jobs have an executor.
    pub fn running(&self) -> usize {
        self.running
    }

    /// How many jobs that have not ended have none.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// How many gangs and single executors this incarnation has evicted.
    pub fn evictions(&self) -> u64 {
        self.evictions
    }
}
