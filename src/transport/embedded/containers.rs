//! A container's life, from its record to its end.

use super::ApplicationId;
use super::application::Phase;
use super::engine::{Engine, Timer, exit};
use super::record::{ContainerRecord, ContainerStage as Stage, Serial};
use crate::cluster::ClaimId;
use crate::model::message::{Event, Launch, LaunchResult, Stop, StopReason, View};
use crate::model::{ContainerId, Exit, ExitCause, HostId, ProfileId, Resources};

impl Engine {
    /// Opens a record, under a number if the application gave no id.
    pub(super) fn open_record(
        &mut self,
        application: ApplicationId,
        id: Option<ContainerId>,
        profile: ProfileId,
        resources: Resources,
    ) -> (Serial, &mut ContainerRecord) {
        self.last_serial += 1;
        let (serial, app) = (self.last_serial, self.app(application));
        // A restarted caller remembers container ids from the embedded cluster that died with it.
        // Mixing in its incarnation, which its batch ids carry, keeps the new ids distinct from
        // those.
        let incarnation = app.last_applied.map_or(0, |(_, batch)| batch.get() >> 32);
        let id = id.unwrap_or((incarnation << 40 | serial).into());
        app.serials.insert(id.clone(), serial);
        app.held.insert(serial);
        let record = ContainerRecord {
            worker: id.as_worker(),
            id,
            application,
            attempt: app.attempt,
            profile,
            stage: Stage::Pending,
            lease: None,
            lane: 0,
            resources,
            served: None,
            launches: 0,
            exit: None,
        };
        (serial, self.containers.entry(serial).or_insert(record))
    }

    /// Gives a container the room of `claim`, and returns its record and its host.
    pub(super) fn lease(
        &mut self,
        serial: Serial,
        claim: ClaimId,
    ) -> Option<(&mut ContainerRecord, HostId)> {
        let (lease, record) = self
            .nodes
            .lease(self.scheduler.inventory(), claim)
            .zip(self.containers.get_mut(&serial))?;
        self.holders.insert(claim, serial);
        let host = record.lease.insert(lease).host;
        Some((record, host))
    }

    pub(super) fn find(
        &mut self,
        app: ApplicationId,
        container: &ContainerId,
    ) -> Option<(Serial, &mut ContainerRecord)> {
        let serial = *self.applications.get(app.0)?.serials.get(container)?;
        Some((serial, self.containers.get_mut(&serial)?))
    }

    /// The containers of `app` that have not ended and that `keep` takes, oldest first.
    pub(super) fn held(
        &self,
        app: ApplicationId,
        keep: impl Fn(&ContainerRecord) -> bool,
    ) -> Vec<Serial> {
        let held = self.applications.get(app.0).into_iter().flat_map(|app| &app.held);
        held.copied().filter(|serial| keep(&self.containers[serial])).collect()
    }

    /// Carries out an application's launch in a container that is on record.
    pub(super) fn launch(&mut self, app: ApplicationId, launch: Launch) {
        let Some((serial, record)) = self.find(app, launch.container()) else {
            return self.refuse(app, launch.container(), "the container is not known");
        };
        record.launches += 1;
        let result = match (record.stage, &record.exit) {
            (_, Some(exit)) => LaunchResult::Refused(exit.clone()),
            (Stage::Running, _) => LaunchResult::Accepted,
            (Stage::Starting, _) => return,
            (Stage::Granted, _) if record.launches == 1 => return self.start(serial, launch),
            _ => LaunchResult::Refused(exit(ExitCause::Aborted, "the grant cannot be used")),
        };
        self.answer(app, Event::Launched(launch.container, result));
    }

    pub(super) fn refuse(&mut self, app: ApplicationId, container: &ContainerId, why: &str) {
        let refusal = LaunchResult::Refused(exit(ExitCause::Aborted, why));
        self.answer(app, Event::Launched(container.clone(), refusal));
    }

    /// Hands a placed container to the runtime, which is told the cluster's facts, not the order's.
    pub(super) fn start(&mut self, serial: Serial, order: Launch) {
        let Some(record) = self.containers.get_mut(&serial) else { return };
        let Some(mut grant) = record.grant() else { return };
        (record.stage, record.worker) = (Stage::Starting, Some(order.worker));
        grant.container = serial.into();
        let launch = Launch::new(order.worker, order.profile, grant).with_locality(order.locality);
        self.runtime.launch(self.now, launch);
    }

