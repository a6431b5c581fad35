//! Room that is kept for asks which have waited too long, and whom it is kept from.
//!
//! A sweep notes each overdue ask that it finds blocked. Only when a later ask could start does it
//! work out their nodes. A reservation binds the asks that the sweep meets after it, and no two
//! have a node in common.

use std::collections::VecDeque;
use std::time::Duration;

use super::forecast::{Basis, Forecast};
use super::lines::AskKey;
use crate::cluster::books::{Claim, Vacancy};
use crate::model::{Map, Time};
use crate::share::{Bound, QueueKey};

const MAX_RESERVATIONS: usize = 16;

/// A forecast is made anew once one claim in so many has ended, so its cost is spread over those.
const CLAIMS_PER_END: usize = 256;

/// A set of the reservations in force, by their positions.
pub(super) type Binding = u16;

/// What decides whether one ask must leave room to another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Standing {
    pub(super) ask: AskKey,
    pub(super) queue: QueueKey,
    pub(super) priority: i32,
    pub(super) is_guaranteed: bool,
    pub(super) is_starving: bool,
}

impl Standing {
    /// Whether `later` must leave this ask's room alone. An ask that borrows does not hold up one
    /// within its guarantee, unless both are in one queue and the borrower is ahead there.
    pub(super) fn binds(&self, later: &Self) -> bool {
        let is_ahead =
            self.queue == later.queue && (self.is_starving || self.priority > later.priority);
        self.ask != later.ask && (self.is_guaranteed || !later.is_guaranteed || is_ahead)
    }
}

/// The latest forecast for an ask. It is `None` if waiting cannot help.
#[derive(Debug)]
struct Kept {
    forecast: Option<Forecast>,
    /// The counts at which it was made, or was last known to hold.
    ends: usize,
    placements: u64,
    is_outdated: bool,
    /// Until then it keeps to its nodes, so that what it has gained on them is not lost.
    review_at: Time,
}

#[derive(Debug, Default)]
pub(super) struct Reservations {
    kept: Map<AskKey, Kept>,
    claimants: VecDeque<Standing>,
    borrowers: Vec<Standing>,
    in_force: Vec<Standing>,
    /// Overdue asks that wait for a queue's limit, which later ones may not use up.
    under_limit: Vec<(Standing, Bound)>,
    ends: usize,
    placements: u64,
}

impl Reservations {
    pub(super) fn begin_sweep(&mut self) {
        self.claimants.clear();
        self.borrowers.clear();
        self.in_force.clear();
        self.under_limit.clear();
    }

