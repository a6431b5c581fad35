//! What the ledger makes of the pods that a list or the watch shows.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::Instant;
use wharfinger::message::{Event, Grant, LaunchResult, Preemption};
use wharfinger::{Exit, ExitCause, ProfileId, WorkerId};

use super::startup::{Need, Startup};
use super::{Due, Ledger, Removal, Worker};
use crate::status::{self, Obstacle, Stage};

pub(super) const UNPLACED: &str = "the pod has not been scheduled yet";
const STARTING: &str = "the pod's node is starting it";

impl Ledger {
    pub(crate) fn begin_list(&mut self) {
        // A pod that is created from here on may be too new for the list.
        self.unlisted = self.select(|worker| worker.uid.is_some()).into_iter().collect();
    }

    pub(crate) fn end_list(&mut self, now: Instant) {
        std::mem::take(&mut self.unlisted).into_iter().for_each(|id| self.forget(now, id));
    }

    /// The pod exists, and looks like this.
    pub(crate) fn see(&mut self, now: Instant, pod: &Pod) {
        if status::is_husk(pod) {
            return self.see_gone(now, pod);
        }
        let Some((id, profile)) = self.app.identify(pod) else { return };
        self.last_incarnation = self.last_incarnation.max(id.incarnation());
        self.unlisted.remove(&id);
        if self.workers.get(&id).is_some_and(|w| w.uid.is_some() && w.uid != pod.uid()) {
            // The name has been used again. The worker was the earlier pod.
            self.forget(now, id);
        }
        if !self.workers.contains_key(&id) {
            self.adopt(id, profile, pod);
        }
        self.follow(now, id, profile, pod);
    }

    /// The pod no longer exists, and last looked like this.
    pub(crate) fn see_gone(&mut self, now: Instant, pod: &Pod) {
        let Some((id, profile)) = self.app.identify(pod) else { return };
        self.last_incarnation = self.last_incarnation.max(id.incarnation());
        let Some(worker) = self.workers.get(&id) else { return };
        if worker.uid.is_some() && worker.uid != pod.uid() {
            return;
        }
        self.follow(now, id, profile, pod);
        if status::grace(pod).is_some() {
            return self.forget(now, id);
        }
        // A pod that only lost its label also leaves the watch. We would never see it end, so
        // delete it by force.
        self.remove(id, status::deletion(pod));
        self.force(id);
    }

    fn adopt(&mut self, id: WorkerId, profile: ProfileId, pod: &Pod) {
        let mut worker = Worker { may_exist: true, ..Worker::default() };
        let unwanted = self.closing || self.ended.contains_key(&id);
        let leaving = status::grace(pod).is_some() || matches!(status::stage(pod), Stage::Ended(_));
        if unwanted || leaving {
            // Its end is all the news that there will be of it.
            (worker.host, worker.started) = (status::node(pod).map(Into::into), true);
        } else if let Some(node) = status::node(pod).filter(|_| status::has_started(pod)) {
            (worker.host, worker.started) = (Some(node.into()), true);
            self.mailbox.post(Event::Adopted(Grant::new(id, profile, node)));
        } else {
            self.mailbox.post(Event::AdoptedPending(id.into(), profile));
        }
        self.workers.insert(id, worker);
        if unwanted {
            self.remove(id, Exit::new(ExitCause::Released));
        }
    }

    fn follow(&mut self, now: Instant, id: WorkerId, profile: ProfileId, pod: &Pod) {
        self.outbox.drop_create(id);
        let Some(worker) = self.workers.get_mut(&id) else { return };
        (worker.may_exist, worker.uid) = (true, pod.uid());
        if let Some(node) = status::node(pod).filter(|_| worker.host.is_none()) {
            worker.host = Some(node.into());
            self.mailbox.post(Event::Granted(Grant::new(id, profile, node)));
        }
        if status::has_started(pod) {
            self.precedents.record_start(profile, pod);
        }
        if !worker.started && worker.verdict.is_none() && status::has_started(pod) {
            worker.started = true;
            self.mailbox.post(Event::Launched(id.into(), LaunchResult::Accepted));
        }
        match (status::stage(pod), status::grace(pod)) {
            (Stage::Ended(mut exit), grace) => {
                if exit.cause() == ExitCause::LaunchFailed && !status::was_turned_away(pod) {
                    let cause = self.precedents.cause(Some(Need::pod(profile, pod)));
                    let judged = Exit::new(cause).with_diagnostics(exit.diagnostics());
                    exit = exit.code().into_iter().fold(judged, Exit::with_code);
                }
                let exit = worker.verdict.clone().unwrap_or(exit);
                self.report_exit(id, exit.clone());
                match grace {
                    Some(grace) => self.await_departure(now, id, grace),
                    None => self.remove(id, exit),
                }
            }
            (_, Some(grace)) => self.follow_deletion(now, id, pod, grace),
            _ if worker.removal != Removal::Unwanted => {}
            (Stage::Running, None) => {
                self.set_deadline(id, None);
            }
            (Stage::Stuck(obstacle, reason), None) => {
                self.follow_start(now, id, profile, pod, Some(obstacle), &reason);
            }
            (Stage::Waiting(reason), None) if worker.host.is_some() => {
                self.follow_start(
                    now,
                    id,
                    profile,
                    pod,
                    None,
                    reason.as_deref().unwrap_or(STARTING),
                );
            }
            (Stage::Waiting(reason), None) => {
                // An earlier reason must not outlive its cause.
                let plain = worker.wait_reason.is_some().then_some(UNPLACED);
                if let Some(reason) = reason.as_deref().or(plain) {
                    self.report_wait(id, reason);
                }
                self.set_deadline(id, None);
            }
        }
    }

    fn follow_deletion(&mut self, now: Instant, id: WorkerId, pod: &Pod, grace: Duration) {
        if let Some(worker) = self.workers.get_mut(&id).filter(|worker| worker.verdict.is_none()) {
            worker.verdict = Some(status::deletion(pod));
            if !grace.is_zero() {
                let warning = Preemption::new([id.into()]).with_grace(grace);
                self.mailbox.post(Event::Preemption(warning));
            }
        }
        self.await_departure(now, id, grace);
    }

    /// The pod has a node, and has not started there.
    fn follow_start(
        &mut self,
        now: Instant,
        id: WorkerId,
        profile: ProfileId,
        pod: &Pod,
        obstacle: Option<Obstacle>,
        reason: &str,
    ) {
        self.report_wait(id, reason);
        let Some(worker) = self.workers.get_mut(&id) else { return };
        let why = match obstacle {
            Some(_) => reason.to_owned(),
            None => format!("the pod did not start within `start_timeout`: {reason}"),
        };
        let due = Due::Start(Need::behind(obstacle.as_ref(), profile, pod), why);
        let startup = worker.startup.get_or_insert_with(|| Startup::new(self.start_limits, now));
        let give_up_at = startup.see(now, obstacle);
        self.set_deadline(id, Some((give_up_at, due)));
    }
}
