//! Tasks that are their containers' processes.
//!
//! Each launch that the allocator orders is held, and its worker is shown to the scheduler. The
//! launch goes out only when the scheduler starts a task on that worker, and then with the task's
//! spec. So the scheduler's running attempts are the one record of which container runs what.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::detours::Detours;
use super::launches::{Held, Launches};
use super::{Application, ApplicationNotice};
use crate::allocator::{Allocator, Input, Notice, Worker, WorkerState};
use crate::model::launch::LaunchSpec;
use crate::model::message::{Action, Create, Event, LaunchResult, Request};
use crate::model::{Error, Exit, ExitCause, HostName, Locality, Map, RackName, Time, WorkerId};
use crate::task::{Assignment, Failure, Task, TaskId, TaskNotice, TaskScheduler, TaskStatus};

#[derive(Debug, Default)]
pub(super) struct Commands {
    pub(super) all: Map<TaskId, Command>,
    pub(super) launches: Launches,
    pub(super) detours: Detours,
    racks: Map<HostName, RackName>,
    /// Containers may have been adopted that no task owns.
    pub(super) adopted: bool,
}

#[derive(Debug)]
pub(super) struct Command {
    pub(super) spec: Arc<LaunchSpec>,
    pub(super) hosts: Vec<HostName>,
    /// Create view: the hosts that the present attempt keeps off.
    pub(super) avoid: Vec<HostName>,
    /// Create view: the hosts on which it was placed and turned away, as by a cap for each host.
    crowded: Vec<HostName>,
    /// Create view: the last attempt waited for another host in vain.
    pub(super) stranded: bool,
}

impl Command {
    pub(super) fn new(spec: Arc<LaunchSpec>, hosts: Vec<HostName>) -> Self {
        Self { spec, hosts, avoid: Vec::new(), crowded: Vec::new(), stranded: false }
    }

    /// The create with this command's spec and hosts.
    fn fill(&self, create: Create, racks: &Map<HostName, RackName>) -> Action {
        let hosts = self.hosts.iter().filter(|host| !self.avoid.contains(host));
        let hosts = Vec::from_iter(hosts.filter(|host| !create.avoided().contains(host)).cloned());
        let racks = BTreeSet::from_iter(hosts.iter().filter_map(|host| racks.get(host).cloned()));
        let relax = match hosts.is_empty() {
            true => Locality::Anywhere,
            false => create.profile().relax(),
        };
        let avoid = BTreeSet::from_iter(create.avoided().iter().chain(&self.avoid).cloned());
        let create = create.with_preference(hosts, racks, relax).with_avoided(avoid);
        Action::Request(Request::Create(create.with_spec(self.spec.clone())))
    }
}

/// Whether an exit is the doing of what the container ran, as far as one exit can show.
fn is_the_tasks(exit: &Exit) -> bool {
    use ExitCause::{BadLaunchSpec, Failed, LaunchFailed, LimitExceeded, Succeeded};
    matches!(exit.cause(), Succeeded | Failed | LimitExceeded | LaunchFailed | BadLaunchSpec)
}

impl Commands {
    pub(super) fn new(shun_wait: Duration) -> Self {
        Self { detours: Detours::new(shun_wait), ..Self::default() }
    }

    /// What `event` means to the allocator.
    pub(super) fn translate(&mut self, event: Event) -> Input {
        match &event {
            Event::Exited(container, exit)
            | Event::Launched(container, LaunchResult::Refused(exit))
                if is_the_tasks(exit) =>
            {
                return Input::TaskExited(container.clone(), exit.clone());
            }
            Event::Adopted(_) | Event::AdoptedPending(..) => self.adopted = true,
            Event::ClusterSize(hosts) => self.detours.set_cluster_size(*hosts),
            Event::Granted(grant) => self.detours.see(grant.host()),
            Event::Offered(offer) => self.detours.see(offer.host()),
            _ => {}
        }
        Input::Event(event)
    }

    pub(super) fn set_rack(&mut self, host: &HostName, rack: Option<&RackName>) {
        match rack {
            Some(rack) => self.racks.insert(host.clone(), rack.clone()),
            None => self.racks.remove(host),
        };
    }

