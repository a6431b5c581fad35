//! The asks that wait, in one line for each queue and shape.
//!
//! If the head of a line finds no room, none of the line would, so a long queue of like jobs costs
//! no more than a short one. No line is empty.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use super::Manner;
use super::ask::{Ask, Lane, Shape};
use super::tenants::{Tenancy, TenantKey};
use crate::model::{Moment, OrderedMap, Time};
use crate::share::{Amounts, Order, QueueKey, QueueTree};
use crate::support::{Slab, keys};

/// How long work counts as, for its place, if nothing says how long it runs.
const USUAL_RUN_TIME: Duration = Duration::from_secs(3600);

keys! {
    pub(super) struct AskKey;
    pub(super) struct LineKey;
}

/// An ask's place in its queue. The lowest goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    priority: Reverse<i32>,
    /// Zero for an ask that is starving, or in a queue that goes by arrival.
    cost: u128,
    arrival: u64,
    lane: Lane,
}

/// The two orders of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sequence {
    /// The queue's own order.
    Service,
    /// The order in which the gaps before a reservation are filled: the shortest first.
    Backfill,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) tenant: TenantKey,
    pub(super) lane: Lane,
    pub(super) ask: Ask,
    pub(super) queue: QueueKey,
    /// The least that is of use to it.
    pub(super) least: Amounts,
    pub(super) since: Moment,
    /// When it began to wait, or last got something.
    pub(super) unserved_since: Moment,
    pub(super) is_starving: bool,
    /// When work was first placed after this ask had been found blocked.
    pub(super) passed_over_at: Option<Time>,
    pub(super) line: LineKey,
    /// When the seats that were kept for it last ceased to fit, and how often at that moment.
    unseated: (Time, u32),
    places: [Place; 2],
    /// Its key in `ageing`, which may lag behind `unserved_since`.
    aged_from: Moment,
}

/// What the last searches for a line found.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Findings {
    /// The counts of changes at which there was no room, and at which there were no victims.
    pub(super) no_room: Option<u64>,
    pub(super) no_victims: Option<u64>,
    /// A node that had room. It often still has, which spares a search.
    pub(super) last_roomy: Option<u32>,
}

/// The tenant is part of it only where an ask's nodes depend on its tenant.
type LineName = (QueueKey, Shape, Option<TenantKey>);

#[derive(Debug)]
struct Line {
    name: LineName,
    sequences: [BTreeSet<(Place, AskKey)>; 2],
    findings: Findings,
}

#[derive(Debug, Default)]
pub(super) struct Lines {
    asks: Slab<AskKey, Entry>,
    by_lane: BTreeMap<(TenantKey, Lane), AskKey>,
    lines: Slab<LineKey, Line>,
    by_name: OrderedMap<LineName, LineKey>,
    /// The asks that are not starving yet.
    ageing: BTreeSet<(Moment, AskKey)>,
}

impl Lines {
    pub(super) fn find(&self, tenant: TenantKey, lane: Lane) -> Option<AskKey> {
        self.by_lane.get(&(tenant, lane)).copied()
    }

