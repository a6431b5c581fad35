//! What an allocator reports to the caller.

use std::fmt;

use super::{Explanation, Worker};
use crate::failure::Verdict;
use crate::model::message::{Preemption, StopReason};
use crate::model::{ContainerId, Exit, HostName, ProfileId, Time, WorkerId};

/// Something that happened to a worker, a host or a profile.
///
/// The allocator works whether or not notices are read. A caller that places its own tasks must
/// read [`Started`](Self::Started), [`Draining`](Self::Draining) and [`Ended`](Self::Ended) to
/// learn which workers it can use. With no master above the allocator, read
/// [`BudgetSpent`](Self::BudgetSpent) too. Unread notices are dropped when thousands pile up.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Notice {
    /// A worker is running: it was launched, reported ready or adopted.
    Started(Worker),
    /// A worker has ended, and no longer counts toward the target. It comes once for each worker,
    /// started or not, with the state that the worker had until then. After a
    /// [`Draining`](Self::Draining), any end but a success or a release has the cause
    /// [`Preempted`](crate::ExitCause::Preempted), with its own code.
    Ended(Worker, Exit, Verdict),
    /// A container was given back without being used.
    Returned(ContainerId, StopReason),
    /// A worker will be taken away, by the given time if that is known, because its node drains or
    /// it is to be preempted. It counts until it ends, so finish its work and stop it.
    Draining(WorkerId, Option<Time>),
    /// The manager's own warning, for a caller that wants to give up other workers instead.
    Preemption(Preemption),
    /// A host joined the blacklist. Its workers keep running.
    Blacklisted(HostName),
    /// A host left the blacklist.
    Unblacklisted(HostName),
    /// The cluster cannot give containers of a profile, for the given reason. None is asked for.
    Impossible(ProfileId, String),
    /// A profile that was impossible is asked for again.
    Possible(ProfileId),
    /// Too many containers failed, and the allocator has shut down. The text says how.
    BudgetSpent(String),
    /// A policy gave an answer that was corrected.
    PolicyFault(String),
    /// This many notices were dropped because nobody read them.
    Missed(u64),
    /// A [command](Worker::command) has left the queue for this worker, whose end is its result.
    Launching(Worker),
    /// A command has left the queue since it can never run, for the given reason. So has its gang.
    Refused(u64, String),
    /// A worker that was [draining](Self::Draining) will not be taken away after all.
    Resumed(WorkerId),
    /// A profile has long been short of its target. This repeats, less and less often.
    Waiting(Box<Explanation>),
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on =
            |worker: &Worker| worker.host().map(|host| format!(" on {host}")).unwrap_or_default();
        match self {
            Self::Started(worker) => {
                write!(
                    f,
                    "worker {} started{} (locality: {})",
                    worker.id(),
                    on(worker),
                    worker.locality()
                )
            }
            Self::Ended(worker, exit, _) => {
                write!(f, "worker {}{} {exit}", worker.id(), on(worker))
            }
            Self::Returned(container, reason) => {
                write!(f, "container {container} was given back: {reason}")
            }
            Self::Draining(worker, None) => write!(f, "worker {worker} will be taken away"),
            Self::Draining(worker, Some(by)) => {
                write!(f, "worker {worker} will be taken away by {by}")
            }
            Self::Preemption(warning) => {
                write!(f, "the manager wants {} containers back", warning.containers().len())
            }
            Self::Blacklisted(host) => write!(f, "{host} is blacklisted"),
            Self::Unblacklisted(host) => write!(f, "{host} is no longer blacklisted"),
            Self::Impossible(profile, why) => {
                write!(f, "profile {profile} cannot be served: {why}")
            }
            Self::Possible(profile) => write!(f, "profile {profile} can be served again"),
            Self::BudgetSpent(how) => f.write_str(how),
            Self::PolicyFault(what) => f.write_str(what),
            Self::Missed(count) => write!(f, "{count} notices were not read in time"),
            Self::Launching(worker) => {
                worker.command().iter().try_for_each(|id| write!(f, "command {id} "))?;
                write!(f, "is launched as worker {}{}", worker.id(), on(worker))
            }
            Self::Refused(id, why) => write!(f, "command {id} cannot run: {why}"),
            Self::Resumed(worker) => write!(f, "worker {worker} will stay after all"),
            Self::Waiting(explanation) => explanation.fmt(f),
        }
    }
}