    pub(super) fn hear_runtime(&mut self, report: Event) {
        let (Event::Launched(id, _) | Event::Exited(id, _) | Event::Waiting(id, _)) = &report
        else {
            return;
        };
        let Some(serial) = id.as_number() else { return };
        let Some(record) = self.containers.get_mut(&serial) else { return };
        let (app, id) = (record.application, record.id.clone());
        match (report, record.stage) {
            (Event::Waiting(_, why), Stage::Starting) if self.applications[app.0].is_attached() => {
                self.answer(app, Event::Waiting(id, why))
            }
            (Event::Launched(_, result), Stage::Starting) => {
                let mut end = None;
                match &result {
                    LaunchResult::Accepted => {
                        record.stage = Stage::Running;
                        self.timers.set(Timer::Lapse(serial), None);
                    }
                    // The manager does not hear of it, so the grant stays until it is released.
                    LaunchResult::Refused(_) if self.config.view == View::Ask => {
                        record.stage = Stage::Granted;
                    }
                    LaunchResult::Refused(exit) => end = Some(exit.clone()),
                    LaunchResult::Unknown => {}
                }
                if self.app(app).is_attached() {
                    self.answer(app, Event::Launched(id, result));
                }
                end.into_iter().for_each(|exit| self.end(serial, exit));
            }
            (
                Event::Exited(_, exit) | Event::Launched(_, LaunchResult::Refused(exit)),
                Stage::Starting | Stage::Running | Stage::Stopping,
            ) => {
                let exit = record.exit.take().unwrap_or(exit);
                self.end(serial, exit);
            }
            _ => {}
        }
    }

    /// Ends a container with `exit`, once its worker, if it has one, has stopped.
    pub(super) fn terminate(&mut self, serial: Serial, exit: Exit) {
        let Some(record) = self.containers.get_mut(&serial) else { return };
        match record.stage {
            Stage::Starting | Stage::Running => {
                (record.stage, record.exit) = (Stage::Stopping, Some(exit));
                record.lease.iter().for_each(|lease| self.scheduler.expect_release(lease.claim));
                self.runtime.stop(self.now, Stop::new(serial, StopReason::Requested));
            }
            Stage::Stopping => {}
            _ => self.end(serial, exit),
        }
    }

    /// Ends a container at its application's word.
    pub(super) fn release(&mut self, app: ApplicationId, container: &ContainerId) {
        if let Some((serial, _)) = self.find(app, container) {
            self.terminate(serial, Exit::new(ExitCause::Released));
        }
    }

    /// Ends a created or accepted worker. An unknown one gets an exit too, or its delete would repeat.
    pub(super) fn delete(&mut self, app: ApplicationId, container: &ContainerId) {
        let exit = match self.find(app, container) {
            Some((_, record)) => record.exit().cloned(),
            None => Some(Exit::new(ExitCause::Released)),
        };
        match exit {
            Some(exit) => self.answer(app, Event::Exited(container.clone(), exit)),
            None => self.release(app, container),
        }
    }

    pub(super) fn end(&mut self, serial: Serial, exit: Exit) {
        if let Some((app, id)) = self.close_record(serial, exit.clone()) {
            self.tell(app, Event::Exited(id, exit));
            self.confirm_finish(app);
        }
    }

    pub(super) fn confirm_finish(&mut self, id: ApplicationId) {
        let app = self.app(id);
        if matches!(app.phase, Phase::Finished(_)) && app.held.is_empty() {
            app.tenant.take().into_iter().for_each(|tenant| self.scheduler.retire(tenant));
            self.answer(id, Event::Finished);
        }
    }

    /// Frees what a container holds and tells nobody. One that has already ended gives `None`.
    pub(super) fn close_record(
        &mut self,
        serial: Serial,
        exit: Exit,
    ) -> Option<(ApplicationId, ContainerId)> {
        let record = self.containers.get_mut(&serial).filter(|it| it.stage != Stage::Ended)?;
        let app = &mut self.applications[record.application.0];
        app.held.remove(&serial);
        if let Some(lease) = &record.lease {
            self.scheduler.release(lease.claim);
            self.holders.remove(&lease.claim);
            self.freed.insert(lease.host);
        }
        match (record.stage, record.served, &record.lease) {
            (Stage::Pending, ..) => {
                app.pending.remove(&record.lane);
                app.tenant
                    .into_iter()
                    .for_each(|tenant| self.scheduler.withdraw(tenant, record.lane));
            }
            // The application has not seen the grant, and so would not ask again.
            (Stage::Allocated, Some((relax, level)), Some(lease)) => {
                if let Some(table) = app.table(record.profile, relax) {
                    table.give_back(self.now, level, &lease.name, self.nodes.rack(lease.host));
                    self.changed.insert(record.application);
                }
            }
            _ => {}
        }
        (record.stage, record.exit) = (Stage::Ended, Some(exit));
        let closed = (record.application, record.id.clone());
        self.timers.set(Timer::Lapse(serial), None);
        self.timers.set(Timer::Preempt(serial), None);
        self.remember(serial);
        Some(closed)
    }

    fn remember(&mut self, serial: Serial) {
        self.history.push_back(serial);
        if self.history.len() > self.config.history
            && let Some(oldest) = self.history.pop_front()
            && let Some(record) = self.containers.remove(&oldest)
        {
            self.app(record.application).serials.remove(&record.id);
        }
    }
}
