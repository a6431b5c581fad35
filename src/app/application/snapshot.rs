//! An application's state across a restart.

use std::sync::Arc;

use super::{Application, ApplicationChanges, ApplicationConfig, ApplicationNotice, Goal, changes};
use crate::allocator::{Allocator, AllocatorSnapshot, Input, WorkerState};
use crate::app::{ApplicationMaster, MasterSnapshot};
use crate::model::launch::LaunchSpec;
use crate::model::{Error, ErrorKind, HostName, Profile, Time};
use crate::support::{stored, versioned};
use crate::task::{Order, TaskId, TaskScheduler, TaskSnapshot};

versioned! {
    /// What an [`Application`] needs in order to go on after a restart.
    #[derive(Clone, Debug, PartialEq)]
    pub struct ApplicationSnapshot, version 2 {
        incarnation: u32,
        finish_when_done: bool,
        first_failure: Option<String>,
        pub(super) profiles: Vec<Profile>,
        pub(super) excluded: Vec<HostName>,
        /// Present if the setting `commands` was on. Only version 1 lists the commands here; later
        /// versions store them with the tasks.
        commands: Option<Vec<StoredCommand>>,
        pub(super) master: MasterSnapshot,
        pub(super) tasks: TaskSnapshot,
    }
}

stored! {
    struct StoredCommand {
        task: TaskId,
        spec: Arc<LaunchSpec>,
        hosts: Vec<HostName>,
    }
}

impl ApplicationSnapshot {
    /// The least incarnation with which it can be restored.
    pub fn next_incarnation(&self) -> u32 {
        self.incarnation.saturating_add(1)
    }

    /// Brings a [checkpoint](Application::checkpoint) up to date with the changes that were saved
    /// after it, in their order.
    ///
    /// # Errors
    /// Some changes are missing, out of order or damaged.
    pub fn with_changes(
        self,
        changes: impl IntoIterator<Item = ApplicationChanges>,
    ) -> Result<Self, Error> {
        changes::apply(self, changes.into_iter().collect())
    }

    /// In version 1 the tasks were all commands or all not, and only the scheduler knew which
    /// container ran which.
    fn upgrade_commands(&mut self) -> Result<(), Error> {
        let Some(commands) = &mut self.commands else { return Ok(()) };
        if commands.len() != self.tasks.task_count() {
            return Err(Error::damaged("a task has no command"));
        }
        self.tasks.commands =
            commands.drain(..).map(|command| (command.task, command.spec)).collect();
        self.master.allocator.bindings =
            self.tasks.placed().map(|(task, worker)| (worker, task.get())).collect();
        Ok(())
    }
}

/// The snapshot around those of an application's parts.
pub(super) fn save(
    app: &Application,
    mut master: MasterSnapshot,
    mut tasks: TaskSnapshot,
) -> ApplicationSnapshot {
    master.allocator.add_unread(app.notices.iter().filter_map(|notice| match notice {
        ApplicationNotice::Allocator(notice) => Some(notice),
        _ => None,
    }));
    tasks.add_unread(app.notices.iter().filter_map(|notice| match notice {
        ApplicationNotice::Task(notice) => Some(notice),
        _ => None,
    }));
    let (finish_when_done, first_failure) = app.goal.save();
    ApplicationSnapshot {
        version: ApplicationSnapshot::VERSION,
        incarnation: app.incarnation,
        finish_when_done,
        first_failure,
        profiles: app.profiles.values().cloned().collect(),
        excluded: app.excluded.clone(),
        commands: app.for_commands.then(Vec::new),
        master,
        tasks,
    }
}

