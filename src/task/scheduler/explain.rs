//! What the host can ask about its tasks.

use super::TaskScheduler;
use crate::model::HostName;
use crate::task::queue::Outlook;
use crate::task::table::{Entry, Phase, State};
use crate::task::{Progress, TaskId, TaskStatus};

impl TaskScheduler {
    /// What a task is doing or waiting for as of the last step, unless it has ended or is unknown.
    pub fn explain(&self, task: impl Into<TaskId>) -> Option<TaskStatus> {
        let entry = self.entry(task.into())?;
        let pool = &self.pools[entry.pool];
        let stuck = |outlook: &Outlook| {
            let (reason, until) = outlook.stuck.clone()?;
            Some(TaskStatus::Unplaceable { reason, until })
        };
        Some(match &entry.state {
            State::Running(running) => match (running.id, running.phase) {
                (attempt, Phase::StoppingUntil(until)) => TaskStatus::Stopping { attempt, until },
                (attempt, _) => TaskStatus::Running { attempt, worker: self.worker_of(entry)?.id },
            },
            State::Parked => match &self.gangs[entry.gang?] {
                gang if gang.waiting.is_none() => TaskStatus::WaitingForGang,
                gang => stuck(&gang.outlook).unwrap_or(TaskStatus::Assembling),
            },
            State::Waiting(wait) => {
                let queue = pool.queues.get(&entry.shape)?;
                let has_room = pool.fleet.free_slots > 0;
                let shunning = queue.shun_until.filter(|&until| until > self.now);
                stuck(&queue.outlook).unwrap_or(match (wait.until, shunning) {
                    (Some(until), _) if has_room => {
                        TaskStatus::WaitingForLocality { level: wait.level, until }
                    }
                    (_, Some(until)) if has_room => TaskStatus::AvoidingFailures { until },
                    _ => TaskStatus::Busy,
                })
            }
        })
    }

    /// The hosts on which a task has failed, and that its retries keep away from.
    pub fn shunned_hosts(&self, task: impl Into<TaskId>) -> Vec<HostName> {
        let places = self.entry(task.into()).into_iter().flat_map(|entry| entry.shape.shunned());
        places.filter_map(|place| self.host_name(place.host)).collect()
    }

    /// How many tasks wait, run and have ended.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// How many pieces to split work into: the whole cores of all workers, and at least 2.
    pub fn default_parallelism(&self) -> u64 {
        u64::try_from(self.millicores / 1000).unwrap_or(u64::MAX).max(2)
    }

    fn entry(&self, task: TaskId) -> Option<&Entry> {
        self.table.by_id.get(&task).map(|&index| &self.table.entries[index])
    }
}
