//! An application's state across a restart.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::commands::Command;
use super::{Application, ApplicationConfig};
use crate::allocator::{Allocator, AllocatorSnapshot, DefaultAllocator, Input};
use crate::app::{ApplicationMaster, MasterSnapshot};
use crate::model::launch::LaunchSpec;
use crate::model::{Error, ErrorKind, HostName, Profile, Time};
use crate::support::versioned;
use crate::task::{TaskId, TaskScheduler, TaskSnapshot};

versioned! {
    /// What an [`Application`] needs in order to go on after a restart.
    #[derive(Clone, Debug, PartialEq)]
    pub struct ApplicationSnapshot, version 1 {
        incarnation: u32,
        finish_when_done: bool,
        first_failure: Option<String>,
        profiles: Vec<Profile>,
        excluded: Vec<HostName>,
        commands: Option<Vec<StoredCommand>>,
        master: MasterSnapshot,
        tasks: TaskSnapshot,
    }
}

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
struct StoredCommand {
    task: TaskId,
    spec: Arc<LaunchSpec>,
    hosts: Vec<HostName>,
}

impl ApplicationSnapshot {
    /// The least incarnation with which it can be restored.
    pub fn next_incarnation(&self) -> u32 {
        self.incarnation.saturating_add(1)
    }
}

impl Application {
    /// The state to [`restore`](Self::restore) after a restart. It says which container runs which
    /// command, so a host that must not run one twice saves it in
    /// [`Driver::step_with`](crate::transport::Driver::step_with).
    ///
    /// # Errors
    /// The allocator cannot be saved.
    pub fn save(&self, now: Time) -> Result<ApplicationSnapshot, Error> {
        let commands = self.commands.as_ref().map(|commands| {
            let live = commands.all.iter().filter(|(task, _)| self.tasks.explain(**task).is_some());
            let mut stored = Vec::from_iter(live.map(|(&task, Command { spec, hosts, .. })| {
                StoredCommand { task, spec: spec.clone(), hosts: hosts.clone() }
            }));
            stored.sort_unstable_by_key(|command| command.task);
            stored
        });
        Ok(ApplicationSnapshot {
            version: ApplicationSnapshot::VERSION,
            incarnation: self.incarnation,
            finish_when_done: self.finish_when_done,
            first_failure: self.first_failure.clone(),
            profiles: self.profiles.values().cloned().collect(),
            excluded: self.excluded.clone(),
            commands,
            master: self.master.save(now)?,
            tasks: self.tasks.save(now),
        })
    }

    /// An application that registers again and goes on from `snapshot`, with the default
    /// allocator. Its profiles and their scaling are the snapshot's, and its running attempts go
    /// on running. `incarnation` must be higher than that of every earlier life:
    /// [`next_incarnation`](ApplicationSnapshot::next_incarnation) will do if each life saves
    /// before it sends.
    ///
    /// # Errors
    /// A setting is out of range, or the snapshot is damaged or was saved with other policies.
    pub fn restore(
        snapshot: ApplicationSnapshot,
        config: ApplicationConfig,
        now: Time,
        incarnation: u32,
    ) -> Result<Self, Error> {
        let (settings, policies) = (config.allocator.clone(), config.policies()?);
        Self::restore_with(snapshot, config, now, incarnation, |saved| {
            DefaultAllocator::restore(saved, settings, policies, now, incarnation)
        })
    }

    /// As [`restore`](Self::restore), with the allocator that `restore_allocator` makes of its part.
    ///
    /// # Errors
    /// A setting is out of range, or the snapshot is damaged or was saved with other policies.
    pub fn restore_with<A: Allocator + Send + Sync + 'static>(
        snapshot: ApplicationSnapshot,
        config: ApplicationConfig,
        now: Time,
        incarnation: u32,
        restore_allocator: impl FnOnce(AllocatorSnapshot) -> Result<A, Error>,
    ) -> Result<Self, Error> {
        if snapshot.commands.is_some() != config.commands {
            let rule = "is not what the snapshot was saved with";
            return Err(Error::of(
                ErrorKind::Stored,
                "the setting `commands` of",
                config.commands,
                rule,
            ));
        }
        let settings = config.master.clone();
        let master = ApplicationMaster::restore(snapshot.master, settings, now, restore_allocator)?;
        let tasks = TaskScheduler::restore(snapshot.tasks, config.task_config(), now, incarnation)?;
        let mut app = Self::of(&config, master, tasks);
        app.advance(now);
        app.incarnation = incarnation;
        app.finish_when_done = snapshot.finish_when_done;
        app.first_failure = snapshot.first_failure;
        for profile in snapshot.profiles {
            profile.check().map_err(Error::damaged)?;
            // The allocator learns the cluster's limits anew.
            app.tasks.set_unservable(now, profile.id(), None);
            app.profiles.insert(profile.id(), profile);
        }
        let workers = app.master.workers();
        if app.profiles.is_empty()
            || workers.iter().any(|w| !app.profiles.contains_key(&w.profile()))
        {
            return Err(Error::damaged("a profile is missing"));
        }
        app.restore_commands(snapshot.commands.unwrap_or_default())?;
        app.match_workers();
        // This also ends the detours of the last life.
        if app.commands.is_some() || !snapshot.excluded.is_empty() {
            snapshot.excluded.iter().try_for_each(HostName::check).map_err(Error::damaged)?;
            app.tell(Input::SetExcluded(snapshot.excluded.clone()));
            app.excluded = snapshot.excluded;
        }
        Ok(app)
    }

    fn restore_commands(&mut self, stored: Vec<StoredCommand>) -> Result<(), Error> {
        let Some(commands) = &mut self.commands else { return Ok(()) };
        for StoredCommand { task, spec, hosts } in stored {
            let checked = spec.check().and_then(|()| hosts.iter().try_for_each(HostName::check));
            checked.map_err(Error::damaged)?;
            if self.tasks.explain(task).is_none() {
                return Err(Error::damaged(format_args!("command {task} has no task")));
            }
            commands.note_retry(task, &self.tasks);
            commands.all.insert(task, Command::new(spec, hosts));
        }
        let progress = self.tasks.progress();
        if commands.all.len() as u64 != progress.waiting() + progress.running() {
            return Err(Error::damaged("a task has no command"));
        }
        // A launch that was still held is gone, so its container is of no use.
        commands.adopted = true;
        Ok(())
    }

    /// Brings the scheduler's workers in line with those that the allocator has kept.
    fn match_workers(&mut self) {
        let scheduled = BTreeSet::from_iter(self.tasks.workers());
        let workers = self.master.workers();
        for worker in workers.iter().filter(|worker| scheduled.contains(&worker.id())) {
            self.placements.insert(worker.id(), worker.host());
        }
        self.hear_master();
        self.tasks.retain_workers(self.now, |worker| self.placements.contains(worker));
    }
}
