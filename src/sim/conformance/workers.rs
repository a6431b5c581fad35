//! What is expected of a worker once it has been asked to start, in every view.

use super::Rule;
use super::probe::{Probe, Step};
use crate::model::message::{Event, LaunchResult, ListId, Request, Stop, StopReason};
use crate::model::{ContainerId, Exit, ExitCause, Profile, ProfileId, WorkerId};

impl Probe<'_> {
    /// The profile of workers that run until they are ended. Its id is not the default one, so
    /// that a transport which drops the id is caught.
    pub(super) fn lasting(&self) -> Profile {
        self.kit.profile.clone().with_id(ProfileId::new(7)).with_launch(self.kit.lasting.clone())
    }

    /// The profile of workers that end by themselves.
    pub(super) fn exiting(&self) -> Profile {
        self.kit.profile.clone().with_id(ProfileId::new(8)).with_launch(self.kit.exiting.clone())
    }

    pub(super) fn next_worker(&mut self) -> WorkerId {
        WorkerId::new(1, self.next_serial())
    }

    /// Waits for `container` to start, or to end without having started.
    pub(super) fn start_of(&mut self, container: &ContainerId) -> Step<Option<Result<(), Exit>>> {
        self.event(0, |event| match event {
            Event::Launched(id, LaunchResult::Accepted) if id == container => Some(Ok(())),
            _ => end_in(event, container).map(Err),
        })
    }

    pub(super) fn expect_start(&mut self, container: &ContainerId) -> Step {
        let start = self.start_of(container)?;
        let seen = format_args!("no launch result came for container {container}");
        match self.need(Rule::Launches, start, seen)? {
            Ok(()) => Ok(()),
            Err(exit) => self.need(Rule::Launches, None, format_args!("a new worker {exit}")),
        }
    }

    /// Waits for the exit of `container`, which `rule` requires after `cause`.
    pub(super) fn expect_exit(
        &mut self,
        rule: Rule,
        container: &ContainerId,
        cause: &str,
    ) -> Step<Option<Exit>> {
        let exit = self.event(0, |event| match event {
            Event::Exited(id, exit) if id == container => Some(exit.clone()),
            _ => None,
        })?;
        self.judge(rule, exit.is_some(), format_args!("no exit came after {cause}"));
        Ok(exit)
    }

    /// Checks the end of a worker of the [`exiting`](Self::exiting) profile, and then that a list
    /// and the events tell it from `lasting`.
    pub(super) fn check_fates(&mut self, lasting: &ContainerId, exiting: &ContainerId) -> Step {
        let exit = self.expect_exit(Rule::ReportsExits, exiting, "a worker ended by itself")?;
        if let Some(exit) = &exit {
            let due = Exit::from_code(self.kit.exit_code);
            let truthful = (exit.cause(), exit.code()) == (due.cause(), due.code());
            let seen = format_args!("a worker that {due} was reported as: {exit}");
            self.judge(Rule::ReportsExits, truthful, seen);
        }
        if let Some(listed) = self.list()? {
            let seen = format_args!("{listed:?} lacks the running container {lasting}");
            self.judge(Rule::Lists, listed.contains(lasting), seen);
            let seen = format_args!("{listed:?} has the ended container {exiting}");
            self.judge(Rule::Lists, exit.is_none() || !listed.contains(exiting), seen);
        }
        match self.log.iter().find_map(|event| end_in(event, lasting)) {
            Some(exit) => self.need(Rule::Launches, None, format_args!("a lasting worker {exit}")),
            None => Ok(()),
        }
    }

    /// Checks the end of a running worker that has been told to stop.
    pub(super) fn expect_stop(&mut self, container: &ContainerId) -> Step {
        if let Some(exit) = self.expect_exit(Rule::Stops, container, "a worker was stopped")? {
            let seen = "a stopped worker was reported as having succeeded";
            self.judge(Rule::Stops, exit.cause() != ExitCause::Succeeded, seen);
        }
        Ok(())
    }

    pub(super) fn delete(&mut self, container: &ContainerId) {
        self.submit(Request::Delete(Stop::new(container, StopReason::Requested)));
    }

    /// Deletes a running worker and one that never was. A delete repeats until an exit, so both
    /// need one.
    pub(super) fn check_deletes(&mut self, running: &ContainerId) -> Step {
        let unknown = self.next_worker().into();
        self.delete(&unknown);
        self.expect_exit(Rule::UnknownContainers, &unknown, "an unknown worker was deleted")?;
        self.delete(running);
        self.expect_stop(running)
    }

    /// The application's containers, if the manager can tell.
    pub(super) fn list(&mut self) -> Step<Option<Vec<ContainerId>>> {
        let (mark, asked) = (self.log.len(), ListId::new(self.next_serial()));
        self.submit(Request::List(asked));
        let answer = self.event(mark, |event| match event {
            Event::Listed(id, containers) => Some((*id, containers.clone())),
            _ => None,
        })?;
        Ok(answer.map(|(id, containers)| {
            self.judge(Rule::Lists, id == asked, format_args!("{asked:?} came back as {id:?}"));
            containers
        }))
    }
}

/// How `container` ended, if that is what `event` says.
pub(super) fn end_in(event: &Event, container: &ContainerId) -> Option<Exit> {
    match event {
        Event::Exited(id, exit) | Event::Launched(id, LaunchResult::Refused(exit)) => {
            (id == container).then(|| exit.clone())
        }
        _ => None,
    }
}
