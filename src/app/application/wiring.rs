//! Passes each layer's news to the other, until neither has any.

use super::{Application, ApplicationNotice, Work};
use crate::allocator::{Allocator, Input, Notice};
use crate::model::message::{Event, FinalStatus, Session, View};
use crate::model::{Error, HostName, RackName};
use crate::request::Preferences;
use crate::task::{FailureKind, Outcome, TaskAction, TaskNotice};

impl Application {
    pub(super) fn take_news(&mut self, event: Event) -> Result<(), Error> {
        let (place, rack) = match &event {
            Event::Granted(grant) => {
                (grant.container().as_worker().map(|id| (id, grant.host().clone())), None)
            }
            Event::Node(node) => {
                (None, node.rack().map(|rack| (node.host().clone(), rack.clone())))
            }
            _ => (None, None),
        };
        let registered = matches!(event, Event::Registered(_));
        let input = match &mut self.commands {
            Some(commands) => commands.translate(event),
            None => Input::Event(event),
        };
        self.forward(input)?;
        if let Some(session) = self.master.session().filter(|_| registered) {
            self.incarnation = self.incarnation.max(session.attempt());
            self.tasks.raise_incarnation(self.incarnation);
        }
        if registered && self.places_by_task() {
            for profile in Vec::from_iter(self.profiles.keys().copied()) {
                self.tell(Input::SetPreferences(profile, Box::new(Preferences::none())));
            }
        }
        if let Some((worker, host)) = place {
            self.learn_host(worker, host);
        }
        rack.map_or(Ok(()), |(host, rack)| self.learn_rack(&host, Some(&rack)))
    }

    /// A command is bound before its worker is placed, so its create names its own hosts. The
    /// backlog's no longer include them, and would make the allocator withdraw the worker.
    fn places_by_task(&self) -> bool {
        self.commands.is_some() && self.master.session().map(Session::view) == Some(View::Create)
    }

    pub(super) fn learn_rack(
        &mut self,
        host: &HostName,
        rack: Option<&RackName>,
    ) -> Result<(), Error> {
        self.tasks.set_rack(self.now, host, rack)?;
        if let Some(commands) = &mut self.commands {
            commands.set_rack(host, rack);
        }
        Ok(())
    }

    /// The scheduler goes first, so that the master never asks by a stale target.
    pub(super) fn decide(&mut self) {
        while std::mem::take(&mut self.undecided) {
            self.step_tasks();
            while !self.undecided {
                let action = self.master.poll_action(self.now);
                self.hear_master();
                match action {
                    Some(action) => self.route(action),
                    None => break,
                }
            }
            // The launches of one round are matched to tasks as a whole.
            self.undecided |= self.commands.as_mut().is_some_and(|c| c.launches.take_news());
        }
        self.reveal_blacklist();
    }

    fn step_tasks(&mut self) {
        self.before_binding();
        self.tasks.step(self.now);
        while let Some(action) = self.tasks.poll_action() {
            self.carry_out(action);
        }
        while let Some(notice) = self.tasks.poll_notice() {
            self.hear_task(notice);
        }
        self.after_binding();
        while let Some(update) = self.tasks.poll_scaling() {
            let profile = update.profile();
            self.tell(Input::SetTarget(profile, update.target()));
            if let Some(preferences) = update.into_preferences().filter(|_| !self.places_by_task())
            {
                let preferences = preferences.with_starting_taken(self.commands.is_some());
                self.tell(Input::SetPreferences(profile, Box::new(preferences)));
            }
        }
        self.review_progress();
    }

    fn carry_out(&mut self, action: TaskAction) {
        match (action, self.commands.is_some()) {
            (TaskAction::Start(start), true) => self.bind(start),
            (TaskAction::Start(start), false) => self.work.push_back(Work::Start(start)),
            (TaskAction::Stop { attempt, worker }, false) => {
                self.work.push_back(Work::Stop { attempt, worker });
            }
            (TaskAction::Stop { worker, .. }, true) | (TaskAction::Release { worker }, _) => {
                self.tell(Input::StopWorker(worker));
            }
        }
    }

