//! The create view, as Kubernetes has it: each worker is placed and started as soon as there is room.

use super::ApplicationId;
use super::engine::{Engine, exit};
use super::nodes::Footprint;
use super::record::{ContainerStage as Stage, Serial};
use crate::cluster::scheduler::{Ask, Lane, Wait, Waited, lane_by_priority};
use crate::cluster::{ClaimId, ClaimRequest};
use crate::model::message::{Create, Event, Launch, LaunchResult};
use crate::model::{ExitCause, Locality};

impl Engine {
    pub(super) fn create(&mut self, app: ApplicationId, order: Create) {
        let id = order.container();
        if let Some((_, record)) = self.find(app, &id) {
            // The first answer may have been lost.
            let grant = record.grant().map(Event::Granted);
            let result = match (record.stage, record.exit()) {
                (_, Some(exit)) => Some(Event::Exited(id, exit.clone())),
                (Stage::Running, _) => Some(Event::Launched(id, LaunchResult::Accepted)),
                _ => None,
            };
            return grant.into_iter().chain(result).for_each(|event| self.answer(app, event));
        }
        if let Some((name, share)) =
            order.share().filter(|(name, _)| self.nodes.has_only_an_amount_of(name))
        {
            let why = format!("it wants {share} of a {name}, and no node lists such devices");
            return self.answer(
                app,
                Event::Launched(id, LaunchResult::Refused(exit(ExitCause::BadLaunchSpec, &why))),
            );
        }
        let (size, request) = self.needs(&order);
        let (serial, record) =
            self.open_record(app, Some(id), order.profile().id(), size.reported.clone());
        let lane = lane_by_priority(order.profile().priority(), serial as u32);
        record.lane = lane;
        // Limits that follow the nodes may yet grow to hold it.
        let is_allowed =
            self.config.limits.as_ref().is_none_or(|it| it.problems(&size.reported).is_empty());
        if let Some(tenant) = self.app(app).tenant.filter(|_| is_allowed) {
            self.scheduler.ask(tenant, lane, Ask::one(request.into()), Waited::default());
        }
        self.app(app).pending.insert(lane, (serial, order));
        self.unexplained.push(serial);
    }

    fn needs(&self, order: &Create) -> (Footprint, ClaimRequest) {
        let footprint =
            order.share().into_iter().fold(self.footprint(order.profile()), Footprint::with_share);
        let request =
            footprint.avoiding(order.avoided()).near(order.hosts(), order.racks(), order.relax());
        (footprint, request)
    }

    /// Tells an application why a new worker is pending, if it still is.
    pub(super) fn explain_pending(&mut self, serial: Serial) {
        let Some(record) = self.containers.get(&serial).filter(|it| it.stage == Stage::Pending)
        else {
            return;
        };
        let (app, lane, id) = (record.application, record.lane, record.id.clone());
        let (tenant, order) =
            (self.applications[app.0].tenant, &self.applications[app.0].pending[&lane].1);
        let (footprint, request) = self.needs(order);
        let reach = if order.hosts().is_empty() && order.racks().is_empty() {
            Locality::Anywhere
        } else {
            order.relax()
        };
        let problem = self.limits().and_then(|limits| limits.problems(&footprint.reported).pop());
        let why = problem.unwrap_or_else(|| {
            match tenant.and_then(|tenant| self.scheduler.explain(tenant, lane)) {
                Some(Wait::AtLimit { queue, resource, .. }) => {
                    format!("queue `{queue}` is at its limit of {resource}")
                }
                Some(Wait::Preempting(_)) => "others are being preempted for it".into(),
                Some(Wait::Yielding(_)) => "the room is kept for a container that is ahead".into(),
                _ if reach < Locality::Anywhere => format!("no preferred {reach} has room"),
                _ => self.scheduler.inventory_mut().explain(&request, 1).to_string(),
            }
        });
        self.tell(app, Event::Waiting(id, why));
    }

    /// Starts the pending worker that the scheduler has found room for.
    pub(super) fn place(&mut self, app: ApplicationId, lane: Lane, claim: ClaimId) {
        let Some((serial, order)) = self.app(app).pending.remove(&lane) else { return };
        let Some((record, host)) = self.lease(serial, claim) else { return };
        record.launches = 1;
        let Some(grant) = record.grant() else { return };
        let level = if order.hosts().contains(grant.host()) {
            Locality::Host
        } else if self.nodes.rack(host).is_some_and(|rack| order.racks().contains(rack)) {
            Locality::Rack
        } else {
            Locality::Anywhere
        };
        self.tell(app, Event::Granted(grant.clone()));
        let launch = Launch::new(order.worker(), order.profile.clone(), grant);
        self.start(serial, launch.with_locality(level));
    }
}
