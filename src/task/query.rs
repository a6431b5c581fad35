//! How the caller describes a group and a stage.

use std::time::Duration;

use super::{GroupId, StageId};
use crate::model::Error;

/// Tasks that succeed, fail and are cancelled together, such as those of one query.
///
/// ```
/// use wharfinger::task::{Group, Task, TaskConfig, TaskScheduler};
/// use wharfinger::Time;
///
/// let mut scheduler = TaskScheduler::new(TaskConfig::new().with_fair_groups(true), 0);
/// scheduler.open_group(Time::ZERO, Group::new(7).with_weight(2).with_max_slots(100))?;
/// scheduler.submit(Time::ZERO, Task::new(1).with_group(7))?;
/// scheduler.close_group(Time::ZERO, 7);
/// assert_eq!(scheduler.group_progress(7).unwrap().waiting(), 1);
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub(super) id: GroupId,
    pub(super) queue: Option<String>,
    pub(super) weight: u32,
    pub(super) min_slots: u32,
    pub(super) max_slots: Option<u32>,
    pub(super) fail_fast: bool,
    pub(super) linger: Duration,
}

impl Group {
    /// A group in the default queue.
    pub fn new(id: impl Into<GroupId>) -> Self {
        Self {
            id: id.into(),
            queue: None,
            weight: 1,
            min_slots: 0,
            max_slots: None,
            fail_fast: true,
            linger: Duration::MAX,
        }
    }

    /// Puts it in one of the scheduler's [queues](super::TaskScheduler::set_queues). Default:
    /// [`QueueSpec::DEFAULT`](crate::share::QueueSpec::DEFAULT).
    #[must_use]
    pub fn with_queue(self, queue: impl Into<String>) -> Self {
        Self { queue: Some(queue.into()), ..self }
    }

    /// Sets its part of its queue's slots, if groups are [fair](super::TaskConfig::with_fair_groups).
    /// Default: 1.
    #[must_use]
    pub fn with_weight(self, weight: u32) -> Self {
        Self { weight, ..self }
    }

    /// Serves it before the other groups of its queue while it holds fewer slots than this. Nothing
    /// is stopped for it. Default: 0.
    #[must_use]
    pub fn with_min_slots(self, min_slots: u32) -> Self {
        Self { min_slots, ..self }
    }

    /// Sets the most slots that it holds at once. Default: no limit.
    #[must_use]
    pub fn with_max_slots(self, max_slots: u32) -> Self {
        Self { max_slots: Some(max_slots), ..self }
    }

    /// Sets whether the first task that fails for good cancels the rest. One in a [`Stage`] always
    /// does. Default: on.
    #[must_use]
    pub fn with_fail_fast(self, fail_fast: bool) -> Self {
        Self { fail_fast, ..self }
    }

    /// [Releases](super::TaskScheduler::release_group) it this long after its end, which leaves
    /// clients that time to fetch its results. Default: it stays until the caller releases it.
    #[must_use]
    pub fn with_linger(self, linger: Duration) -> Self {
        Self { linger, ..self }
    }

    /// The id.
    pub fn id(&self) -> GroupId {
        self.id
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        match self.max_slots {
            Some(0) => Err(Error::invalid("group", self.id, "must be allowed at least one slot")),
            Some(most) if most < self.min_slots => {
                Err(Error::invalid("group", self.id, "has a minimum above its maximum"))
            }
            _ => Ok(()),
        }
    }
}

/// A set of similar tasks in one group, each of which leaves an output on its worker for later
/// stages to read.
///
/// A task starts once all its inputs are there. An output keeps its worker until its last reader
/// has ended or, if nothing reads it, until the group is released. If it is gone and is needed,
/// its task runs again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    pub(super) group: GroupId,
    pub(super) id: StageId,
    pub(super) inputs: Vec<StageId>,
    pub(super) has_outputs: bool,
}

impl Stage {
    /// A stage that reads nothing. Its id need be unique only within the group.
    pub fn new(group: impl Into<GroupId>, id: impl Into<StageId>) -> Self {
        Self { group: group.into(), id: id.into(), inputs: Vec::new(), has_outputs: true }
    }

    /// Makes each of its tasks read the outputs of all tasks of these stages, as in a shuffle. They
    /// must have been submitted, so no cycle can form. Default: none.
    #[must_use]
    pub fn with_inputs(self, stages: impl IntoIterator<Item = impl Into<StageId>>) -> Self {
        Self { inputs: stages.into_iter().map(Into::into).collect(), ..self }
    }

    /// Says whether the outputs stay on the workers. Turn it off if they go to shared storage or
    /// to the caller, where they keep no worker and cannot be lost. Default: they stay.
    #[must_use]
    pub fn with_outputs_on_workers(self, has_outputs: bool) -> Self {
        Self { has_outputs, ..self }
    }
}
