//! One record for each worker whose pod exists or may. It does no I/O: requests, replies and
//! sightings come in, and calls and events go out.

mod sightings;
mod startup;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use tokio::time::Instant;
use wharfinger::message::{Event, LaunchResult};
use wharfinger::transport::Mailbox;
use wharfinger::{ContainerId, Exit, ExitCause, HostName, ProfileId, WorkerId};

use self::startup::{Limits, Need, Precedents, Startup};
use crate::KubernetesConfig;
use crate::calls::{Call, Reply};
use crate::names::AppName;
use crate::outbox::{Next, Outbox};

/// How many ended workers are remembered, so that a late repeat of a create makes no pod.
const REMEMBERED: usize = 10_000;
/// A watch that takes longer than this to show a new pod has missed it.
const WATCH_LAG: Duration = Duration::from_secs(20);

pub(crate) struct Ledger {
    app: AppName,
    start_limits: Limits,
    force_delete_after: Duration,
    mailbox: Mailbox,
    outbox: Outbox,
    workers: BTreeMap<WorkerId, Worker>,
    ended: HashMap<WorkerId, Exit>,
    ended_order: VecDeque<WorkerId>,
    deadlines: BTreeSet<(Instant, WorkerId)>,
    /// The pods that were known when the present list began, and that it has yet to show.
    unlisted: HashSet<WorkerId>,
    precedents: Precedents,
    last_incarnation: u32,
    closing: bool,
}

#[derive(Default)]
struct Worker {
    /// Whether a create has gone out, or the pod was found. If not, there is no pod.
    may_exist: bool,
    uid: Option<String>,
    host: Option<HostName>,
    started: bool,
    startup: Option<Startup>,
    wait_reason: Option<String>,
    /// The exit to report when the pod ends, whatever it then says of itself.
    verdict: Option<Exit>,
    removal: Removal,
    deadline: Option<(Instant, Due)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Removal {
    #[default]
    Unwanted,
    Queued,
    Underway,
    Forced,
}

enum Due {
    /// The watch should have shown the pod.
    Sighting,
    /// The pod should have started. With what it lacks, and the words for that.
    Start(Option<Need>, String),
    /// The deleted pod should have gone.
    Departure,
}

impl Ledger {
    pub(crate) fn new(app: AppName, config: &KubernetesConfig, mailbox: Mailbox) -> Self {
        Self {
            app,
            start_limits: Limits::new(config),
            force_delete_after: config.force_delete_after,
            mailbox,
            outbox: Outbox::new(config),
            workers: BTreeMap::new(),
            ended: HashMap::new(),
            ended_order: VecDeque::new(),
            deadlines: BTreeSet::new(),
            unlisted: HashSet::new(),
            precedents: Precedents::default(),
            last_incarnation: 0,
            closing: false,
        }
    }

    /// Queues the pod that `build` gives, unless the worker is known.
    pub(crate) fn create(
        &mut self,
        id: WorkerId,
        profile: ProfileId,
        build: impl FnOnce() -> Result<Pod, String>,
    ) {
        if let Some(exit) = self.ended.get(&id) {
            return self.mailbox.post(Event::Exited(id.into(), exit.clone()));
        }
        if let Some(worker) = self.workers.get(&id) {
            if worker.started {
                self.mailbox.post(Event::Launched(id.into(), LaunchResult::Accepted));
            }
            return;
        }
        if self.closing {
            return self.report_exit(id, Exit::new(ExitCause::Released));
        }
        self.workers.insert(id, Worker::default());
        match build() {
            Ok(pod) => {
                self.outbox.queue_create(id, profile, pod);
                self.report_hindrance(id);
            }
            Err(problem) => self.refuse(id, &problem),
        }
    }

    pub(crate) fn delete(&mut self, container: &ContainerId) {
        let released = Exit::new(ExitCause::Released);
        let id = container.as_worker();
        match (id, id.and_then(|id| self.ended.get(&id))) {
            (_, Some(exit)) => self.mailbox.post(Event::Exited(container.clone(), exit.clone())),
            (Some(id), None) if self.workers.contains_key(&id) => self.remove(id, released),
            (Some(id), None) => self.report_exit(id, released),
            (None, None) => self.mailbox.post(Event::Exited(container.clone(), released)),
        }
    }

