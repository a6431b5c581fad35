//! Chooses whom to evict so that an ask fits.
//!
//! For each unit it takes the node that is cheapest to clear. Then it walks back over the victims,
//! the dearest first, and spares each that the others make needless.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::time::Duration;

use smallvec::SmallVec;

use super::ask::{Ask, Part, Parts};
use super::rules::PreemptionConfig;
use super::samples::Samples;
use super::scene::{Scene, measure};
use super::seating::{Seat, seat};
use super::sketch::{Sketch, Spot};
use super::tenants::{Holding, Tenancy, TenantKey, Tenure};
use crate::cluster::ClaimId;
use crate::cluster::books::Vacancy;
use crate::model::{Map, Moment, Set, Time, earliest};
use crate::share::{Amounts, Ledger, QueueKey, QueueTree, Rank, Ranking};

/// After this time, what was placed has been launched.
const LAUNCH_TIME: Duration = Duration::from_secs(1);

/// Who wants room.
pub(super) struct Taker<'a> {
    /// `None` for a job that has not been submitted.
    pub(super) tenant: Option<TenantKey>,
    pub(super) terms: &'a Tenancy,
    pub(super) ask: &'a Ask,
    /// The most units to make room for, unless it is a gang.
    pub(super) units: u32,
    pub(super) needs_guarantee: bool,
}

/// One victim of a [`Proposal`].
pub(super) struct Chosen {
    pub(super) tenant: TenantKey,
    pub(super) claims: Vec<ClaimId>,
    /// Whether it is needed for a limit or a guarantee alone, and not for its room.
    pub(super) is_for_quota: bool,
}

/// Victims, and the seats that the taker then has.
pub(super) struct Proposal {
    pub(super) victims: Vec<Chosen>,
    pub(super) seats: Vec<Seat>,
    /// The queue within whose guarantee the taker then is.
    pub(super) anchor: Option<QueueKey>,
    /// The victims as candidates, and what the taker gets.
    picks: Vec<usize>,
    parts: Parts,
    wanted: Amounts,
    price: Price,
    /// Whether the victims hold at most twice as much as the taker gets.
    is_thrifty: bool,
}

/// What evicting some work costs. The fields count in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Price {
    /// Of the worst victim: whether it is of the taker's own queue, and its priority.
    class: Option<(bool, i32)>,
    /// The victims' sizes, each once more for every time that it was evicted before.
    weight: u128,
    victims: u32,
}

impl Price {
    fn and(self, other: Self) -> Self {
        let (weight, victims) = (self.weight + other.weight, self.victims + other.victims);
        Self { class: self.class.max(other.class), weight, victims }
    }
}

/// Among equal prices, the queue that borrows most gives first, and then the newest work.
type Preference = (Price, Reverse<Rank>, Reverse<Moment>);

/// A gang, or one claim of another tenant.
struct Candidate {
    tenant: TenantKey,
    queue: QueueKey,
    claims: SmallVec<[ClaimId; 1]>,
    amounts: Amounts,
    price: Price,
    started: Moment,
    is_chosen: bool,
}

/// Positions in the list of candidates.
type Picks = SmallVec<[usize; 8]>;

