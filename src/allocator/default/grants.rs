//! What becomes of a grant: it is launched, or it is given back.

use super::DefaultAllocator;
use super::ledger::{Slot, State};
use super::warm::WARM_RUN;
use crate::allocator::Notice;
use crate::locality::{Candidate, MatchContext, Matches};
use crate::model::message::{Grant, StopReason, View};
use crate::model::{Error, HostId, Locality, Resources};

/// Room for this many arrivals is kept between batches.
const KEPT_ARRIVALS: usize = 1024;

/// A grant that waits for its match.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    class: u32,
    slot: Slot,
    host: HostId,
}

impl DefaultAllocator {
    #[inline]
    pub(super) fn granted(&mut self, grant: Grant) -> Result<(), Error> {
        let host = self.check_grant(&grant)?;
        self.undecided = true;
        if self.view == View::Ask {
            self.table.record_grant(&self.demand, grant.profile, host);
        }
        match self.ledger.find(&grant.container) {
            Some(slot) if self.ledger[slot].worker().is_some() => self.bound(slot, host, grant),
            Some(slot) => self.seen_again(slot),
            None => {
                let slot = self.enter(grant, host);
                if self.view != View::Ask || self.ledger[slot].class.is_none() {
                    self.give_back(slot, StopReason::Unrecognised);
                }
            }
        }
        Ok(())
    }

    /// Checks all of a grant before anything changes, and returns its host.
    #[inline]
    pub(super) fn check_grant(&mut self, grant: &Grant) -> Result<HostId, Error> {
        grant.container.check()?;
        grant.resources.iter().try_for_each(Resources::check)?;
        grant.node().iter().try_for_each(|node| node.check())?;
        self.meet_host(&grant.host)
    }

    #[inline]
    pub(super) fn enter(&mut self, grant: Grant, host: HostId) -> Slot {
        let class = self.demand.find(grant.profile);
        let slot = self.ledger.insert(grant.container, class, self.lists_requested);
        self.ledger.place(slot, host);
        let unusual = grant
            .resources
            .filter(|size| class.is_none_or(|class| *size != self.classes[class].size));
        let entry = &mut self.ledger[slot];
        entry.describe(unusual, grant.details);
        entry.flags.accounted_for = true;
        slot
    }

    /// Gives each grant that has come since the last decision its fate.
    pub(super) fn match_grants(&mut self) {
        // Before a session has named the view, a grant may be a created worker that needs no launch.
        if self.ledger.count(State::Granted) == 0 || self.paused {
            return;
        }
        let mut grants = std::mem::take(&mut self.arrivals);
        grants.reserve(self.ledger.count(State::Granted) as usize);
        while let Some(slot) = self.ledger.detach_grant() {
            if let Some(host) = self.screen(slot) {
                grants.push(Arrival { class: self.class_of(slot) as u32, slot, host });
            }
        }
        if self.classes.len() > 1 {
            let priority = |class: u32| self.demand.at(class as usize).profile().priority();
            grants.sort_by_key(|grant| (std::cmp::Reverse(priority(grant.class)), grant.class));
        }

        for batch in grants.chunk_by(|a, b| a.class == b.class) {
            self.match_class(batch[0].class as usize, batch);
        }
        grants.clear();
        grants.shrink_to(KEPT_ARRIVALS);
        self.arrivals = grants;
    }

    /// Gives a grant back if it is of no use whatever else has come. Otherwise it returns its host.
    #[inline]
    fn screen(&mut self, slot: Slot) -> Option<HostId> {
        let entry = &self.ledger[slot];
        let reason = if self.shut_down {
            StopReason::ShuttingDown
        } else if self.view != View::Ask || entry.host().is_none() {
            StopReason::Unrecognised
        } else if entry.host().is_some_and(|host| self.hosts.refuses(host, entry.node())) {
            StopReason::AvoidedHost
        } else if let Some(size) =
            entry.resources().filter(|size| !self.holds(self.class_of(slot), size))
        {
            let complaint = format!("the manager granted only {size}");
            self.consume_ask(self.class_of(slot));
            self.pause_class(self.class_of(slot), complaint);
            StopReason::TooSmall
        } else {
            return entry.host();
        };
        self.give_back(slot, reason);
        None
    }