    pub(super) fn of(&self, tenant: TenantKey) -> impl Iterator<Item = AskKey> {
        self.by_lane.range((tenant, 0)..=(tenant, Lane::MAX)).map(|(_, &key)| key)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = AskKey> {
        self.by_lane.values().copied()
    }

    #[inline]
    pub(super) fn get(&self, key: AskKey) -> &Entry {
        &self.asks[key]
    }

    pub(super) fn contains(&self, key: AskKey) -> bool {
        self.asks.get(key).is_some()
    }

    pub(super) fn insert(
        &mut self,
        (tenant, lane): (TenantKey, Lane),
        ask: Ask,
        [since, unserved_since]: [Moment; 2],
        terms: &Tenancy,
        tree: &mut QueueTree,
    ) -> AskKey {
        let key = self.asks.insert(Entry {
            tenant,
            lane,
            ask,
            queue: terms.queue,
            least: Amounts::default(),
            since,
            unserved_since,
            is_starving: false,
            passed_over_at: None,
            line: self.lines.next_key(),
            unseated: (Time::ZERO, 0),
            places: Default::default(),
            aged_from: since,
        });
        self.by_lane.insert((tenant, lane), key);
        self.join(key, terms, tree);
        key
    }

    pub(super) fn remove(&mut self, key: AskKey) {
        self.leave(key);
        let entry = self.asks.remove(key);
        self.by_lane.remove(&(entry.tenant, entry.lane));
    }

    /// Gives an ask new contents, and says whether its shape is new too.
    pub(super) fn replace(
        &mut self,
        key: AskKey,
        ask: Ask,
        terms: &Tenancy,
        tree: &mut QueueTree,
    ) -> bool {
        let shape = Shape(ask);
        let is_new = shape != self.lines[self.asks[key].line].name.1;
        self.asks[key].ask = shape.0;
        if is_new {
            self.refile(key, terms, tree);
        }
        is_new
    }

    /// Finds an ask's line and place anew, after its terms or the cluster's size have changed.
    pub(super) fn refile(&mut self, key: AskKey, terms: &Tenancy, tree: &mut QueueTree) {
        self.leave(key);
        self.join(key, terms, tree);
    }

    /// Notes that an ask got `units` in `claims` claims, and says whether it wants no more.
    pub(super) fn serve(&mut self, key: AskKey, (units, claims): (u32, u32), now: Time) -> bool {
        let entry = &mut self.asks[key];
        (entry.unserved_since, entry.passed_over_at) = (now.into(), None);
        let is_gang = entry.ask.is_gang();
        let part = &mut entry.ask.parts[0];
        part.units = part.units.saturating_sub(units);
        part.merge = part.merge.map(|most| most.saturating_sub(claims));
        is_gang || part.units == 0 || part.merge == Some(0)
    }

    pub(super) fn pass_over(&mut self, key: AskKey, now: Time) {
        self.asks[key].passed_over_at.get_or_insert(now);
    }

    pub(super) fn note_unseated(&mut self, key: AskKey, now: Time) {
        self.asks[key].unseated = (now, self.times_unseated(key, now) + 1);
    }

    /// How often the seats of an ask have ceased to fit at this very moment.
    pub(super) fn times_unseated(&self, key: AskKey, now: Time) -> u32 {
        let (at, times) = self.asks[key].unseated;
        if at == now { times } else { 0 }
    }

    pub(super) fn is_any_starving(&self) -> bool {
        self.ageing.len() < self.asks.len()
    }

    /// Whether no ask that can reserve is ahead of this one in its queue.
    pub(super) fn is_first(&self, key: AskKey) -> bool {
        let Entry { queue, places, .. } = &self.asks[key];
        let mut heads = self
            .lines()
            .filter(|(of, _)| of == queue)
            .filter_map(|(_, line)| self.after(line, Sequence::Service, None).next());
        heads.all(|(place, head)| place >= places[0] || !self.asks[head].ask.reserves)
    }

    /// When the next ask may begin to starve.
    pub(super) fn next_to_starve(&self, after: Duration) -> Option<(Time, AskKey)> {
        self.ageing.first().map(|&(from, key)| (from.plus(after), key))
    }

    /// Moves an ask to the front of its priority, or back from there.
    pub(super) fn set_starving(
        &mut self,
        key: AskKey,
        is_starving: bool,
        terms: &Tenancy,
        tree: &mut QueueTree,
    ) {
        self.leave(key);
        self.asks[key].is_starving = is_starving;
        self.join(key, terms, tree);
    }

    /// Every line, with its queue.
    pub(super) fn lines(&self) -> impl Iterator<Item = (QueueKey, LineKey)> {
        self.by_name.iter().map(|(name, &line)| (name.0, line))
    }

    pub(super) fn findings(&mut self, line: LineKey) -> &mut Findings {
        &mut self.lines[line].findings
    }

    /// The asks of a line that come after `place`. A line that is gone has none.
    pub(super) fn after(
        &self,
        line: LineKey,
        sequence: Sequence,
        place: Option<(Place, AskKey)>,
    ) -> impl Iterator<Item = (Place, AskKey)> {
        let asks = self.lines.get(line).map(|line| &line.sequences[sequence as usize]);
        let range = (place.map_or(Unbounded, Excluded), Unbounded);
        asks.into_iter().flat_map(move |asks| asks.range(range)).copied()
    }

    /// Whether an ask is still where a sweep saw it.
    pub(super) fn is_at(
        &self,
        key: AskKey,
        line: LineKey,
        sequence: Sequence,
        place: Place,
    ) -> bool {
        self.asks
            .get(key)
            .is_some_and(|it| it.line == line && it.places[sequence as usize] == place)
    }

    fn join(&mut self, key: AskKey, terms: &Tenancy, tree: &mut QueueTree) {
        let entry = &mut self.asks[key];
        (entry.queue, entry.least) = (terms.queue, entry.ask.least(tree));
        let time = terms.expected.or(terms.time_limit).unwrap_or(USUAL_RUN_TIME);
        let time = 1 + u128::from(Time::from(time).as_millis());
        let costs = match tree.order(terms.queue) {
            _ if entry.is_starving => [0, 0],
            Order::Arrival => [0, time],
            Order::Shortest => {
                let total = entry.ask.total(tree);
                [time * (1 + u128::from(tree.size(&total))); 2]
            }
        };
        let (priority, arrival, lane) = (Reverse(terms.priority), terms.arrival, entry.lane);
        entry.places = costs.map(|cost| Place { priority, cost, arrival, lane });

        let tenant = matches!(entry.ask.manner, Manner::Beside(_)).then_some(entry.tenant);
        let name = (terms.queue, Shape(entry.ask.clone()), tenant);
        entry.line = *self.by_name.entry(name).or_insert_with_key(|name| {
            let (sequences, findings) = Default::default();
            self.lines.insert(Line { name: name.clone(), sequences, findings })
        });
        let line = &mut self.lines[entry.line];
        // The newcomer may have a higher priority than those that found no victims.
        line.findings.no_victims = None;
        for (sequence, place) in line.sequences.iter_mut().zip(entry.places) {
            sequence.insert((place, key));
        }
        if !entry.is_starving {
            entry.aged_from = entry.unserved_since;
            self.ageing.insert((entry.aged_from, key));
        }
    }

    fn leave(&mut self, key: AskKey) {
        let entry = &self.asks[key];
        let line = &mut self.lines[entry.line];
        for (sequence, place) in line.sequences.iter_mut().zip(entry.places) {
            sequence.remove(&(place, key));
        }
        if line.sequences[0].is_empty() {
            self.by_name.swap_remove(&self.lines.remove(entry.line).name);
        }
        self.ageing.remove(&(entry.aged_from, key));
    }
}
