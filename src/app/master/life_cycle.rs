//! What the master does with each input, and what it sends next.

use std::time::Duration;

use super::{ApplicationMaster, Ending, Phase, Stage};
use crate::allocator::{Command, Input, Notice};
use crate::model::Error;
use crate::model::message::{
    Action, BatchOutcome, Event, FinalReport, FinalStatus, Registration, Request, TransportError,
};

/// How long the one finish call to a manager that was given up may take.
const LAST_CHANCE: Duration = Duration::from_secs(5);

impl ApplicationMaster {
    pub(super) fn take_input(&mut self, input: Input) -> Result<(), Error> {
        match input {
            Input::Event(event) => return self.take_news(event),
            Input::SetTarget(profile, target) if self.start_up.held_targets.is_some() => {
                self.forward(Input::SetTarget(profile, 0))?;
                self.start_up.held_targets.get_or_insert_default().insert(profile, target);
            }
            Input::SetCommandLimit(profile, limit) if self.start_up.held_targets.is_some() => {
                self.forward(Input::SetCommandLimit(profile, 0))?;
                self.start_up.held_limits.insert(profile, limit);
            }
            Input::Run(commands) if self.start_up.held_targets.is_some() => {
                for profile in commands.iter().map(Command::profile) {
                    self.forward(Input::SetCommandLimit(profile, 0))?;
                    self.start_up.held_limits.entry(profile).or_insert(u32::MAX);
                }
                return self.forward(Input::Run(commands));
            }
            Input::Heartbeat(progress) => {
                self.progress = if progress > 0.0 { progress.min(1.0) } else { 0.0 };
                self.tell(Input::Heartbeat(self.progress));
            }
            Input::Pause => self.lose_registration(),
            Input::ShutDown => {
                self.begin_ending(FinalReport::new(FinalStatus::Killed, "told to shut down"));
            }
            other => return self.forward(other),
        }
        Ok(())
    }

    fn take_news(&mut self, event: Event) -> Result<(), Error> {
        match &event {
            Event::Registered(session) => {
                self.application_id =
                    session.application_id().map(str::to_owned).or(self.application_id.take());
                self.link.on_registered(self.now, session.clone());
            }
            Event::Finished if self.stage() == Some(Stage::Reporting) => {
                self.enter(Stage::Over { confirmed: true });
            }
            Event::Failed(error) => self.on_failure(error),
            Event::ShutDown(why) => {
                let why = format!("the manager ended this attempt: {why}");
                self.begin_ending(FinalReport::new(FinalStatus::Killed, why));
                self.enter(Stage::Over { confirmed: false });
            }
            Event::Answered(id, _) if self.link.batch_out != Some(*id) => {}
            Event::Answered(_, BatchOutcome::Unknown(why)) => self.link.note_error(why),
            Event::Answered(_, BatchOutcome::RegistrationLost) => {
                self.forward(Input::Event(event))?;
                self.lose_registration();
                return Ok(());
            }
            Event::Answered(..) => self.link.on_batch_answered(),
            _ => {}
        }
        self.forward(Input::Event(event))
    }

    fn on_failure(&mut self, error: &TransportError) {
        let last_chance = self.ending.as_ref().is_some_and(|ending| ending.last_chance);
        if error.is_fatal() || last_chance {
            self.give_up(format!("the transport failed: {error}"));
        } else if !self.link.registered || self.stage() == Some(Stage::Reporting) {
            self.link.on_call_failed(self.now, &self.config, &error.to_string());
        }
    }

    fn lose_registration(&mut self) {
        self.link.on_registration_lost(self.now, &self.config);
        self.tell(Input::Pause);
    }

    pub(super) fn decide(&mut self) -> Option<Action> {
        self.check_deadlines();
        if self.is_over() {
            return None;
        }
        if !self.link.registered && self.link.take_call(self.now, &self.config) {
            let registration = self
                .application_id
                .iter()
                .fold(self.config.registration.clone(), Registration::with_application_id);
            return Some(Action::Request(Request::Register(registration)));
        }
        if self.stage() != Some(Stage::Reporting) {
            if let Some(action) = self.poll_allocator() {
                return Some(action);
            }
            self.check_progress();
        }
        let ending = self.ending.as_ref().filter(|ending| ending.stage == Stage::Reporting)?;
        (self.link.registered && self.link.take_call(self.now, &self.config))
            .then(|| Action::Request(Request::Finish(ending.report.clone())))
    }