    /// Whether a container of `size` holds a worker of a class. Some managers report one core
    /// whatever they gave, so cores are compared only where the manager is known to count them.
    pub(super) fn holds(&self, class: usize, size: &Resources) -> bool {
        let needed = &self.classes[class].size;
        match self.limits.as_ref().is_some_and(|limits| limits.counts_cores()) {
            true => needed.fits_within(size),
            false => needed.clone().with_millicores(0).fits_within(size),
        }
    }

    fn match_class(&mut self, class: usize, grants: &[Arrival]) {
        let part = self.demand.at(class);
        let (wanted, relax) = (part.target().saturating_sub(part.held()), part.relax());
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.clear();
        candidates.reserve(grants.len());
        self.describe_candidates(class, grants.iter().map(|grant| grant.host), &mut candidates);
        self.launches.reserve(grants.len().min(wanted as usize));
        let matches = self.consult_matcher(class, &candidates, wanted, relax);
        let mut taken = 0;
        for run in matches.accepted().chunks(WARM_RUN) {
            self.warm(run.iter().filter_map(|(index, _)| Some(grants.get(*index)?.slot)));
            for &(index, level) in run {
                if taken < wanted
                    && let Some(&Arrival { slot, .. }) = grants.get(index)
                    && self.may_use(&candidates[index], level, relax)
                    && self.ledger[slot].state() == State::Granted
                {
                    let worker = self.issue_worker();
                    self.begin_worker(slot, worker, level);
                    self.launches.push_back(slot);
                    taken += 1;
                }
            }
        }
        self.close_matching(matches, taken);
        self.candidates = candidates;
        if taken as usize == grants.len() {
            return;
        }

        for &Arrival { slot, host, .. } in grants {
            if self.ledger[slot].state() == State::Granted {
                let part = self.demand.at(class);
                let reason = if part.held() >= part.target() {
                    StopReason::Surplus
                } else if self.is_at_cap(host) {
                    StopReason::AvoidedHost
                } else {
                    StopReason::Misplaced
                };
                self.give_back(slot, reason);
            }
        }
    }

    /// Appends what the matcher needs to know of a container of `class` on each of `hosts`.
    pub(super) fn describe_candidates(
        &self,
        class: usize,
        hosts: impl Iterator<Item = HostId>,
        into: &mut Vec<Candidate>,
    ) {
        let located: smallvec::SmallVec<[_; 3]> = self
            .table
            .lanes(self.classes[class].id)
            .iter()
            .filter(|rows| rows.located() > 0)
            .collect();
        into.extend(hosts.map(|host| {
            let (mut on_host, mut in_rack) = (0, 0);
            for rows in &located {
                on_host += rows.on_host(host);
                in_rack +=
                    self.demand.topology().rack_of(host).map_or(0, |rack| rows.in_rack(rack));
            }
            Candidate::new(host)
                .with_host_wishes(on_host)
                .with_rack_wishes(in_rack)
                .with_held(self.hosts.held_on(host))
        }));
    }

    /// The matcher's answer, which is unchecked. Hand it back to [`Self::close_matching`].
    pub(super) fn consult_matcher(
        &mut self,
        class: usize,
        candidates: &[Candidate],
        wanted: u32,
        relax: Locality,
    ) -> Matches {
        let context = MatchContext::new(self.demand.topology(), candidates, wanted)
            .with_profile(self.classes[class].id)
            .with_relax(relax)
            .with_max_per_host(self.config.max_per_host());
        let mut matches = std::mem::take(&mut self.matches);
        matches.clear();
        self.policies.matcher.assign(self.now, &context, &mut matches);
        matches
    }

    /// Whether a candidate that the matcher accepted is within the limits on place.
    #[inline]
    pub(super) fn may_use(&self, candidate: &Candidate, level: Locality, relax: Locality) -> bool {
        let wished = match relax {
            Locality::Host => candidate.host_wishes() > 0,
            Locality::Rack => candidate.host_wishes() > 0 || candidate.rack_wishes() > 0,
            Locality::Anywhere => true,
        };
        level <= relax && wished && !self.is_at_cap(candidate.host())
    }

    /// Reports the part of an answer that was not `taken`, and keeps its memory.
    pub(super) fn close_matching(&mut self, matches: Matches, taken: u32) {
        let ignored = matches.accepted().len() - taken as usize;
        if ignored > 0 {
            let fault =
                format!("the locality matcher accepted {ignored} containers that it may not");
            self.notices.push_back(Notice::PolicyFault(fault));
        }
        self.matches = matches;
    }
}
