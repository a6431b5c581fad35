//! One decision: deadlines first, then the plan, then the containers that have come.

use std::time::Duration;

use super::DefaultAllocator;
use crate::allocator::Notice;
use crate::failure::Scale;
use crate::model::Time;
use crate::model::message::View;

impl DefaultAllocator {
    #[inline(never)]
    pub(super) fn decide(&mut self) {
        self.undecided = false;
        self.update_scale();
        self.expire_containers();
        self.expire_drains();
        self.follow_blacklist();
        self.update_scale();
        if !self.troubled.is_empty() {
            self.review_troubled();
        }
        self.check_budget();

        // Grants are matched against the wishes, and then change them.
        self.plan();
        self.match_grants();
        self.answer_offers();
        self.plan();
        self.sync_creates();
        self.steer_offers();
        self.request_list_if_due();

        // A policy that names a time in the past must not make the host spin.
        let soon = self.now + Duration::from_millis(1);
        let deadline = self.first_deadline();
        self.next_decision =
            (deadline < Time::MAX).then_some(if deadline > self.now { deadline } else { soon });
    }

    fn first_deadline(&self) -> Time {
        let or_never = |deadline: Option<Time>| deadline.unwrap_or(Time::MAX);
        let own = (self.ledger.next_deadline())
            .min(or_never(self.policies.tracker.poll_timeout()))
            .min(or_never(self.hosts.next_drain_end()))
            .min(or_never(self.next_review()));
        if self.paused {
            return own;
        }
        own.min(or_never(self.policies.builder.poll_timeout()))
            .min(or_never(self.create_retries.front().map(|(at, _)| *at)))
            .min(or_never(self.offers.next_deadline()))
            .min(or_never(self.next_list))
    }

    /// Has the builder bring the table up to date. Its waits start only once the manager can hear of them.
    fn plan(&mut self) {
        let due = self.policies.builder.poll_timeout().is_some_and(|at| at <= self.now);
        let waiting = self.paused && !self.shut_down;
        if waiting || !(due || self.table.needs_settling(&self.demand)) {
            return;
        }
        self.policies.builder.plan(self.now, &self.demand, &mut self.table);
        let mut settled = smallvec::SmallVec::<[_; 4]>::new();
        self.table.settle(&mut self.demand, |profile, broken| settled.push((profile, broken)));
        for (profile, broken) in settled {
            if let Some(rule) = broken {
                self.notices.push_back(Notice::PolicyFault(format!(
                    "for profile {profile} the request builder {rule}"
                )));
            }
            let Ok(index) = self.demand.index_of(profile) else { continue };
            let asked = self.table.pending(profile);
            match self.view {
                View::Ask => {}
                View::Create => self.unsynced.push(index as u32),
                View::Offer => self.offer_demand_changed(index, asked),
            }
            if self.view == View::Ask {
                self.ledger.reserve(asked);
            }
            self.set_asked(index, asked);
        }
    }

    /// Tells the tracker the sizes that its budget and its cap follow.
    #[inline]
    pub(super) fn update_scale(&mut self) {
        if std::mem::take(&mut self.scale_changed) {
            let scale = Scale::new()
                .with_target(self.metrics.counts.target)
                .with_hosts(self.hosts.cluster_size)
                .with_strangers(self.hosts.strangers());
            self.policies.tracker.set_scale(self.now, &scale);
        }
    }
}