/// While it runs, the chosen victims are taken off the tree's settled accounts. They are put back.
pub(super) struct Search<'a> {
    scene: Scene<'a>,
    tree: &'a mut QueueTree,
    config: &'a PreemptionConfig,
    taker: Taker<'a>,
    candidates: Vec<Candidate>,
    on_slot: Map<u32, Picks>,
    gangs: Map<TenantKey, Option<usize>>,
    chosen: Vec<usize>,
    /// How many of the chosen are reclaimed for each [branch](QueueTree::branch) of the taker.
    reclaimed: Map<Option<QueueKey>, u32>,
    /// What each queue was given at this very moment. It may never be launched, so it does not
    /// make the queue's running work borrowed.
    just_placed: Map<QueueKey, Amounts>,
    protection_ends: Option<Time>,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        scene: Scene<'a>,
        tree: &'a mut QueueTree,
        config: &'a PreemptionConfig,
        taker: Taker<'a>,
    ) -> Self {
        let (candidates, on_slot, gangs, chosen, reclaimed) = Default::default();
        let mut just_placed = Map::<_, Amounts>::default();
        for (tenant, amounts) in scene.tenants.placed_at(scene.now.into()) {
            tree.path(tenant.terms.queue)
                .for_each(|it| just_placed.entry(it).or_default().add(amounts));
        }
        Self {
            scene,
            tree,
            just_placed,
            config,
            taker,
            candidates,
            on_slot,
            gangs,
            chosen,
            reclaimed,
            protection_ends: None,
        }
    }

    /// When some work that this search had to leave alone is no longer protected.
    pub(super) fn protection_ends(&self) -> Option<Time> {
        self.protection_ends
    }

    /// The cheapest way that it finds to make room on the nodes that are open.
    pub(super) fn run(
        &mut self,
        samples: Option<Samples>,
        is_open: impl Fn(u32) -> bool,
    ) -> Option<Proposal> {
        if let Some(proposal) = samples.and_then(|it| self.search_samples(&it, &is_open)) {
            return Some(proposal);
        }
        let slots = self.scene.books.slots().filter(|&slot| is_open(slot));
        let areas = self.scene.areas(self.taker.ask, self.taker.tenant, slots);
        let proposals = areas.iter().filter_map(|area| {
            let proposal = self.search(area);
            self.roll_back(0);
            proposal
        });
        let mut best = proposals.min_by_key(|proposal| proposal.price)?;
        while let Some(fewer) = self.with_fewer_victims(&best, &areas) {
            best = fewer;
        }
        Some(best)
    }

    /// A gang that is evicted frees room in other areas too, where some of the victims may be enough.
    fn with_fewer_victims(&mut self, proposal: &Proposal, areas: &[Vec<u32>]) -> Option<Proposal> {
        let claims = proposal.victims.iter().flat_map(|victim| &victim.claims);
        let freed = Set::from_iter(claims.filter_map(|&it| Some(self.scene.books.claim(it)?.slot)));
        let is_other =
            |area: &[u32]| proposal.seats.first().is_some_and(|it| !area.contains(&it.slot));
        let others =
            areas.iter().filter(|area| is_other(area) && area.iter().any(|it| freed.contains(it)));
        let proposals = others.filter_map(|area| {
            proposal.picks.iter().for_each(|&pick| self.choose(pick));
            let other = self.spare_needless(area, proposal.parts.clone(), &proposal.wanted);
            self.roll_back(0);
            other.filter(|it| it.picks.len() < proposal.picks.len())
        });
        proposals.min_by_key(|it| it.price)
    }

    /// A way to make room on the nodes of the likeliest victims, if one is good enough.
    fn search_samples(
        &mut self,
        samples: &Samples,
        is_open: impl Fn(u32) -> bool,
    ) -> Option<Proposal> {
        let (Scene { books, tenants, now, .. }, config) = (self.scene, self.config);
        let with_open_slot = |claim| {
            let Holding { tenant, started, .. } = *tenants.holding(claim);
            let may_go = safe_until(&tenants.get(tenant).terms, started, config) <= now;
            let slot = may_go.then(|| books.claim(claim))??.slot;
            is_open(slot).then_some((claim, slot))
        };
        let claims_in = |queue| tenants.claims_in(queue).filter_map(&with_open_slot);
        let (parts, givers) =
            (self.taker.ask.parts_to_plan(self.taker.units), self.likely_givers());
        let roomy = samples.roomy().filter(|&slot| is_open(slot));
        let one_for_one =
            self.search_one_for_one(&parts, roomy, givers.iter().map(|&it| claims_in(it)));
        self.roll_back(0);
        one_for_one.filter(|it| self.is_good_enough(it, &parts)).or_else(|| {
            samples.sizes(parts.iter().map(|part| part.units as usize).sum()).find_map(|size| {
                let mut sample =
                    samples.take(size, &givers, |queue| claims_in(queue).map(|(_, slot)| slot));
                sample.retain(|&slot| is_open(slot));
                let proposal = self.search(&sample);
                self.roll_back(0);
                proposal.filter(|it| self.is_good_enough(it, &parts))
            })
        })
    }

    /// Makes room for separate units with one victim each, none larger than a unit, and prices no
    /// node. `lines` have each giver's claims and their nodes, and only their heads are considered.
    fn search_one_for_one(
        &mut self,
        parts: &Parts,
        roomy: impl Iterator<Item = u32>,
        lines: impl Iterator<Item = impl Iterator<Item = (ClaimId, u32)>>,
    ) -> Option<Proposal> {
        if self.taker.ask.is_gang() {
            return None;
        }
        let (scene, unit) = (self.scene, self.taker.ask.least(self.tree));
        let mut sketch = scene.settled(parts, roomy);
        let mut lines = Vec::from_iter(lines);
        // The lines whose next claim has yet to be priced, and the heads of the others.
        let (mut unpriced, mut heads) = (Vec::from_iter(0..lines.len()), BinaryHeap::new());
        let units = self.clear(&mut sketch, 0, &unit, |this, sketch, wanted| {
            for line in unpriced.drain(..) {
                let Some((claim, slot)) = lines[line].next() else { continue };
                let pick = this
                    .single_candidate(claim)
                    .filter(|&it| this.candidates[it].amounts.fits_within(&unit));
                heads
                    .extend(pick.map(|pick| Reverse((this.preference(&[pick]), line, pick, slot))));
            }
            std::iter::from_fn(|| heads.pop()).find_map(|Reverse((_, line, pick, slot))| {
                let spot = sketch.add(slot, |slot| scene.vacancy(slot))?;
                let vacated = this.vacated(&sketch.spots()[spot], &[pick]);
                (this.may_evict(pick, wanted)
                    && parts[0].room(scene.books.live(slot), &vacated) > 0)
                    .then(|| {
                        unpriced.push(line);
                        Picks::from_slice(&[pick])
                    })
            })
        });
        let area = Vec::from_iter(sketch.spots().iter().map(|spot| spot.slot));
        (units == parts[0].units)
            .then(|| self.spare_needless(&area, parts.clone(), &unit.times(units)))?
    }

    /// The queues that seem to have victims, the one that should give first at the front.
    fn likely_givers(&mut self) -> Vec<QueueKey> {
        let (least, now) = (self.taker.ask.least(self.tree), self.scene.now.into());
        let givers = self.tree.keys().filter_map(|queue| {
            let class @ (is_own, _) = self.lowest_class(queue)?;
            let rank = || Reverse(self.tree.rank(queue, Ranking::Borrowing));
            (is_own || self.is_borrowed(queue, &least, now)).then(|| (class, rank(), queue))
        });
        let mut givers = Vec::from_iter(givers);
        givers.sort_unstable();
        givers.into_iter().map(|(.., queue)| queue).collect()
    }

    /// The lowest [class](Price::class) of the work in a queue, if the taker may evict any there.
    fn lowest_class(&self, queue: QueueKey) -> Option<(bool, i32)> {
        let is_own = queue == self.taker.terms.queue;
        let priority = self.scene.tenants.lowest_priority(queue)?;
        (is_own || self.config.reclaim).then_some((is_own, priority))
    }

    /// Whether the other nodes need no look: it seats all of `parts`, it is thrifty, and no work
    /// anywhere is of a lower class than its victims.
    fn is_good_enough(&self, proposal: &Proposal, parts: &[Part]) -> bool {
        let seated: u64 = proposal.seats.iter().map(|seat| u64::from(seat.units)).sum();
        proposal.is_thrifty
            && seated == parts.iter().map(|part| u64::from(part.units)).sum::<u64>()
            && proposal.price.class <= self.tree.keys().filter_map(|it| self.lowest_class(it)).min()
    }

    fn search(&mut self, area: &[u32]) -> Option<Proposal> {
        let ask = self.taker.ask;
        let mut parts = ask.parts_to_plan(self.taker.units);
        let mut wanted = ask.least(self.tree);
        if ask.is_gang() {
            let is_plain = parts.iter().all(|part| part.merge.is_none());
            if !(is_plain
                && self.clear_for_gang(self.scene.settled(&parts, area.iter().copied()), &wanted))
            {
                // Clearing one node at a time can miss a fit for several kinds of member. Choosing
                // every possible victim and then sparing the needless ones cannot.
                self.roll_back(0);
                (parts.len() > 1 || !is_plain).then(|| self.choose_all(area, &wanted))?;
            }
            self.free_quota(&wanted)?;
        } else {
            let sketch = &mut self.scene.settled(&parts, area.iter().copied());
            parts[0].units =
                Some(self.clear_cheapest(sketch, 0, &wanted)).filter(|&units| units > 0)?;
            wanted = wanted.times(parts[0].units);
        }
        self.spare_needless(area, parts, &wanted)
    }

    fn clear_for_gang(&mut self, mut sketch: Sketch<'_>, wanted: &Amounts) -> bool {
        let parts = sketch.parts();
        let mut largest_first = Vec::from_iter(0..parts.len());
        largest_first.sort_by_cached_key(|&part| {
            let unit = parts[part].unit(self.tree);
            Reverse(self.tree.size(&unit))
        });
        largest_first
            .into_iter()
            .all(|part| self.clear_cheapest(&mut sketch, part, wanted) == parts[part].units)
    }

    /// As [`clear`](Self::clear), each time on the node that is cheapest.
    fn clear_cheapest(&mut self, sketch: &mut Sketch<'_>, part: usize, least: &Amounts) -> u32 {
        let mut cheapest = BinaryHeap::new();
        self.clear(sketch, part, least, |this, sketch, wanted| {
            this.next_node(sketch, part, wanted, &mut cheapest)
        })
    }

    /// Makes room for as many units of a part as it can, and says how many. `least` is all that a
    /// gang needs, or one unit of another ask. `next` gives the victims for one more unit.
    fn clear(
        &mut self,
        sketch: &mut Sketch<'_>,
        part: usize,
        least: &Amounts,
        mut next: impl FnMut(&mut Self, &mut Sketch<'_>, &Amounts) -> Option<Picks>,
    ) -> u32 {
        let (units, is_gang) = (sketch.parts()[part].units, self.taker.ask.is_gang());
        let mut roomy = Vec::from_iter((0..sketch.spots().len()).rev());
        for taken in 0..units {
            let wanted = if is_gang { least.clone() } else { least.times(taken + 1) };
            let before = self.chosen.len();
            while roomy.pop_if(|spot| sketch.spots()[*spot].room(part) == 0).is_some() {}
            if roomy.is_empty() {
                let Some(picks) = next(self, sketch, &wanted) else {
                    return taken;
                };
                picks.into_iter().for_each(|pick| self.choose(pick));
            }
            if !is_gang && (self.free_quota(&wanted).is_none() || !self.is_justified(&wanted)) {
                self.roll_back(before);
                return taken;
            }
            for &pick in &self.chosen[before..] {
                roomy.extend(
                    self.candidates[pick].claims.iter().filter_map(|&claim| sketch.give(claim)),
                );
            }
            while roomy.pop_if(|spot| sketch.take(*spot, part, 1) == 0).is_some() {}
        }
        units
    }

    /// The victims on the node that is cheapest to clear for one more unit.
    ///
    /// `cheapest` keeps the nodes' prices from call to call. Each is checked before it is used.
    fn next_node(
        &mut self,
        sketch: &Sketch<'_>,
        part: usize,
        wanted: &Amounts,
        cheapest: &mut BinaryHeap<Reverse<(Preference, usize)>>,
    ) -> Option<Picks> {
        let spots = sketch.spots();
        for is_fresh in [false, true] {
            for spot in (0..spots.len()).take_while(|_| is_fresh) {
                let found = self.clear_node(sketch, &spots[spot], part, wanted);
                cheapest.extend(found.map(|(preference, _)| Reverse((preference, spot))));
            }
            while let Some(Reverse((_, spot))) = cheapest.pop() {
                let Some((preference, picks)) = self.clear_node(sketch, &spots[spot], part, wanted)
                else {
                    continue;
                };
                cheapest.push(Reverse((preference, spot)));
                if cheapest.peek().is_some_and(|Reverse((best, _))| preference <= *best) {
                    return Some(picks);
                }
            }
        }
        None
    }

    /// The victims to take on one node for one more unit: the cheapest that together make room,
    /// or the one that does so alone.
    fn clear_node(
        &mut self,
        sketch: &Sketch<'_>,
        spot: &Spot,
        part: usize,
        wanted: &Amounts,
    ) -> Option<(Preference, Picks)> {
        let mut here = self.candidates_on(spot.slot);
        here.retain(|pick| !self.candidates[*pick].is_chosen);
        if here.is_empty() || !spot.admits(part) {
            return None;
        }
        let fits = |this: &Self, picks: &[usize]| {
            let live = this.scene.books.live(spot.slot);
            sketch.parts()[part].room(live, &this.vacated(spot, picks)) > 0
        };
        let is_enough = |pick| self.may_evict(pick, wanted) && fits(self, &[pick]);
        let first = *here.iter().min_by(|&&a, &&b| self.compare(a, b))?;
        if is_enough(first) {
            return Some((self.preference(&[first]), Picks::from_slice(&[first])));
        } else if !here.iter().any(|&pick| self.may_evict(pick, wanted)) {
            return None;
        }
        here.sort_by(|&a, &b| self.compare(a, b));
        let alone = here.iter().find(|&&it| is_enough(it)).map(|&it| Picks::from_slice(&[it]));

        let before = self.chosen.len();
        // Twice, since victims of its own queue can bring the taker within its guarantee.
        for &pick in here.iter().chain(&here) {
            if self.may_evict(pick, wanted) && !fits(self, &self.chosen[before..]) {
                self.choose(pick);
            }
        }
        let together = fits(self, &self.chosen[before..]).then(|| {
            for at in (before..self.chosen.len()).rev() {
                let pick = self.unchoose(at);
                if !(fits(self, &self.chosen[before..]) && self.has_claim_on_givers(wanted)) {
                    self.choose(pick);
                }
            }
            Picks::from_slice(&self.chosen[before..])
        });
        self.roll_back(before);
        alone.into_iter().chain(together).map(|picks| (self.preference(&picks), picks)).min()
    }

    fn vacated(&self, spot: &Spot, picks: &[usize]) -> Vacancy {
        let (books, mut vacancy) = (self.scene.books, spot.vacancy.clone());
        let claims = picks.iter().flat_map(|&pick| &self.candidates[pick].claims);
        for claim in
            claims.filter_map(|&claim| books.claim(claim)).filter(|it| it.slot == spot.slot)
        {
            vacancy.give(books.live(spot.slot), claim);
        }
        vacancy
    }

    /// `picks` is not empty.
    fn preference(&self, picks: &[usize]) -> Preference {
        let first = &self.candidates[picks[0]];
        let rank = self.tree.rank(first.queue, Ranking::Borrowing);
        (self.price(picks), Reverse(rank), Reverse(first.started))
    }

    /// Orders two candidates by their preferences, and ranks their queues only if that decides.
    fn compare(&self, a: usize, b: usize) -> Ordering {
        let (a, b) = (&self.candidates[a], &self.candidates[b]);
        let rank = |it: &Candidate| self.tree.rank(it.queue, Ranking::Borrowing);
        let by_queue = || if a.queue == b.queue { Ordering::Equal } else { rank(b).cmp(&rank(a)) };
        a.price.cmp(&b.price).then_with(by_queue).then(b.started.cmp(&a.started))
    }

    fn price(&self, picks: &[usize]) -> Price {
        picks.iter().fold(Price::default(), |sum, &pick| sum.and(self.candidates[pick].price))
    }

    /// Chooses all work on `area` that may be evicted.
    fn choose_all(&mut self, area: &[u32], wanted: &Amounts) {
        let all = self.cheapest_first(area.iter().copied());
        for &pick in all.iter().chain(&all) {
            if self.may_evict(pick, wanted) {
                self.choose(pick);
            }
        }
    }

    /// Chooses victims, on any node, until the limits above the taker allow `wanted`.
    fn free_quota(&mut self, wanted: &Amounts) -> Option<()> {
        let (queue, mut all) = (self.taker.terms.queue, None);
        loop {
            let headroom = self.tree.headroom(queue, wanted, Some(Ledger::Settled));
            let Some(bound) = headroom.bound.filter(|_| headroom.times == 0) else {
                return Some(());
            };
            let all = all.get_or_insert_with(|| self.cheapest_first(self.scene.books.slots()));
            let pick = all.iter().copied().find(|&pick| {
                let Candidate { queue, amounts, .. } = &self.candidates[pick];
                self.tree.counts_against(bound, *queue, amounts) && self.may_evict(pick, wanted)
            });
            self.choose(pick?);
        }
    }

    fn spare_needless(&mut self, area: &[u32], parts: Parts, wanted: &Amounts) -> Option<Proposal> {
        let mut sketch = self.scene.settled(&parts, area.iter().copied());
        let is_counted = parts.len() == 1 && parts[0].merge.is_none();
        let fits = |it: &Sketch<'_>| it.may_fit() && (is_counted || seat(it, it.roomy()).is_some());
        for claim in self.chosen.iter().flat_map(|&pick| &self.candidates[pick].claims) {
            sketch.give(*claim);
        }
        if !(self.is_justified(wanted) && fits(&sketch)) {
            return None;
        }
        let mut chosen = std::mem::take(&mut self.chosen);
        chosen.sort_by_key(|&pick| self.candidates[pick].price);
        let mut victims = Vec::new();
        for pick in chosen.into_iter().rev() {
            self.mark(pick, false);
            let Candidate { tenant, claims, .. } = &self.candidates[pick];
            claims.iter().for_each(|&claim| sketch.occupy(claim));
            let is_for_quota = fits(&sketch);
            if !(is_for_quota && self.is_justified(wanted)) {
                claims.iter().for_each(|&claim| _ = sketch.give(claim));
                victims.push(Chosen { tenant: *tenant, claims: claims.to_vec(), is_for_quota });
                self.choose(pick);
            }
        }
        let seats = self.scene.domains.seat(&sketch, self.taker.ask.span())?;
        let anchor = self.tree.guarantor(self.taker.terms.queue, wanted);
        let mut freed = Amounts::default();
        self.chosen.iter().for_each(|&pick| freed.add(&self.candidates[pick].amounts));
        let is_thrifty = self.tree.size(&freed) <= self.tree.size(&wanted.times(2));
        let (picks, wanted, price) =
            (self.chosen.clone(), wanted.clone(), self.price(&self.chosen));
        drop(sketch);
        Some(Proposal { victims, seats, anchor, picks, parts, wanted, price, is_thrifty })
    }

    /// Whether the taker, with `wanted`, would be within its limits and have a right to the chosen.
    fn is_justified(&self, wanted: &Amounts) -> bool {
        let queue = self.taker.terms.queue;
        self.tree.headroom(queue, wanted, Some(Ledger::Settled)).times > 0
            && self.has_claim_on_givers(wanted)
            && (!self.taker.needs_guarantee || self.tree.guarantor(queue, wanted).is_some())
    }

    fn has_claim_on_givers(&self, wanted: &Amounts) -> bool {
        self.reclaimed
            .keys()
            .all(|branch| branch.is_some_and(|it| self.tree.is_guaranteed_at(it, wanted)))
    }

    fn may_evict(&self, pick: usize, wanted: &Amounts) -> bool {
        let (Candidate { queue, amounts, is_chosen, started, .. }, taker) =
            (&self.candidates[pick], self.taker.terms.queue);
        let may_reclaim = || {
            self.is_borrowed(*queue, amounts, *started)
                && self.tree.has_claim_against(taker, wanted, *queue)
        };
        !is_chosen && (*queue == taker || may_reclaim())
    }

    /// Whether another queue's work is beyond its guarantees, as seen from the taker.
    fn is_borrowed(&self, queue: QueueKey, amounts: &Amounts, started: Moment) -> bool {
        let uncounted = Some(&self.just_placed).filter(|_| started < self.scene.now.into());
        self.tree.borrows_from(queue, amounts, self.taker.terms.queue, uncounted)
    }

    fn choose(&mut self, pick: usize) {
        self.mark(pick, true);
        self.chosen.push(pick);
    }

    fn unchoose(&mut self, at: usize) -> usize {
        let pick = self.chosen.remove(at);
        self.mark(pick, false);
        pick
    }

    fn roll_back(&mut self, len: usize) {
        for at in (len..self.chosen.len()).rev() {
            self.unchoose(at);
        }
    }

    fn mark(&mut self, pick: usize, is_chosen: bool) {
        let candidate = &mut self.candidates[pick];
        candidate.is_chosen = is_chosen;
        match is_chosen {
            true => self.tree.subtract(candidate.queue, &candidate.amounts, Ledger::Settled),
            false => self.tree.add(candidate.queue, &candidate.amounts, Ledger::Settled),
        }
        if candidate.queue != self.taker.terms.queue {
            let branch = self.tree.branch(self.taker.terms.queue, candidate.queue);
            let given = self.reclaimed.entry(branch).or_default();
            *given = if is_chosen { *given + 1 } else { *given - 1 };
            if *given == 0 {
                self.reclaimed.remove(&branch);
            }
        }
    }

    fn cheapest_first(&mut self, slots: impl Iterator<Item = u32>) -> Vec<usize> {
        let mut all: Vec<_> = slots.flat_map(|slot| self.candidates_on(slot)).collect();
        all.sort_by_cached_key(|&pick| (self.preference(&[pick]), pick));
        all.dedup();
        all
    }

    /// The work on a node that the settings and its own terms allow the taker to evict.
    fn candidates_on(&mut self, slot: u32) -> Picks {
        if let Some(known) = self.on_slot.get(&slot) {
            return known.clone();
        }
        let (Scene { books, tenants, .. }, mut here) = (self.scene, Picks::new());
        for (claim, _) in books.claims_on(slot) {
            let key = tenants.holding(claim).tenant;
            let pick = match self.gangs.get(&key) {
                Some(&known) => known,
                None if tenants.get(key).terms.is_gang => {
                    let pick = self.candidate(key, tenants.get(key).staying());
                    *self.gangs.entry(key).or_insert(pick)
                }
                None => self.single_candidate(claim),
            };
            here.extend(pick.filter(|pick| !here.contains(pick)));
        }
        self.on_slot.entry(slot).or_insert(here).clone()
    }

    /// A claim as a candidate, unless it is of a gang.
    fn single_candidate(&mut self, claim: ClaimId) -> Option<usize> {
        let key = self.scene.tenants.holding(claim).tenant;
        if self.scene.tenants.get(key).terms.is_gang { None } else { self.candidate(key, &[claim]) }
    }

    fn candidate(&mut self, key: TenantKey, claims: &[ClaimId]) -> Option<usize> {
        let (Scene { books, tenants, now, .. }, taker) = (self.scene, self.taker.terms);
        let (tenant, terms) = (tenants.get(key), &tenants.get(key).terms);
        let is_own = terms.queue == taker.queue;
        let is_allowed = if is_own {
            self.config.by_priority && terms.priority < taker.priority
        } else {
            self.config.reclaim
        };
        let staying = claims
            .iter()
            .copied()
            .filter(|&it| is_allowed && tenants.holding(it).tenure == Tenure::Staying);
        let claims: SmallVec<_> = staying.collect();
        let holdings = || claims.iter().map(|&claim| tenants.holding(claim));
        let started = holdings().map(|holding| holding.started).min()?;
        let is_anchored = holdings()
            .all(|it| it.anchor.is_some_and(|anchor| !self.tree.is_under(taker.queue, anchor)));
        if is_anchored
            && self.taker.tenant.is_some_and(|it| tenants.get(it).evictions.has_been_victim())
        {
            return None;
        }
        let safe_until = safe_until(terms, started, self.config);
        if safe_until > now {
            self.protection_ends = earliest([self.protection_ends, Some(safe_until)]);
            return None;
        }
        let is_in_doubt =
            |it| self.just_placed.contains_key(&it) && !self.tree.is_under(taker.queue, it);
        if started < now.into() && self.tree.path(terms.queue).any(is_in_doubt) {
            self.protection_ends = earliest([self.protection_ends, Some(now + LAUNCH_TIME)]);
        }
        let mut amounts = Amounts::default();
        for claim in claims.iter().filter_map(|&claim| books.claim(claim)) {
            amounts.add(&measure(books, self.tree, claim));
        }
        // Choosing victims only lowers what queues hold, so this work will not come to be borrowed.
        if !is_own && self.chosen.is_empty() && !self.is_borrowed(terms.queue, &amounts, started) {
            return None;
        }
        let weight =
            u128::from(self.tree.size(&amounts)) * (1 + u128::from(tenant.evictions.count));
        let price = Price { class: Some((is_own, terms.priority)), weight, victims: 1 };
        self.candidates.push(Candidate {
            tenant: key,
            queue: terms.queue,
            claims,
            amounts,
            price,
            started,
            is_chosen: false,
        });
        Some(self.candidates.len() - 1)
    }
}

/// When work that `started` then is no longer protected.
fn safe_until(terms: &Tenancy, started: Moment, config: &PreemptionConfig) -> Time {
    started.plus(terms.protected_for.unwrap_or(config.min_run_time))
}
