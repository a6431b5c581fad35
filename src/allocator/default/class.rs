//! What the allocator keeps for each profile, and what holds a profile back.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::DefaultAllocator;
use super::creates::PendingWorker;
use super::ledger::{Slot, State};
use crate::allocator::Notice;
use crate::failure::ExitContext;
use crate::model::{
    ClusterLimits, Error, Exit, Profile, ProfileId, Resources, Time, WorkerId, earliest,
};

/// How long to ask for nothing more after the manager gave something unusable, which it may well
/// do again at once.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Class {
    pub(super) id: ProfileId,
    pub(super) size: Resources,
    /// How many containers the table asks for, less those that have come since.
    pub(super) asked: u32,
    pub(super) running: u32,
    pub(super) releasing: u32,
    pub(super) pending_workers: BTreeMap<WorkerId, PendingWorker>,
    /// Offer view: until when only the preferred hosts will do.
    pub(super) local_until: Option<Time>,
    /// Offer view: what had been wished for at the last revive.
    pub(super) hosts_named: u64,
    pub(super) impossible: Option<String>,
    pub(super) last_exit: Option<Exit>,
    /// What was wrong with the last container that could not be used.
    pub(super) complaint: Option<String>,
    paused_until: Option<Time>,
    /// The end of the pause or of the tracker's back-off, whichever is later.
    pub(super) held_back_until: Option<Time>,
    /// Whether starts have failed and none has proved itself since.
    pub(super) failing: bool,
    /// While starts fail: the workers that will have proved themselves at the given times.
    proving: VecDeque<(Time, WorkerId)>,
    troubled: bool,
}

impl DefaultAllocator {
    pub(super) fn define_class(&mut self, profile: Profile) -> Result<(), Error> {
        let (id, size) = (profile.id(), profile.container_size());
        self.demand.define(profile)?;
        let index = self.demand.index_of(id)?;
        if index == self.classes.len() {
            self.classes.push(Class { id, size, ..Class::default() });
            self.check_possible(index);
        }
        Ok(())
    }

    pub(super) fn set_class_target(
        &mut self,
        profile: ProfileId,
        target: u32,
    ) -> Result<(), Error> {
        let before = self.demand.at(self.demand.index_of(profile)?).target();
        self.demand.set_target(profile, target)?;
        self.metrics.counts.target =
            self.metrics.counts.target - u64::from(before) + u64::from(target);
        self.scale_changed |= target != before;
        Ok(())
    }

    pub(super) fn set_limits(&mut self, limits: ClusterLimits) {
        if self.limits.as_ref() != Some(&limits) {
            self.limits = Some(limits);
            (0..self.classes.len()).for_each(|index| self.check_possible(index));
        }
    }

    fn check_possible(&mut self, index: usize) {
        let problems =
            self.limits.as_ref().map(|limits| limits.problems(&self.classes[index].size));
        self.set_impossible(
            index,
            problems.filter(|all| !all.is_empty()).map(|all| all.join("; ")),
        );
    }

    pub(super) fn set_impossible(&mut self, index: usize, why: Option<String>) {
        let class = &mut self.classes[index];
        if class.impossible != why {
            class.impossible.clone_from(&why);
            self.notices.push_back(
                why.map_or(Notice::Possible(class.id), |why| Notice::Impossible(class.id, why)),
            );
            self.update_limit(index);
        }
    }

    #[inline]
    pub(super) fn set_asked(&mut self, index: usize, asked: u32) {
        let before = std::mem::replace(&mut self.classes[index].asked, asked);
        self.metrics.counts.pending =
            self.metrics.counts.pending - u64::from(before) + u64::from(asked);
    }

    /// Counts one asked-for container as having come, or as having failed before it came.
    #[inline]
    pub(super) fn consume_ask(&mut self, index: usize) {
        self.set_asked(index, self.classes[index].asked.saturating_sub(1));
        self.demand.touch(index);
        if self.classes[index].held_back_until.is_some() {
            self.update_limit(index);
        }
    }

    /// While a class is held back, what it has asked for stands and nothing is added.
    pub(super) fn update_limit(&mut self, index: usize) {
        let class = &self.classes[index];
        let limit = match class.held_back_until {
            _ if self.shut_down || class.impossible.is_some() => 0,
            Some(_) => class.asked,
            None => u32::MAX,
        };
        self.demand.set_limit(index, limit);
    }

    pub(super) fn pause_class(&mut self, index: usize, complaint: String) {
        self.classes[index].complaint = Some(complaint);
        self.classes[index].paused_until = Some(self.now + PAUSE);
        self.follow_backoff(index);
    }

    /// Follows the tracker's back-off, after an exit or a proven start.
    #[inline]
    pub(super) fn follow_backoff(&mut self, index: usize) {
        let class = &mut self.classes[index];
        let until = self.policies.tracker.backoff_until(class.id).max(class.paused_until);
        let until = until.filter(|until| *until > self.now);
        if until != class.held_back_until {
            class.held_back_until = until;
            self.update_limit(index);
            self.watch(index);
        }
    }

    fn watch(&mut self, index: usize) {
        if !std::mem::replace(&mut self.classes[index].troubled, true) {
            self.troubled.push(index as u32);
        }
    }

    /// Lets a worker that has just started end the run of failed starts, if it is `proven` or stays up.
    pub(super) fn put_on_trial(&mut self, index: usize, worker: WorkerId, proven: bool) {
        if proven {
            return self.clear_failing(index);
        }
        self.classes[index].proving.push_back((self.now + ExitContext::PROVING_TIME, worker));
        self.watch(index);
    }

    fn clear_failing(&mut self, index: usize) {
        let class = &mut self.classes[index];
        class.failing = false;
        class.proving.clear();
        self.policies.tracker.record_start(self.now, class.id);
        self.follow_backoff(index);
    }

    /// Ends the back-offs and trials that are due.
    pub(super) fn review_troubled(&mut self) {
        for index in std::mem::take(&mut self.troubled).into_iter().map(|index| index as usize) {
            while let Some(&(at, worker)) = self.classes[index].proving.front() {
                let up = self
                    .ledger
                    .find_worker(worker)
                    .is_some_and(|slot| self.ledger[slot].state() == State::Running);
                match up {
                    true if at > self.now => break,
                    true => self.clear_failing(index),
                    false => _ = self.classes[index].proving.pop_front(),
                }
            }
            if self.classes[index].held_back_until.is_some_and(|until| until <= self.now) {
                self.follow_backoff(index);
            }
            self.classes[index].troubled = false;
            if self.classes[index].next_review().is_some() {
                self.watch(index);
            }
        }
    }

    pub(super) fn next_review(&self) -> Option<Time> {
        earliest(self.troubled.iter().map(|&index| self.classes[index as usize].next_review()))
    }

    /// The index of the class of an entry that has a worker or a grant.
    #[inline]
    pub(super) fn class_of(&self, slot: Slot) -> usize {
        self.ledger[slot].class.unwrap_or_default().into()
    }

    #[inline]
    pub(super) fn size_of(&self, slot: Slot) -> &Resources {
        self.ledger[slot].resources().unwrap_or_else(|| &self.classes[self.class_of(slot)].size)
    }
}

impl Class {
    fn next_review(&self) -> Option<Time> {
        earliest([self.held_back_until, self.proving.front().map(|(at, _)| *at)])
    }
}