    /// Deletes every pod, now and whenever another shows up.
    pub(crate) fn close(&mut self) {
        self.closing = true;
        for id in self.select(|_| true) {
            self.remove(id, Exit::new(ExitCause::Released));
        }
    }

    /// Ends the workers of a node that no longer exists, which Kubernetes takes a minute to do.
    pub(crate) fn lose_node(&mut self, host: &HostName, why: &str) {
        for id in self.select(|worker| worker.host.as_ref() == Some(host)) {
            let exit = Exit::new(ExitCause::NodeLost).with_diagnostics(why);
            self.report_exit(id, exit);
            self.force(id);
        }
    }

    /// Reports every unplaced worker as waiting, so that the allocator may replace those whose
    /// placement a change of the blacklist has outdated.
    pub(crate) fn report_unplaced(&mut self) {
        for id in self.select(|worker| worker.host.is_none() && worker.wait_reason.is_none()) {
            self.report_wait(id, sightings::UNPLACED);
        }
    }

    pub(crate) fn next_call(&mut self, now: Instant) -> Option<(WorkerId, Call)> {
        let (id, next) = self.outbox.next(now)?;
        let worker = self.workers.entry(id).or_default();
        worker.may_exist = true;
        let force = worker.removal == Removal::Forced;
        Some(match next {
            Next::Create(pod) => (id, Call::Create(pod)),
            Next::Delete => (id, Call::Delete { uid: worker.uid.clone(), force }),
        })
    }

    pub(crate) fn handle_reply(&mut self, now: Instant, id: WorkerId, reply: Reply) {
        match &reply {
            Reply::Failed(setback) => self.outbox.failed(now, id, setback),
            _ => self.outbox.answered(now, id),
        }
        match reply {
            Reply::Created(uid) => self.created(now, id, uid),
            Reply::Deleting(grace) => self.await_departure(now, id, grace),
            Reply::Gone => self.forget(now, id),
            Reply::Refused(problem) => self.refuse(id, &problem),
            Reply::NamespaceClosed(reason) => {
                self.mailbox.post(Event::ShutDown(reason));
                self.close();
            }
            Reply::Held(reason) => {
                if let Some(admission) = self.outbox.admission(id) {
                    admission.fail(now, &reason, Duration::ZERO);
                }
                self.report_hindrances();
            }
            Reply::Failed(setback) => {
                tracing::warn!(worker = %id, reason = setback.reason, "a call failed and will be repeated");
                self.report_hindrances();
            }
        }
    }

    /// Acts on the deadlines that have passed. Says whether the watch has missed something.
    pub(crate) fn handle_timeout(&mut self, now: Instant) -> bool {
        let mut missed = false;
        while let Some(&(_, id)) = self.deadlines.first().filter(|(at, _)| *at <= now) {
            match self.set_deadline(id, None) {
                Some(Due::Start(unmet, why)) => {
                    let exit = Exit::new(self.precedents.cause(unmet)).with_diagnostics(why);
                    self.fail_start(id, exit);
                }
                Some(Due::Departure) => self.force(id),
                Some(Due::Sighting) | None => missed = true,
            }
        }
        missed
    }

    pub(crate) fn wake_at(&self, now: Instant) -> Option<Instant> {
        self.deadlines.first().map(|(at, _)| *at).into_iter().chain(self.outbox.wake_at(now)).min()
    }

    /// The workers whose end has not been reported.
    pub(crate) fn containers(&self) -> Vec<ContainerId> {
        self.workers.keys().filter(|id| !self.ended.contains_key(id)).map(|&id| id.into()).collect()
    }

    /// The highest incarnation that a pod has borne, or 0.
    pub(crate) fn last_incarnation(&self) -> u32 {
        self.last_incarnation
    }

    pub(crate) fn trouble(&self) -> Option<&str> {
        self.outbox.trouble()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.workers.is_empty() && self.outbox.is_idle()
    }

    fn created(&mut self, now: Instant, id: WorkerId, uid: String) {
        if let Some(admission) = self.outbox.admission(id) {
            admission.succeed(now);
        }
        self.outbox.drop_create(id);
        if let Some(worker) = self.workers.get_mut(&id).filter(|worker| worker.uid.is_none()) {
            worker.uid = Some(uid);
            self.set_deadline(id, Some((now + WATCH_LAG, Due::Sighting)));
        }
    }

