//! The create view, as Kubernetes has it: each worker is placed and started as soon as there is room.

use std::mem;

use super::ApplicationId;
use super::application::PendingCreates;
use super::engine::{Engine, exit};
use super::nodes::{Footprint, Lease};
use super::record::{ContainerStage as Stage, Serial};
use crate::model::message::{Create, Event, Launch, LaunchResult};
use crate::model::{ExitCause, HostId, Locality};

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
        let footprint =
            order.share().into_iter().fold(self.footprint(order.profile()), Footprint::with_share);
        let (serial, _) = self.open_record(
            app,
            Some(id.clone()),
            order.profile().id(),
            footprint.reported.clone(),
        );
        match self.claim_nearest(&order, &footprint) {
            Ok(lease) => self.place(app, serial, &order, lease),
            Err(why) => {
                self.tell(app, Event::Waiting(id, why));
                self.app(app).join_queue(footprint, serial, order);
            }
        }
    }

    fn claim_nearest(&mut self, order: &Create, footprint: &Footprint) -> Result<Lease, String> {
        if let Some(problem) = self.limits().and_then(|it| it.problems(&footprint.reported).pop()) {
            return Err(problem);
        }
        let hosts = order.hosts().iter().filter_map(|host| self.nodes.find(host)).collect();
        if let Some(lease) = self.claim_first(order, footprint, hosts) {
            return Ok(lease);
        }
        if let Some(lease) =
            self.claim_first(order, footprint, self.nodes.roomy_in(order.racks(), footprint))
        {
            return Ok(lease);
        }
        if reach(order) < Locality::Anywhere {
            return Err(format!("no preferred {} has room", reach(order)));
        }
        let request = footprint.avoiding(order.avoided());
        let lease = self.nodes.claim_up_to(&request, 1).pop();
        lease.ok_or_else(|| self.nodes.explain(&request).to_string())
    }

    fn claim_first(
        &mut self,
        order: &Create,
        footprint: &Footprint,
        hosts: Vec<HostId>,
    ) -> Option<Lease> {
        hosts.into_iter().find_map(|host| {
            self.level_on(order, host)?;
            self.nodes.claim_on(host, footprint)
        })
    }

    /// How near `host` is to what `order` prefers, if the worker may land there.
    fn level_on(&self, order: &Create, host: HostId) -> Option<Locality> {
        let name = self.nodes.name(host);
        let level = if order.hosts().contains(name) {
            Locality::Host
        } else if self.nodes.rack(host).is_some_and(|rack| order.racks().contains(rack)) {
            Locality::Rack
        } else {
            Locality::Anywhere
        };
        (level <= reach(order) && !order.avoided().contains(name)).then_some(level)
    }

    pub(super) fn serve_queues(&mut self, app: ApplicationId, freed: &[HostId]) {
        let mut queues = mem::take(&mut self.app(app).queues);
        for PendingCreates { footprint, orders, .. } in &mut queues {
            let mut roomy = freed.to_vec();
            roomy.retain(|host| self.nodes.room(*host, footprint) > 0);
            let mut placed = Vec::new();
            for (&serial, order) in orders.iter() {
                if roomy.is_empty() {
                    break;
                }
                roomy.sort_by_cached_key(|host| self.level_on(order, *host));
                if let Some(lease) = self.claim_first(order, footprint, roomy.clone()) {
                    roomy.retain(|host| self.nodes.room(*host, footprint) > 0);
                    self.place(app, serial, order, lease);
                    placed.push(serial);
                }
            }
            for serial in placed {
                orders.remove(&serial);
            }
        }
        queues.retain(|queue| !queue.orders.is_empty());
        self.app(app).queues = queues;
    }

    fn place(&mut self, app: ApplicationId, serial: Serial, order: &Create, lease: Lease) {
        let level = self.level_on(order, lease.host).unwrap_or(Locality::Anywhere);
        let Some(record) = self.containers.get_mut(&serial) else { return };
        (record.lease, record.launches) = (Some(lease), 1);
        let Some(grant) = record.grant() else { return };
        self.tell(app, Event::Granted(grant.clone()));
        let launch = Launch::new(order.worker(), order.profile.clone(), grant);
        self.start(serial, launch.with_locality(level));
    }
}

/// A relax limit has no effect while there are no preferences.
fn reach(order: &Create) -> Locality {
    match order.hosts().is_empty() && order.racks().is_empty() {
        true => Locality::Anywhere,
        false => order.relax(),
    }
}
