//! Launches that are held back until they have a task.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::model::launch::LaunchSpec;
use crate::model::message::{Action, Create, Launch, Request};
use crate::model::{OfferId, WorkerId};

/// An offer that no task wanted may be wanted soon.
const DECLINE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) enum Held {
    Launch(Launch),
    Create(Create),
    Offered(Launch),
}

#[derive(Debug, Default)]
pub(super) struct Launches {
    held: BTreeMap<WorkerId, Held>,
    offers: Vec<HeldOffer>,
    /// The launches on held offers that have their tasks.
    bound: BTreeMap<WorkerId, Launch>,
    /// Workers that are not where a task should run, to be stopped unlaunched.
    pub(super) refused: Vec<WorkerId>,
    news: bool,
}

#[derive(Debug)]
struct HeldOffer {
    id: OfferId,
    workers: Vec<WorkerId>,
}

impl Launches {
    pub(super) fn hold(&mut self, worker: WorkerId, held: Held) {
        self.held.insert(worker, held);
        self.news = true;
    }

    pub(super) fn refuse(&mut self, worker: WorkerId) {
        self.refused.push(worker);
        self.news = true;
    }

    pub(super) fn hold_offer(&mut self, id: OfferId, workers: Vec<WorkerId>) {
        self.offers.push(HeldOffer { id, workers });
        self.news = true;
    }

    /// Whether anything was held since the last call.
    pub(super) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.news)
    }

    pub(super) fn is_held(&self, worker: WorkerId) -> bool {
        self.held.contains_key(&worker)
    }

    pub(super) fn take(&mut self, worker: WorkerId) -> Option<Held> {
        self.bound.remove(&worker);
        self.held.remove(&worker)
    }

    pub(super) fn bind_offered(&mut self, launch: Launch, spec: Arc<LaunchSpec>) {
        self.bound.insert(launch.worker(), launch.with_spec(spec));
    }

    /// Answers each offer that has a task, or nothing left to wait for. An offer takes only one
    /// answer, so this returns the workers that have missed theirs.
    pub(super) fn answer_offers(&mut self, actions: &mut VecDeque<Action>) -> Vec<WorkerId> {
        let mut missed = Vec::new();
        self.offers.retain(|HeldOffer { id, workers }| {
            let launches = Vec::from_iter(workers.iter().filter_map(|id| self.bound.remove(id)));
            let mut unbound = workers.iter().filter(|id| self.held.contains_key(id)).peekable();
            let answer = match (launches.is_empty(), unbound.peek()) {
                (true, Some(_)) => return true,
                (true, None) => Request::decline(id.clone(), DECLINE),
                (false, _) => Request::accept(id.clone(), launches),
            };
            missed.extend(unbound);
            actions.push_back(Action::Request(answer));
            false
        });
        missed
    }
}