    fn refuse(&mut self, id: WorkerId, problem: &str) {
        // If an earlier try did make the pod, the watch will show it, and it will be deleted.
        if let Some(worker) = self.workers.get_mut(&id).filter(|worker| worker.uid.is_none()) {
            worker.may_exist = false;
            self.fail_start(id, Exit::new(ExitCause::BadLaunchSpec).with_diagnostics(problem));
        }
    }

    fn fail_start(&mut self, id: WorkerId, exit: Exit) {
        self.mailbox.post(Event::Launched(id.into(), LaunchResult::Refused(exit.clone())));
        self.remove(id, exit);
    }

    /// Gets rid of the worker's pod. The first `verdict` that a worker gets is its exit.
    fn remove(&mut self, id: WorkerId, verdict: Exit) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        worker.verdict.get_or_insert(verdict);
        self.outbox.drop_create(id);
        if !worker.may_exist {
            self.drop_record(id);
        } else if worker.removal == Removal::Unwanted {
            worker.removal = Removal::Queued;
            self.outbox.queue_delete(id);
            self.set_deadline(id, None);
        }
    }

    fn force(&mut self, id: WorkerId) {
        if let Some(worker) = self.workers.get_mut(&id) {
            worker.removal = Removal::Forced;
            self.outbox.queue_delete(id);
            self.set_deadline(id, None);
        }
    }

    fn await_departure(&mut self, now: Instant, id: WorkerId, grace: Duration) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        if matches!(worker.removal, Removal::Unwanted | Removal::Queued) {
            worker.removal = Removal::Underway;
            self.outbox.drop_delete(id);
            self.set_deadline(id, Some((now + grace + self.force_delete_after, Due::Departure)));
        }
    }

    /// The worker's pod is gone.
    fn forget(&mut self, now: Instant, id: WorkerId) {
        self.drop_record(id);
        self.outbox.room_freed(now);
    }

    fn drop_record(&mut self, id: WorkerId) {
        self.set_deadline(id, None);
        self.outbox.drop_create(id);
        self.outbox.drop_delete(id);
        if let Some(worker) = self.workers.remove(&id) {
            let why = "a fresh list no longer shows the pod";
            let vanished = || Exit::new(ExitCause::Vanished).with_diagnostics(why);
            self.report_exit(id, worker.verdict.unwrap_or_else(vanished));
        }
    }

    fn report_exit(&mut self, id: WorkerId, exit: Exit) {
        if self.ended.contains_key(&id) {
            return;
        }
        self.ended.insert(id, exit.clone());
        self.ended_order.push_back(id);
        if self.ended_order.len() > REMEMBERED
            && let Some(oldest) = self.ended_order.pop_front()
        {
            self.ended.remove(&oldest);
        }
        self.mailbox.post(Event::Exited(id.into(), exit));
    }

    fn report_hindrances(&mut self) {
        self.outbox.uncreated().into_iter().for_each(|id| self.report_hindrance(id));
    }

    fn report_hindrance(&mut self, id: WorkerId) {
        if let Some(reason) = self.outbox.hindrance(id).map(str::to_owned) {
            self.report_wait(id, &reason);
        }
    }

    fn report_wait(&mut self, id: WorkerId, reason: &str) {
        if let Some(worker) = self.workers.get_mut(&id)
            && worker.verdict.is_none()
            && worker.wait_reason.as_deref() != Some(reason)
        {
            worker.wait_reason = Some(reason.into());
            self.mailbox.post(Event::Waiting(id.into(), reason.into()));
        }
    }

    /// Replaces the worker's one deadline, and returns what was due.
    fn set_deadline(&mut self, id: WorkerId, deadline: Option<(Instant, Due)>) -> Option<Due> {
        let worker = self.workers.get_mut(&id)?;
        let old = std::mem::replace(&mut worker.deadline, deadline);
        if let Some((at, _)) = &old {
            self.deadlines.remove(&(*at, id));
        }
        self.deadlines.extend(worker.deadline.as_ref().map(|(at, _)| (*at, id)));
        old.map(|(_, due)| due)
    }

    fn select(&self, wanted: impl Fn(&Worker) -> bool) -> Vec<WorkerId> {
        self.workers.iter().filter(|(_, worker)| wanted(worker)).map(|(id, _)| *id).collect()
    }
}