    pub(super) fn hear_task(&mut self, notice: &TaskNotice, tasks: &TaskScheduler) {
        match notice {
            TaskNotice::AttemptFailed { attempt, .. } => self.note_retry(attempt.task(), tasks),
            // The host may have used the id again since.
            TaskNotice::Ended { task, .. } if tasks.explain(*task).is_none() => {
                self.all.remove(task);
                self.detours.remove_retry(*task);
            }
            _ => {}
        }
    }

    pub(super) fn note_retry(&mut self, task: TaskId, tasks: &TaskScheduler) {
        if tasks.explain(task).is_some_and(|status| !matches!(status, TaskStatus::Running { .. })) {
            self.detours.add_retry(task, tasks.shunned_hosts(task));
        }
    }
}

impl Application {
    pub(super) fn submit_commands(
        &mut self,
        now: Time,
        batch: Vec<(Task, Arc<LaunchSpec>)>,
        submit: impl FnOnce(&mut TaskScheduler, Time, Vec<Task>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut tasks, mut added) = (Vec::new(), Vec::new());
        for (task, spec) in batch {
            self.check_task(&task, true)?;
            spec.check()?;
            added.push((task.id(), Command::new(spec, task.hosts().to_vec())));
            tasks.push(task.with_slots(1));
        }
        let now = self.advance(now);
        submit(&mut self.tasks, now, tasks)?;
        if let Some(commands) = &mut self.commands {
            commands.all.extend(added);
        }
        Ok(())
    }

    /// Passes on an action of the master, or holds it if it would start a container.
    pub(super) fn route(&mut self, action: Action) {
        let Some(commands) = &mut self.commands else { return self.actions.push_back(action) };
        match action {
            Action::Launch(launch) => {
                self.hold_launch(&Worker::from(&launch), Held::Launch(launch))
            }
            Action::Request(Request::Accept { offer, launches }) => {
                commands.launches.hold_offer(offer, launches.iter().map(|l| l.worker()).collect());
                for launch in launches {
                    self.hold_launch(&Worker::from(&launch), Held::Offered(launch));
                }
            }
            Action::Request(Request::Create(create)) => {
                let attempt = self.tasks.attempts_on(create.worker()).next();
                match attempt.and_then(|attempt| commands.all.get(&attempt.task())) {
                    Some(command) => self.actions.push_back(command.fill(create, &commands.racks)),
                    None => self.hold_launch(&Worker::from(&create), Held::Create(create)),
                }
            }
            Action::Request(Request::Delete(stop)) => {
                // An order may have been queued before its worker ended, and be held only now.
                let worker = stop.container().as_worker();
                if let Some(worker) = worker.filter(|&id| commands.launches.take(id).is_some()) {
                    self.forget_worker(worker, &Exit::new(ExitCause::Released));
                }
                self.actions.push_back(Action::Request(Request::Delete(stop)));
            }
            other => self.actions.push_back(other),
        }
    }

    fn hold_launch(&mut self, worker: &Worker, held: Held) {
        let Some(commands) = &mut self.commands else { return };
        let blacklisted = self.placements.blacklisted();
        if worker.host().is_some_and(|host| commands.detours.refuses(self.now, host, blacklisted)) {
            return commands.launches.refuse(worker.id());
        }
        commands.launches.hold(worker.id(), held);
        if !self.placements.contains(worker.id()) {
            self.add_worker(worker);
        }
    }

