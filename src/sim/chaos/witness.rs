//! Keeps its own books of everything that goes into and comes out of an allocator.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};

use super::BoxedAllocator;
use crate::allocator::{Allocator, AllocatorSnapshot, Explanation, Input, Metrics, Notice, Worker};
use crate::model::message::{Action, Event, Request};
use crate::model::{ContainerId, Error, HostName, Map, ProfileId, Set, Time, WorkerId, clip};
use crate::transport::lock;

const TRAIL_LENGTH: usize = 2000;

/// What has been seen over all lives of the application master.
#[derive(Debug, Default)]
pub(super) struct Record {
    pub(super) now: Time,
    pub(super) broken: Option<String>,
    pub(super) trail: Option<VecDeque<String>>,
    /// The workers that were ordered or started in this life, and have not ended.
    pub(super) live: Map<WorkerId, (ContainerId, ProfileId)>,
    /// The containers whose exits this life has been told of.
    pub(super) exited: Set<ContainerId>,
    ended: Set<WorkerId>,
    ordered: Set<WorkerId>,
    launched: Set<ContainerId>,
    /// By profile: the target, and its highest value since the allocator last had nothing to say.
    targets: Map<ProfileId, (u32, u32)>,
    /// By host: whether the allocator has fallen silent since it was blacklisted.
    blacklisted: Map<HostName, bool>,
    adopted_lately: bool,
}

impl Record {
    pub(super) fn note(&mut self, what: fmt::Arguments<'_>) {
        if let (Some(trail), None) = (&mut self.trail, &self.broken) {
            trail.push_back(format!("{:>9} {}", self.now, clip(&what.to_string(), 400)));
            trail.drain(..trail.len().saturating_sub(TRAIL_LENGTH));
        }
    }

    pub(super) fn require(&mut self, holds: bool, otherwise: fmt::Arguments<'_>) {
        if !holds {
            self.broken.get_or_insert_with(|| format!("at {}, {otherwise}", self.now));
        }
    }

    /// Starts the books of a new life with the workers that it has kept.
    pub(super) fn restart(&mut self, kept: &[Worker]) {
        self.live = kept
            .iter()
            .map(|worker| (worker.id(), (worker.container().clone(), worker.profile())))
            .collect();
        self.ended.clear();
        self.exited.clear();
        self.blacklisted.clear();
    }

    fn input(&mut self, input: &Input) {
        match input {
            Input::SetTarget(profile, target) => {
                let known = self.targets.entry(*profile).or_default();
                *known = (*target, known.1.max(*target));
            }
            Input::Event(Event::Exited(container, _)) => _ = self.exited.insert(container.clone()),
            Input::Event(Event::Adopted(_) | Event::AdoptedPending(..)) => {
                self.adopted_lately = true
            }
            _ => {}
        }
    }

    fn action(&mut self, action: Option<&Action>) {
        match action {
            Some(Action::Launch(launch)) => self.order(&launch.into()),
            Some(Action::Request(Request::Accept { launches, .. })) => {
                launches.iter().for_each(|launch| self.order(&launch.into()));
            }
            // A create may be sent again.
            Some(Action::Request(Request::Create(create)))
                if !self.live.contains_key(&create.worker()) =>
            {
                self.order(&create.into());
            }
            Some(_) => {}
            None => {
                self.targets.values_mut().for_each(|(target, highest)| *highest = *target);
                self.blacklisted.values_mut().for_each(|settled| *settled = true);
                self.adopted_lately = false;
            }
        }
    }

    fn order(&mut self, worker: &Worker) {
        let (id, container, profile) = (worker.id(), worker.container(), worker.profile());
        let (new_id, new_container) =
            (self.ordered.insert(id), self.launched.insert(container.clone()));
        self.require(new_container, format_args!("container {container} was launched twice"));
        self.require(new_id, format_args!("worker id {id} was used twice"));
        self.require(
            !self.ended.contains(&id),
            format_args!("worker {id} was ordered after its end"),
        );
        let shunned = worker.host().is_some_and(|host| self.blacklisted.get(host) == Some(&true));
        self.require(!shunned, format_args!("worker {id} was launched on a blacklisted host"));

        self.live.insert(id, (container.clone(), profile));
        let held = self.live.values().filter(|(_, own)| *own == profile).count() as u32;
        let target = self.targets.get(&profile).map_or(0, |(_, highest)| *highest);
        self.require(
            held <= target || self.adopted_lately,
            format_args!("worker {id} makes {held} for a target of {target}"),
        );
    }

    fn notice(&mut self, notice: &Notice) {
        match notice {
            Notice::Started(worker) => {
                let id = worker.id();
                self.require(
                    !self.ended.contains(&id),
                    format_args!("worker {id} started after its end"),
                );
                self.live.insert(id, (worker.container().clone(), worker.profile()));
            }
            Notice::Ended(worker, ..) => {
                let first = self.ended.insert(worker.id());
                self.require(first, format_args!("worker {} ended twice", worker.id()));
                self.live.remove(&worker.id());
            }
            Notice::Blacklisted(host) => _ = self.blacklisted.insert(host.clone(), false),
            Notice::Unblacklisted(host) => _ = self.blacklisted.remove(host),
            Notice::PolicyFault(_) | Notice::Missed(_) => {
                self.require(false, format_args!("{notice}"))
            }
            _ => {}
        }
    }
}

/// An allocator whose whole conversation goes on the record.
#[derive(Debug)]
pub(super) struct Witness {
    allocator: BoxedAllocator,
    record: Arc<Mutex<Record>>,
    notices: VecDeque<Notice>,
}

impl Witness {
    pub(super) fn new(allocator: BoxedAllocator, record: Arc<Mutex<Record>>) -> Self {
        lock(&record).restart(&allocator.workers());
        Self { allocator, record, notices: VecDeque::new() }
    }

    /// Reads the notices at once, so that the record has them in their true order.
    fn hear(allocator: &mut BoxedAllocator, notices: &mut VecDeque<Notice>, record: &mut Record) {
        while let Some(notice) = allocator.poll_notice() {
            record.note(format_args!("notice: {notice}"));
            record.notice(&notice);
            notices.push_back(notice);
        }
    }
}

impl Allocator for Witness {
    fn handle(&mut self, now: Time, input: Input) -> Result<(), Error> {
        let mut record = lock(&self.record);
        record.note(format_args!("in: {input:?}"));
        record.input(&input);
        let result = self.allocator.handle(now, input);
        Self::hear(&mut self.allocator, &mut self.notices, &mut record);
        result
    }

    fn poll_action(&mut self, now: Time) -> Option<Action> {
        let action = self.allocator.poll_action(now);
        let mut record = lock(&self.record);
        Self::hear(&mut self.allocator, &mut self.notices, &mut record);
        action.iter().for_each(|action| record.note(format_args!("out: {action:?}")));
        record.action(action.as_ref());
        action
    }

    fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.allocator.poll_timeout()
    }

    fn explain(&self, profile: ProfileId) -> Explanation {
        self.allocator.explain(profile)
    }

    fn metrics(&self) -> Metrics {
        self.allocator.metrics()
    }

    fn workers(&self) -> Vec<Worker> {
        self.allocator.workers()
    }

    fn save(&self, now: Time) -> Result<AllocatorSnapshot, Error> {
        self.allocator.save(now)
    }
}
