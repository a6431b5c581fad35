//! What each command runs.
//!
//! Invariant: a task has a spec here exactly if it is in a pool of commands. Such a task stands in
//! line like any other, but it is the allocator that finds it a place.

use std::sync::Arc;
use std::time::Duration;

use super::keys::TaskKey;
use super::tasks::TaskEntry;
use crate::model::launch::LaunchSpec;
use crate::model::{Command, Map, ProfileId, Topology};

#[derive(Debug, Default)]
pub(super) struct Commands(Map<TaskKey, Arc<LaunchSpec>>);

impl Commands {
    pub(super) fn insert(&mut self, key: TaskKey, spec: Arc<LaunchSpec>) {
        self.0.insert(key, spec);
    }

    pub(super) fn remove(&mut self, key: TaskKey) {
        if !self.0.is_empty() {
            self.0.remove(&key);
        }
    }

    pub(super) fn spec(&self, key: TaskKey) -> Option<&Arc<LaunchSpec>> {
        self.0.get(&key)
    }

    /// A task's next attempt, as the allocator is told it.
    pub(super) fn describe(
        &self,
        key: TaskKey,
        task: &TaskEntry,
        profile: ProfileId,
        topology: &Topology,
        patience: Duration,
    ) -> Option<Command> {
        let failed_on = task.needs.failed_on().iter().filter_map(|site| site.host);
        let command = Command::new(task.id.get(), self.spec(key)?.clone())
            .with_profile(profile)
            .with_priority(task.priority)
            .with_retry(task.tally.starts > 0)
            .with_hosts(task.hosts.iter().map(|&host| topology.name(host)))
            .with_avoided(failed_on.map(|host| topology.name(host)), patience);
        Some(match task.needs.devices() {
            Some(request) => command.with_share(request.name(), request.share()),
            None => command,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::WorkerId;
    use crate::task::Task;
    use crate::task::needs::Site;
    use crate::task::tasks::Tasks;
    use crate::task::tasks::tests::enter;

    #[test]
    fn a_retry_keeps_off_the_host_where_it_failed() {
        let (mut tasks, mut commands, mut topology) =
            (Tasks::default(), Commands::default(), Topology::new());
        let (key, host) =
            (enter(&mut tasks, Task::new(7), &[]), topology.add_host(&"bad".into()).ok());
        commands.insert(key, Arc::default());
        tasks.count_start(key);
        tasks.avoid(key, Site { worker: WorkerId::new(0, 1), host });
        let command = commands
            .describe(key, &tasks[key], ProfileId::DEFAULT, &topology, Duration::MAX)
            .unwrap();
        assert_eq!(
            (command.id(), command.is_retry(), command.avoided()),
            (7, true, &["bad".into()][..])
        );
    }
}