    fn check_deadlines(&mut self) {
        if let Some(why) = self.link.outage(self.now, &self.config) {
            self.give_up(why);
        }
        if self.ending.is_none() && self.start_up.is_driver_lost(self.now) {
            let timeout = self.config.driver_timeout.unwrap_or_default();
            self.driver_lost(self.now, &format!("it was silent for {timeout:?}"));
        }
        if self.ending.is_none() {
            self.start_up.check_ready_deadline(self.now);
        }
        let Some(targets) = self.start_up.take_targets(self.now) else { return };
        let targets =
            targets.into_iter().map(|(profile, target)| Input::SetTarget(profile, target));
        let limits = std::mem::take(&mut self.start_up.held_limits).into_iter();
        for input in
            targets.chain(limits.map(|(profile, limit)| Input::SetCommandLimit(profile, limit)))
        {
            if let Err(error) = self.forward(input) {
                self.begin_ending(FinalReport::new(FinalStatus::Failed, error.to_string()));
            }
        }
    }

    fn poll_allocator(&mut self) -> Option<Action> {
        if self.link.registered && self.link.take_heartbeat(self.now, &self.config) {
            self.tell(Input::Heartbeat(self.progress));
        }
        let action = self.allocator.poll_action(self.now);
        self.collect_notices();
        if let Some(Action::Request(Request::Update(batch))) = &action {
            let counts = self.allocator.metrics().counts();
            let awaiting = counts.pending() > 0 || counts.releasing() > 0;
            self.link.on_batch_sent(self.now, &self.config, batch, awaiting);
        }
        action
    }

    /// Moves on from what the allocator has got done, once it has nothing more to send.
    fn check_progress(&mut self) {
        let counts = || self.allocator.metrics().counts();
        if let Some(Stage::Releasing { until }) = self.stage() {
            let released = counts().releasing() == 0 && self.link.batch_out.is_none();
            if released || self.now >= until {
                self.enter(Stage::Reporting);
            }
        } else if !self.start_up.ready && self.phase() == Phase::Running {
            self.start_up.check_ready(self.now, &self.config, counts());
        }
    }

    pub(super) fn begin_ending(&mut self, report: FinalReport) {
        if self.ending.is_some() {
            return;
        }
        if report.status() == FinalStatus::Succeeded {
            self.progress = 1.0;
        }
        let stage = Stage::Releasing { until: self.now + self.config.release_timeout };
        self.ending = Some(Ending { report, stage, last_chance: false });
        self.start_up.held_targets = None;
        self.tell(Input::ShutDown);
    }

    /// Ends an attempt that cannot work with its manager. A finish would end the application and
    /// its containers for good, so it is tried only if no later attempt is expected.
    fn give_up(&mut self, why: String) {
        let untried = self.link.registered && self.stage() != Some(Stage::Reporting);
        let try_once = untried && !self.is_over() && self.attempts_left().is_none_or(|n| n == 0);
        self.begin_ending(FinalReport::new(FinalStatus::Failed, why));
        if let (true, Some(ending)) = (try_once, &mut self.ending) {
            (ending.stage, ending.last_chance) = (Stage::Reporting, true);
            self.link.last_chance(self.now, self.now + LAST_CHANCE);
        } else {
            self.enter(Stage::Over { confirmed: false });
        }
    }

    fn enter(&mut self, stage: Stage) {
        if let (false, Some(ending)) = (self.is_over(), &mut self.ending) {
            ending.stage = stage;
        }
    }

    fn forward(&mut self, input: Input) -> Result<(), Error> {
        let result = self.allocator.handle(self.now, input);
        self.collect_notices();
        result
    }

    /// Forwards an input that cannot be malformed, so only a caller's own allocator can refuse it.
    fn tell(&mut self, input: Input) {
        if let Err(error) = self.forward(input) {
            self.notices.push(Notice::PolicyFault(format!("the allocator refused: {error}")));
        }
    }

    pub(super) fn collect_notices(&mut self) {
        let mut spent = None;
        while let Some(notice) = self.allocator.poll_notice() {
            if let Notice::BudgetSpent(how) = &notice {
                spent = Some(FinalReport::new(FinalStatus::Failed, how));
            }
            self.notices.push(notice);
        }
        if let Some(report) = spent {
            self.begin_ending(report);
        }
    }
}
