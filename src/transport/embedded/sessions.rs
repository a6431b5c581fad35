//! An application's requests, and the beginning and end of its attempts.

use std::mem;

use super::ApplicationId;
use super::application::{Application, Phase, is_exit};
use super::engine::{Engine, Timer, exit};
use super::record::{ContainerRecord, ContainerStage as Stage};
use crate::cluster::scheduler::Tenancy;
use crate::model::message::{
    Batch, BatchOutcome, Event, FinalReport, LaunchResult, ListId, Request, Session,
    TransportError, View,
};
use crate::model::{Error, Exit, ExitCause};

impl Engine {
    pub(super) fn admit(&mut self, queue: &str, priority: i32) -> Result<ApplicationId, Error> {
        let id = ApplicationId(self.applications.len());
        let (queue, arrival, (time_limit, expected, protected_for)) =
            (self.scheduler.queue(queue)?, id.0 as u64, Default::default());
        let terms = Tenancy {
            queue,
            priority,
            arrival,
            time_limit,
            expected,
            protected_for,
            is_gang: false,
        };
        let tenant = self.scheduler.admit(terms, Default::default());
        self.tenants.insert(tenant, id);
        self.applications.push(Application {
            tenant: Some(tenant),
            attempt: 1,
            ..Application::default()
        });
        self.active.insert(id);
        Ok(id)
    }

    pub(super) fn serve(&mut self, app: ApplicationId, request: Request) {
        let view = self.config.view;
        let finished = match self.app(app).phase {
            Phase::ShutDown(why) => return self.answer(app, Event::ShutDown(why.into())),
            ref phase => matches!(phase, Phase::Finished(_)),
        };
        match (request, view) {
            (Request::Finish(report), _) => self.finish(app, report),
            (Request::List(id), View::Ask) => self.app(app).list = Some(id),
            (Request::List(id), _) => self.list(app, id),
            (Request::Delete(stop), View::Create | View::Offer) => {
                self.delete(app, stop.container());
            }
            (Request::Register(_), _) if finished => self.fail(app, FINISHED),
            (Request::Update(batch), _) if finished => {
                let outcome = BatchOutcome::Unknown(FINISHED.into());
                self.answer(app, Event::Answered(batch.id(), outcome));
            }
            (Request::Create(order), _) if finished => {
                self.refuse(app, &order.container(), FINISHED);
            }
            (Request::Register(_), _) => self.register(app),
            (Request::Update(batch), _) => self.update(app, &batch),
            (Request::Create(order), View::Create) => self.create(app, order),
            (Request::Accept { offer, launches, mut more_offers, filter }, View::Offer) => {
                more_offers.insert(0, offer);
                self.accept(app, &more_offers, launches, filter)
            }
            (Request::Decline { offer, duration }, View::Offer) => {
                self.decline(app, &offer, duration);
            }
            (Request::Suppress, View::Offer) => self.app(app).suppressed = true,
            (Request::Revive, View::Offer) => self.revive(app),
            _ => self.fail(app, &format!("a request of another view came to the {view:?} view")),
        }
    }

    fn fail(&mut self, app: ApplicationId, why: &str) {
        self.answer(app, Event::Failed(TransportError::fatal(why)));
    }

    fn register(&mut self, id: ApplicationId) {
        self.forget_demand(id);
        let before = mem::replace(&mut self.app(id).phase, Phase::Registered);
        self.note_sign_of_life(id);

        let asks = self.config.view == View::Ask;
        let mut reply = if asks { Vec::new() } else { mem::take(&mut self.app(id).news) };
        reply.extend(self.limits().cloned().map(Event::Limits));
        reply.push(Event::ClusterSize(self.nodes.usable()));
        reply.extend(self.nodes.all().map(|host| Event::Node(self.nodes.update(host))));
        let attempt = self.app(id).attempt;
        // A restarted YARN names every running container, the present attempt's too.
        let names_all = asks && before == Phase::Forgotten;
        for serial in self.held(id, |record| names_all || record.attempt < attempt) {
            reply.extend(adoption(&self.containers[&serial], self.config.view));
        }
        let mut session = Session::new(self.config.view)
            .with_attempt(attempt)
            .with_shares(self.config.view == View::Create)
            .with_combined_offers(self.config.view == View::Offer);
        session = self.config.session_expiry.into_iter().fold(session, Session::with_expiry);
        session = self.config.max_attempts.into_iter().fold(session, Session::with_max_attempts);
        reply.push(Event::Registered(session));
        reply.into_iter().for_each(|event| self.answer(id, event));

        if self.config.view == View::Offer {
            self.revive(id);
        }
    }

    fn note_sign_of_life(&mut self, app: ApplicationId) {
        if let Some(expiry) = self.config.session_expiry {
            self.timers.set(Timer::Silence(app), Some(self.now + expiry));
        }
    }

    fn update(&mut self, app: ApplicationId, batch: &Batch) {
        let outcome = match self.reply_to(app, batch) {
            Ok(reply) => {
                reply.into_iter().for_each(|event| self.answer(app, event));
                BatchOutcome::Applied
            }
            Err(outcome) => outcome,
        };
        let list = self.app(app).list.take_if(|_| outcome == BatchOutcome::Applied);
        self.answer(app, Event::Answered(batch.id(), outcome));
        list.into_iter().for_each(|id| self.list(app, id));
    }