    pub(super) fn bind(&mut self, start: Assignment) {
        let Some(commands) = &mut self.commands else { return };
        let (task, worker) = (start.task(), start.worker());
        commands.detours.remove_retry(task);
        let (Some(held), Some(command)) =
            (commands.launches.take(worker), commands.all.get_mut(&task))
        else {
            return self.tell(Input::StopWorker(worker));
        };
        match held {
            Held::Launch(launch) => {
                self.actions.push_back(Action::Launch(launch.with_spec(command.spec.clone())));
            }
            Held::Offered(launch) => commands.launches.bind_offered(launch, command.spec.clone()),
            Held::Create(create) => {
                command.avoid = self.tasks.shunned_hosts(task);
                command.avoid.extend_from_slice(&command.crowded);
                command.avoid.sort();
                command.avoid.dedup();
                command.avoid.retain(|host| !create.avoided().contains(host));
                let avoided = create.avoided().len() + command.avoid.len();
                if std::mem::take(&mut command.stranded) || !commands.detours.can_avoid(avoided) {
                    command.avoid.clear();
                } else if !command.avoid.is_empty() {
                    commands.detours.steer(self.now, worker);
                }
                self.actions.push_back(command.fill(create, &commands.racks));
            }
        }
        self.notices.push(ApplicationNotice::CommandLaunched(start));
    }

    /// Turns a container's end into its attempt's result, where the scheduler would not.
    pub(super) fn command_ended(&mut self, worker: &Worker, exit: &Exit) {
        let Some(commands) = &mut self.commands else { return };
        commands.launches.take(worker.id());
        commands.detours.settle(worker.id());
        let Some(attempt) = self.tasks.attempts_on(worker.id()).next() else { return };
        match (exit.cause(), worker.host()) {
            (ExitCause::Succeeded, _) => self.tasks.succeeded(self.now, attempt),
            (_, Some(host)) if is_the_tasks(exit) => {
                let failure = Failure::counted(format!("its command on {host} {exit}"));
                self.tasks.failed(self.now, attempt, failure);
            }
            // A gang starts again as a whole, so the manager would crowd it the same way for ever.
            (ExitCause::Released, Some(host)) if worker.state() == WorkerState::Pending => {
                let Some(command) = commands.all.get_mut(&attempt.task()) else { return };
                if !command.crowded.contains(host) {
                    return command.crowded.push(host.clone());
                }
                let why = format!("it was placed on {host} again, which is full or avoided");
                let lost = Exit::new(ExitCause::Aborted).with_diagnostics(why);
                self.tasks.remove_worker(self.now, worker.id(), &lost);
            }
            _ => {}
        }
    }

    pub(super) fn before_binding(&mut self) {
        let Some(commands) = &mut self.commands else { return };
        let mut unwanted = commands.detours.take_stranded(self.now);
        for attempt in unwanted.iter().flat_map(|&worker| self.tasks.attempts_on(worker)) {
            commands.all.entry(attempt.task()).and_modify(|command| command.stranded = true);
        }
        unwanted.append(&mut commands.launches.refused);
        if std::mem::take(&mut commands.adopted) {
            let workers = self.master.workers().into_iter().map(|worker| worker.id());
            unwanted.extend(workers.filter(|&worker| {
                self.tasks.attempts_on(worker).next().is_none()
                    && !commands.launches.is_held(worker)
            }));
        }
        self.stop_workers(unwanted);
    }

    pub(super) fn after_binding(&mut self) {
        let Some(commands) = &mut self.commands else { return };
        let missed = commands.launches.answer_offers(&mut self.actions);
        if commands.detours.review(self.now) {
            self.tell(Input::SetExcluded(self.with_detours(&self.excluded)));
        }
        self.stop_workers(missed);
    }

    pub(super) fn with_detours(&self, excluded: &[HostName]) -> Vec<HostName> {
        let detours = self.commands.iter().flat_map(|commands| commands.detours.excluded());
        excluded.iter().chain(detours).cloned().collect()
    }

    /// Gives the notice that a detour hid, for a host that was blacklisted in earnest meanwhile.
    pub(super) fn reveal_blacklist(&mut self) {
        while let Some(host) = self.commands.as_mut().and_then(|c| c.detours.take_blacklisted()) {
            self.host_blacklisted(&host);
            self.notices.push(ApplicationNotice::Allocator(Notice::Blacklisted(host)));
        }
    }

    fn stop_workers(&mut self, workers: Vec<WorkerId>) {
        workers.into_iter().for_each(|worker| self.tell(Input::StopWorker(worker)));
    }
}