pub(super) fn restore<A: Allocator + Send + Sync + 'static>(
    mut snapshot: ApplicationSnapshot,
    config: &ApplicationConfig,
    now: Time,
    incarnation: u32,
    restore_allocator: impl FnOnce(AllocatorSnapshot) -> Result<A, Error>,
) -> Result<Application, Error> {
    if snapshot.commands.is_some() != config.commands {
        let rule = "is not what the snapshot was saved with";
        return Err(Error::of(
            ErrorKind::Stored,
            "the setting `commands` of",
            config.commands,
            rule,
        ));
    }
    let has_old_commands = snapshot.version == 1 && config.commands;
    if has_old_commands {
        snapshot.upgrade_commands()?;
    }
    if !snapshot.profiles.iter().all(|profile| snapshot.master.allocator.defines(profile)) {
        return Err(Error::damaged("the allocator lacks a profile, or has another by its id"));
    }
    let saved_workers = snapshot.master.allocator.placed_workers();
    let present_hosts = snapshot.master.allocator.present_hosts();
    let master =
        ApplicationMaster::restore(snapshot.master, config.master.clone(), now, restore_allocator)?;
    let tasks = TaskScheduler::with_orders(config.task_config()?, incarnation)
        .filled(snapshot.tasks, now)?;
    let mut app = Application::of(config, master, tasks);
    app.tasks.assume_hosts_lost();
    present_hosts.iter().for_each(|host| app.tasks.set_host_lost(host, false));
    app.advance(now);
    app.incarnation = incarnation;
    app.goal = Goal::new(config.fail_fast, snapshot.finish_when_done, snapshot.first_failure);
    for profile in snapshot.profiles {
        profile.check().map_err(Error::damaged)?;
        // The cluster's limits may have changed, and the allocator will report them again.
        app.tasks.set_unservable(now, profile.id(), None);
        app.profiles.insert(profile.id(), profile);
    }
    match_layers(&mut app, saved_workers, has_old_commands)?;
    snapshot.excluded.iter().try_for_each(HostName::check).map_err(Error::damaged)?;
    // Version 1 also excluded the hosts that a retry had to avoid. Setting the list again clears
    // those.
    if has_old_commands || !snapshot.excluded.is_empty() {
        let excluded = app.master.handle(now, Input::SetExcluded(snapshot.excluded.clone()));
        app.expect(if snapshot.excluded.is_empty() { Ok(()) } else { excluded });
        app.excluded = snapshot.excluded;
    }
    app.exchange();
    Ok(app)
}

/// Checks the scheduler against the allocator, and drops what only one of them still has.
fn match_layers(
    app: &mut Application,
    saved_workers: Vec<crate::allocator::Worker>,
    stop_plain_workers: bool,
) -> Result<(), Error> {
    let (mut workers, counts) = (app.master.workers(), app.master.metrics().counts());
    let placed = counts.starting().saturating_add(counts.running());
    // `Allocator::workers` lists none by default, which must not be taken to mean that all are gone.
    if workers.is_empty() && placed > 0 {
        if saved_workers.len() as u64 != placed {
            let why = format!(
                "the restored allocator lists none of its workers, and counts {placed}; \
                 it must implement `Allocator::workers`"
            );
            return Err(Error::new(ErrorKind::Unsupported, why));
        }
        workers = saved_workers;
    }
    let scaled = app.tasks.scaled_profiles();
    if app.profiles.is_empty() || !scaled.iter().eq(app.profiles.keys()) {
        return Err(Error::damaged("a profile is missing"));
    }
    for worker in &workers {
        let role = app.tasks.role_of(worker.id());
        let agrees = role.is_none_or(|(profile, task)| {
            profile == worker.profile()
                && task.is_none_or(|task| worker.command() == Some(task.get()))
        });
        if !agrees || !app.profiles.contains_key(&worker.profile()) {
            return Err(Error::damaged(format_args!(
                "the allocator and the scheduler disagree on worker {}",
                worker.id()
            )));
        }
        let is_orphan = match worker.command() {
            Some(_) => {
                worker.state() != WorkerState::Pending
                    && role.is_none_or(|(_, task)| task.is_none())
            }
            None => stop_plain_workers,
        };
        if is_orphan {
            app.tasks.order(Order::StopWorker(worker.id()));
        } else if role.is_some() {
            app.placements.insert(worker.id(), worker.host());
            if worker.command().is_some() {
                app.tasks.set_command_started(worker.id(), worker.state() == WorkerState::Running);
            }
        } else if worker.state() == WorkerState::Running {
            app.worker_started(worker);
        }
    }
    app.hear_master();
    app.tasks.retain_workers(app.now, |worker| app.placements.contains(worker));
    Ok(())
}