    /// Whether none is in force.
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.in_force.is_empty()
    }

    /// Forgets an ask, and says whether anything was being kept for it.
    pub(super) fn forget(&mut self, ask: AskKey) -> bool {
        let before = self.in_force.len() + self.under_limit.len();
        self.kept.remove(&ask);
        self.claimants.retain(|it| it.ask != ask);
        self.in_force.retain(|it| it.ask != ask);
        self.under_limit.retain(|(it, _)| it.ask != ask);
        self.in_force.len() + self.under_limit.len() < before
    }

    /// Call it when nodes, terms or evictions have changed in a way that no forecast foresaw.
    pub(super) fn outdate(&mut self) {
        self.kept.values_mut().for_each(|kept| kept.is_outdated = true);
    }

    pub(super) fn outdate_for(&mut self, ask: AskKey) {
        self.kept.get_mut(&ask).into_iter().for_each(|kept| kept.is_outdated = true);
    }

    #[inline]
    pub(super) fn note_end(&mut self) {
        self.ends += 1;
    }

    pub(super) fn note_blocked(&mut self, standing: Standing) {
        if !self.in_force.iter().any(|it| it.ask == standing.ask) {
            self.claimants.push_back(standing);
        }
    }

    /// Notes a blocked ask that no guarantee covers, in the round for those that one does. It
    /// reserves in its own turn, and until then matters only to its own queue.
    pub(super) fn note_blocked_borrower(&mut self, standing: Standing) {
        self.borrowers.push(standing);
    }

    /// Whether `later` must wait for the turn of a borrower that is ahead of it in its queue.
    pub(super) fn is_behind_borrower(&self, later: &Standing) -> bool {
        self.borrowers.iter().any(|borrower| borrower.binds(later))
    }

    pub(super) fn note_under_limit(&mut self, standing: Standing, bound: Bound) {
        self.under_limit.push((standing, bound));
    }

    /// The waiting ask, if any, for which the room under a queue's limit is kept from `later`.
    /// `counts_against` says whether `later` would use up a given limit.
    pub(super) fn limit_holder(
        &self,
        later: &Standing,
        counts_against: impl Fn(Bound) -> bool,
    ) -> Option<AskKey> {
        let mut holders = self.under_limit.iter();
        holders
            .find(|(holder, bound)| holder.binds(later) && counts_against(*bound))
            .map(|(it, _)| it.ask)
    }

    /// The next blocked ask that may reserve, given whether it could use a node.
    ///
    /// An ask that could use nodes which are already reserved gets no reservation yet, unless the
    /// start of that reservation is unknown. More reservations would leave fewer gaps for short
    /// work.
    pub(super) fn next_claimant(
        &mut self,
        could_use: impl Fn(AskKey, u32) -> bool,
    ) -> Option<Standing> {
        while let Some(claimant) = self.claimants.pop_front() {
            let is_behind = |(_, it): (_, &Forecast)| {
                it.start().is_some() && it.spare.keys().any(|&slot| could_use(claimant.ask, slot))
            };
            let is_repeated = self.in_force.iter().any(|it| it.ask == claimant.ask);
            if self.in_force.len() < MAX_RESERVATIONS
                && !is_repeated
                && !self.forecasts(Binding::MAX).any(is_behind)
            {
                return Some(claimant);
            }
        }
        None
    }

    /// Whether what is kept for `ask` still serves, with so many claims in the cluster.
    pub(super) fn is_current(&self, ask: AskKey, claims: usize, now: Time) -> bool {
        self.kept.get(&ask).is_some_and(|kept| {
            let holds = |it: &Forecast| {
                kept.placements == self.placements
                    && now < it.start().unwrap_or(kept.review_at)
                    && !it.spare.keys().any(|&slot| self.is_reserved(slot, Binding::MAX))
            };
            !kept.is_outdated
                && (self.ends - kept.ends) * CLAIMS_PER_END < claims
                && kept.forecast.as_ref().is_none_or(holds)
        })
    }

    /// The forecast whose nodes `ask` must stay with until its next review. There is none if time
    /// limits guarantee its start, since it may then change nodes freely.
    pub(super) fn to_keep_to(&self, ask: AskKey, now: Time) -> Option<&Forecast> {
        let kept = self.kept.get(&ask).filter(|kept| now < kept.review_at)?;
        kept.forecast.as_ref().filter(|it| it.basis() != Basis::Limits)
    }

    pub(super) fn is_bounded(&self, ask: AskKey) -> bool {
        self.kept
            .get(&ask)
            .and_then(|it| it.forecast.as_ref())
            .is_some_and(|it| it.basis() == Basis::Limits)
    }

    /// Keeps a new forecast. The nodes are chosen freely again each time that the wait has doubled.
    pub(super) fn keep(
        &mut self,
        ask: AskKey,
        forecast: Option<Forecast>,
        waited: Duration,
        now: Time,
    ) {
        let pending = self.kept.get(&ask).map(|kept| kept.review_at).filter(|&at| at > now);
        let review_at = pending.unwrap_or(now + waited.max(Duration::from_secs(60)));
        let (ends, placements) = (self.ends, self.placements);
        self.kept.insert(ask, Kept { forecast, ends, placements, is_outdated: false, review_at });
    }

    /// Puts the claimant's forecast in force, and says whether it has one.
    pub(super) fn enforce(&mut self, claimant: Standing) -> bool {
        let has_forecast = self.kept.get(&claimant.ask).is_some_and(|it| it.forecast.is_some());
        self.in_force.extend(Some(claimant).filter(|_| has_forecast));
        has_forecast
    }

    /// The reservations that `later` must leave alone. `ends_by` and `likely_by` say when it would
    /// end if it started now, by its limit and by earlier run times.
    pub(super) fn binding(
        &self,
        later: &Standing,
        ends_by: Option<Time>,
        likely_by: Option<Time>,
    ) -> Binding {
        let binds = self.forecasts(Binding::MAX).map(|(holder, forecast)| {
            let end = ends_by.or(likely_by.filter(|_| !holder.is_starving));
            let is_in_time = end.zip(forecast.start()).is_some_and(|(end, start)| end <= start);
            holder.binds(later) && !is_in_time
        });
        binds.zip(0..).fold(0, |binding, (binds, at)| binding | Binding::from(binds) << at)
    }

    /// Whether short work could use the nodes of any of these reservations.
    pub(super) fn has_gaps(&self, binding: Binding) -> bool {
        self.forecasts(binding).any(|(_, forecast)| forecast.start().is_some())
    }

    pub(super) fn holders(&self, binding: Binding) -> impl Iterator<Item = AskKey> {
        self.forecasts(binding).map(|(holder, _)| holder.ask)
    }

    /// Every ask for which room, or room under a limit, is being kept.
    pub(super) fn all_holders(&self) -> impl Iterator<Item = AskKey> {
        self.holders(Binding::MAX).chain(self.under_limit.iter().map(|(holder, _)| holder.ask))
    }

    pub(super) fn all_but(&self, ask: AskKey) -> Binding {
        self.in_force.iter().position(|it| it.ask == ask).map_or(Binding::MAX, |at| !(1 << at))
    }

    pub(super) fn outside(&self, queue: QueueKey) -> Binding {
        let outside = self.in_force.iter().zip(0..).filter(|(it, _)| it.queue != queue);
        outside.fold(0, |binding, (_, at)| binding | 1 << at)
    }

    pub(super) fn spare(&self, slot: u32, binding: Binding) -> Option<&Vacancy> {
        self.forecasts(binding).find_map(|(_, forecast)| forecast.spare.get(&slot))
    }

    pub(super) fn is_reserved(&self, slot: u32, binding: Binding) -> bool {
        self.spare(slot, binding).is_some()
    }

    /// Notes new claims of `taker`, which had to leave `binding` alone.
    pub(super) fn note_placed<'a>(
        &mut self,
        claims: impl Iterator<Item = &'a Claim> + Clone,
        taker: &Standing,
        binding: Binding,
    ) {
        self.placements += 1;
        for (at, holder) in self.in_force.iter().enumerate() {
            let Some(Kept { forecast: Some(forecast), placements, .. }) =
                self.kept.get_mut(&holder.ask)
            else {
                continue;
            };
            for claim in claims.clone().filter(|_| binding >> at & 1 == 1) {
                forecast
                    .spare
                    .get_mut(&claim.slot)
                    .into_iter()
                    .for_each(|spare| spare.occupy(claim));
            }
            if holder.binds(taker) && *placements + 1 == self.placements {
                *placements = self.placements;
            }
        }
    }

    fn forecasts(&self, binding: Binding) -> impl Iterator<Item = (&Standing, &Forecast)> {
        let holders = self.in_force.iter().zip(0..).filter(move |(_, at)| binding >> at & 1 == 1);
        holders.filter_map(|(holder, _)| {
            Some((holder, self.kept.get(&holder.ask)?.forecast.as_ref()?))
        })
    }
}
