//! Works out what a profile waits for.

use super::DefaultAllocator;
use crate::allocator::{Counts, Explanation, Wait};
use crate::model::message::View;
use crate::model::{Locality, ProfileId};

impl DefaultAllocator {
    pub(super) fn explanation(&self, profile: ProfileId) -> Explanation {
        let Some(index) = self.demand.find(profile) else {
            return Explanation::new(profile, Counts::default(), Wait::Impossible)
                .with_detail("it is not defined");
        };
        let (wait, detail) = self.wait(index);
        Explanation::new(profile, self.counts(index), wait)
            .with_detail(detail.unwrap_or_default())
            .with_last_exit(self.classes[index].last_exit.clone())
    }

    pub(super) fn counts(&self, index: usize) -> Counts {
        let (part, class) = (self.demand.at(index), &self.classes[index]);
        Counts {
            target: part.target().into(),
            pending: if self.view == View::Create {
                class.pending_workers.len() as u64
            } else {
                class.asked.into()
            },
            starting: (part.held() - class.running).into(),
            running: class.running.into(),
            releasing: class.releasing.into(),
        }
    }

    fn wait(&self, index: usize) -> (Wait, Option<&str>) {
        let (part, class) = (self.demand.at(index), &self.classes[index]);
        let strict = part.relax() < Locality::Anywhere;
        let refused = |host| self.hosts.get(host).blacklisted;
        let said =
            class.pending_workers.values().rev().find_map(|worker| worker.waiting.as_deref());
        if self.shut_down {
            (
                Wait::Stopped,
                self.policies.tracker.is_budget_spent().then_some("the failure budget is spent"),
            )
        } else if class.running >= part.target() {
            (Wait::Nothing, None)
        } else if part.held() >= part.target() {
            (Wait::Starting, class.complaint.as_deref())
        } else if let Some(why) = &class.impossible {
            (Wait::Impossible, Some(why))
        } else if self.paused || self.batches.last_error().is_some() {
            (Wait::Manager, self.batches.last_error())
        } else if self.hosts.all_blacklisted()
            || (part.relax() == Locality::Host && part.wishes().hosts().copied().all(refused))
        {
            (Wait::Blacklisted, None)
        } else if let Some(until) =
            class.held_back_until.filter(|_| class.asked < part.target() - part.held())
        {
            (Wait::BackingOff(until), class.complaint.as_deref())
        } else if class.asked == 0 || (self.view == View::Offer && self.room_under_cap(index) == 0)
        {
            (Wait::Capped, None)
        } else if strict {
            (Wait::Locality(None), said)
        } else if let Some(until) = self.local_until(index) {
            (Wait::Locality(Some(until)), said)
        } else {
            (Wait::Busy, said)
        }
    }

    /// Until when a profile that may relax is holding out for its preferred hosts.
    fn local_until(&self, index: usize) -> Option<crate::Time> {
        match self.table.lanes(self.classes[index].id).first()?.total() {
            0 => self.offer_wait(index),
            _ => self.policies.builder.poll_timeout(),
        }
    }
}