    fn reply_to(&mut self, app: ApplicationId, batch: &Batch) -> Result<Vec<Event>, BatchOutcome> {
        if self.app(app).phase != Phase::Registered {
            return Err(BatchOutcome::RegistrationLost);
        }
        self.note_sign_of_life(app);
        let this = Some((self.app(app).attempt, batch.id()));
        let is_outdated = self.app(app).last_applied > this;
        match &self.app(app).last_reply {
            Some((last, reply)) if *last == batch.id() => return Ok(reply.clone()),
            _ if is_outdated => {
                return Err(BatchOutcome::Unknown("a later batch has been applied".into()));
            }
            _ => self.check_batch(batch)?,
        }
        // As in YARN, grants for the old rows are delivered in reply to the batch that changes
        // them, so an application can get more than it now wants.
        let mut reply = self.deliver_grants(app);
        self.apply_batch(app, batch);
        reply.append(&mut self.app(app).news);
        self.app(app).last_reply = Some((batch.id(), reply.clone()));
        self.app(app).last_applied = this;
        Ok(reply)
    }

    fn list(&mut self, app: ApplicationId, id: ListId) {
        let exits: Vec<_> = self.app(app).news.iter().filter(|it| is_exit(it)).cloned().collect();
        exits.into_iter().for_each(|exit| self.answer(app, exit));
        // A pending worker has no timeout, so it would wait for ever if the report of its start
        // were lost. Repeat those reports.
        let is_placed = |it: &ContainerRecord| matches!(it.stage, Stage::Starting | Stage::Running);
        for serial in self.held(app, |it| self.config.view == View::Create && is_placed(it)) {
            let record = &self.containers[&serial];
            let started = (record.stage == Stage::Running)
                .then(|| Event::Launched(record.id.clone(), LaunchResult::Accepted));
            record
                .grant()
                .map(Event::Granted)
                .into_iter()
                .chain(started)
                .for_each(|event| self.answer(app, event));
        }
        let told = self.held(app, |record| record.stage != Stage::Allocated);
        let containers = told.iter().map(|serial| self.containers[serial].id.clone()).collect();
        self.answer(app, Event::Listed(id, containers));
    }

    fn finish(&mut self, app: ApplicationId, report: FinalReport) {
        if self.active.remove(&app) {
            self.forget_demand(app);
            self.timers.set(Timer::Silence(app), None);
            // Detached for now, so that the last exit does not confirm the finish a second time.
            self.app(app).phase = Phase::New;
            for serial in self.held(app, |_| true) {
                self.terminate(serial, Exit::new(ExitCause::Released));
            }
            self.app(app).news = Vec::new();
            self.app(app).phase = Phase::Finished(report);
        }
        self.confirm_finish(app);
    }

    /// Drops the asks, the blacklist and the offers. Created workers are not demand: they exist.
    fn forget_demand(&mut self, id: ApplicationId) {
        self.withdraw_offers(id);
        self.timers.set(Timer::Relax(id), None);
        let app = &mut self.applications[id.0];
        for (lane, _) in (0..).zip(app.tables.drain(..)) {
            app.tenant.into_iter().for_each(|tenant| self.scheduler.withdraw(tenant, lane));
        }
        app.blacklist.clear();
        app.keep_exits();
    }

    pub(super) fn restart_manager(&mut self) {
        for app in self.active.clone() {
            if !self.app(app).is_attached() {
                continue;
            }
            self.forget_demand(app);
            self.app(app).phase = Phase::Forgotten;
            // A new manager learns of containers only from their nodes, so these get no exit.
            let unstarted =
                |it: &ContainerRecord| matches!(it.stage, Stage::Allocated | Stage::Granted);
            for serial in self.held(app, unstarted) {
                self.close_record(serial, exit(ExitCause::Aborted, "the manager restarted"));
            }
        }
    }

    pub(super) fn end_attempt(&mut self, id: ApplicationId, why: &'static str) {
        if !self.active.contains(&id) || matches!(self.app(id).phase, Phase::ShutDown(_)) {
            return;
        }
        self.app(id).phase = Phase::ShutDown(why);
        let app = self.app(id);
        app.list = None;
        app.news.extend(app.inbox.drain(..));
        self.forget_demand(id);
        self.timers.set(Timer::Silence(id), None);
        self.answer(id, Event::ShutDown(why.into()));

        let keep = self.config.keep_containers && self.has_attempts_left(id);
        let created = self.config.view == View::Create;
        for serial in self.held(id, |it| !(keep && (created || it.stage == Stage::Running))) {
            self.terminate(serial, exit(ExitCause::Aborted, "its attempt ended"));
        }
    }

    fn has_attempts_left(&mut self, app: ApplicationId) -> bool {
        let attempt = self.app(app).attempt;
        attempt < self.config.max_attempts.unwrap_or(u32::MAX)
    }

    pub(super) fn next_attempt(&mut self, id: ApplicationId) -> Result<u32, Error> {
        if !self.active.contains(&id) {
            return Err(Error::conflict("application", id, "has finished or is not known"));
        }
        if !self.has_attempts_left(id) {
            return Err(Error::conflict("application", id, "has used all its attempts"));
        }
        self.end_attempt(id, SUPERSEDED);
        self.to_wake.push(id);
        let app = self.app(id);
        app.inbox.clear();
        app.phase = Phase::New;
        app.attempt += 1;
        Ok(app.attempt)
    }
}

const FINISHED: &str = "the application has finished";
pub(super) const SUPERSEDED: &str = "a later attempt has begun";

/// How a registration tells of `record`. No manager knows which worker is in a granted container.
fn adoption(record: &ContainerRecord, view: View) -> Vec<Event> {
    let pending = Event::AdoptedPending(record.id.clone(), record.profile);
    match (record.stage, record.grant(), view) {
        (Stage::Running, Some(grant), _) => vec![Event::Adopted(grant)],
        (Stage::Starting, Some(grant), View::Create) => vec![pending, Event::Granted(grant)],
        (Stage::Pending, ..) => vec![pending],
        _ => Vec::new(),
    }
}