    fn hear_task(&mut self, notice: TaskNotice) {
        match &notice {
            TaskNotice::AttemptSucceeded { host: Some(host), .. } => {
                self.tell(Input::TaskSucceeded(host.clone()));
            }
            TaskNotice::AttemptFailed { host: Some(host), failure, .. }
                if failure.kind() == FailureKind::Counted =>
            {
                self.tell(Input::TaskFailed(host.clone()));
            }
            // No producer could run again, and nothing is left that would read its data.
            TaskNotice::HoldsLost { .. } if self.wound_up => return,
            TaskNotice::Ended { outcome: Outcome::Failed(error), .. } => {
                self.first_failure.get_or_insert_with(|| error.to_string());
            }
            _ => {}
        }
        if let Some(commands) = &mut self.commands {
            commands.hear_task(&notice, &self.tasks);
        }
        self.notices.push(ApplicationNotice::Task(notice));
    }

    fn review_progress(&mut self) {
        let progress = self.tasks.progress();
        if self.wound_up {
            return;
        }
        // Until the host says that no more will come, no tasks does not mean no work.
        let ended = progress.total() - progress.waiting() - progress.running();
        self.master.set_progress(ended, progress.total().max(1));
        let done = self.finish_when_done && progress.is_done();
        let total = progress.total();
        let (status, diagnostics) = match &self.first_failure {
            Some(first) if done || self.fail_fast => (
                FinalStatus::Failed,
                format!("{} of {total} tasks failed; {first}", progress.failed()),
            ),
            None if done => {
                let mut counts = format!("{} of {total} tasks succeeded", progress.succeeded());
                if progress.cancelled() > 0 {
                    counts += ", and the rest were cancelled";
                }
                (FinalStatus::Succeeded, counts)
            }
            _ => return,
        };
        self.master.finish(self.now, status, diagnostics);
        self.hear_master();
    }

    pub(super) fn forward(&mut self, input: Input) -> Result<(), Error> {
        let result = self.master.handle(self.now, input);
        self.hear_master();
        result
    }

    /// Forwards an input that has been checked already.
    pub(super) fn tell(&mut self, input: Input) {
        let result = self.forward(input);
        self.expect(result);
    }

    /// Only a host's own allocator or policy can make one layer refuse another's values.
    pub(super) fn expect(&mut self, result: Result<(), Error>) {
        if let (Err(error), false) = (result, self.wound_up) {
            self.notices.push(ApplicationNotice::Allocator(Notice::PolicyFault(error.to_string())));
        }
    }

    pub(super) fn hear_master(&mut self) {
        // The tasks are cancelled before their workers end, so that none is taken to have failed.
        if self.master.verdict().is_some() && !std::mem::replace(&mut self.wound_up, true) {
            self.tasks.cancel_all(self.now);
            self.undecided = true;
        }
        while let Some(notice) = self.master.poll_notice() {
            if self.commands.as_mut().is_some_and(|commands| commands.detours.hides(&notice)) {
                continue;
            }
            match &notice {
                Notice::Started(worker) => self.worker_started(worker),
                Notice::Ended(worker, exit, _) => self.worker_ended(worker, exit),
                Notice::Draining(worker, _) => self.worker_doomed(*worker),
                Notice::Blacklisted(host) => self.host_blacklisted(host),
                Notice::Unblacklisted(host) => self.placements.allow(host),
                Notice::Impossible(profile, why) => {
                    self.tasks.set_unservable(self.now, *profile, Some(why));
                }
                Notice::Possible(profile) => self.tasks.set_unservable(self.now, *profile, None),
                _ => {}
            }
            self.undecided = true;
            self.notices.push(ApplicationNotice::Allocator(notice));
        }
    }
}
