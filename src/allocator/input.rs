//! What an allocator is told.

use crate::model::message::Event;
use crate::model::{Command, ContainerId, Exit, HostName, Profile, ProfileId, RackName, WorkerId};
use crate::request::Preferences;

/// An instruction from the caller, or a report. An allocator that wraps another must pass on the
/// inputs that it does not know.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Input {
    /// News from the transport. [`Event::Registered`] sets the view, ends a [`Pause`](Self::Pause)
    /// and makes everything go out again.
    Event(Event),
    /// Adds a profile with a target of 0, or gives a known one a new launch spec.
    Define(Box<Profile>),
    /// Sets how many workers of a profile are wanted in all. Lowering it cancels asks and stops nothing.
    SetTarget(ProfileId, u32),
    /// Replaces where a profile's workers should be.
    SetPreferences(ProfileId, Box<Preferences>),
    /// Puts a host in a rack, or in none.
    SetRack(HostName, Option<RackName>),
    /// Replaces the hosts that the caller excludes. Workers there keep running.
    SetExcluded(Vec<HostName>),
    /// Ends a worker, which is nobody's fault. It is replaced unless the target is lowered too.
    StopWorker(WorkerId),
    /// As [`StopWorker`](Self::StopWorker), by the container's id.
    StopContainer(ContainerId),
    /// A worker is ready, or has sent a heartbeat.
    WorkerAlive(WorkerId),
    /// The caller has found a worker dead. The failure tracker judges this exit, and the worker's
    /// container is released.
    WorkerLost(WorkerId, Exit),
    /// A container whose process is one task has ended, or has failed to launch. The failure is
    /// the task's, so it costs no budget and causes no back-off.
    TaskExited(ContainerId, Exit),
    /// A task attempt succeeded on a host.
    TaskSucceeded(HostName),
    /// A task attempt failed on a host. It may count against the host, never against the budget.
    TaskFailed(HostName),
    /// Sends a batch with this progress, even if nothing has changed. If a batch is still
    /// unanswered, this only records the progress.
    Heartbeat(f32),
    /// Asks the manager now for its list of containers, to find those that vanished or leaked.
    Reconcile,
    /// Holds back every request to the manager, and every new grant, until the next [`Event::Registered`].
    Pause,
    /// Cancels every ask and gives up every container, for good.
    ShutDown,
    /// Queues a command, or with several a gang whose members are launched together. Each gets a
    /// container of its own, which does not count toward its profile's target, and then a
    /// [`Notice::Launching`](super::Notice::Launching). It is launched once and never retried. One
    /// whose id is already queued is ignored.
    Run(Vec<Command>),
    /// Takes a command that has not been launched out of the queue.
    Withdraw(u64),
    /// Caps the containers that a profile's commands have and ask for. Lowering it stops nothing.
    /// At first there is no cap.
    SetCommandLimit(ProfileId, u32),
    /// Says whether a worker is running a task that was on an earlier worker when that crashed. If
    /// this worker crashes too, [the task is to
    /// blame](crate::failure::ExitContext::is_task_to_blame).
    SetSuspect(WorkerId, bool),
}
