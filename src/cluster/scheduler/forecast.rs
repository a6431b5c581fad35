//! Works out on which nodes a blocked ask can start soonest, and when.

use std::cmp::Reverse;
use std::time::Duration;

use super::ask::{Ask, Part};
use super::scene::Scene;
use super::seating::{Seat, seat};
use super::sketch::{Sketch, Spot};
use super::tenants::{Holding, Tenancy, TenantKey, Tenure};
use crate::cluster::ClaimId;
use crate::cluster::books::Vacancy;
use crate::model::{OrderedMap, Time};

/// What a time rests on, the surest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Basis {
    /// Time limits, so it will be no later.
    #[default]
    Limits,
    /// Earlier run times.
    History,
    /// Only the rule that what has run for long will run for long. It serves to choose nodes, and
    /// is no promise.
    Age,
}

/// When a claim ends. Ends that are only guessed come after all others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct End {
    is_guess: bool,
    at: Time,
    basis: Basis,
}

impl End {
    fn of(holding: &Holding, terms: &Tenancy, now: Time) -> Self {
        let age = holding.started.age(now);
        let (run_time, basis) = match (terms.time_limit, terms.expected) {
            (Some(limit), _) => (limit, Basis::Limits),
            (None, Some(mut expected)) => {
                while expected <= age {
                    expected = expected * 2 + Duration::from_secs(60);
                }
                (expected, Basis::History)
            }
            (None, None) => (age * 2, Basis::Age),
        };
        Self { is_guess: basis == Basis::Age, at: holding.started.plus(run_time).max(now), basis }
    }
}

/// The nodes that an ask needs, and when it can start.
#[derive(Clone, Debug)]
pub(super) struct Forecast {
    start: End,
    /// For each of its nodes, what others may take for good without delaying it.
    pub(super) spare: OrderedMap<u32, Vacancy>,
}

impl Forecast {
    /// When a gang can start, or the first unit of another ask, if that is known.
    pub(super) fn start(&self) -> Option<Time> {
        Some(self.start.at).filter(|&at| !self.start.is_guess && at < Time::MAX)
    }

    pub(super) fn basis(&self) -> Basis {
        self.start.basis
    }
}

/// The soonest start of `parts` of a tenant's ask on `slots`. Its own claims never make room for it.
pub(super) fn forecast(
    scene: Scene<'_>,
    (tenant, ask): (TenantKey, &Ask),
    parts: &[Part],
    slots: impl Iterator<Item = u32>,
) -> Option<Forecast> {
    let forecasts = scene.areas(ask, Some(tenant), slots).into_iter().filter_map(|area| {
        let timeline = Timeline::new(scene, tenant, scene.settled(parts, area));
        if ask.is_gang() { timeline.seat_gang(ask) } else { timeline.seat_units() }
    });
    forecasts.min_by_key(|forecast| forecast.start)
}

/// What has happened to one spot so far.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// When it first had room.
    opened: Option<End>,
    freed: u32,
    basis: Basis,
}

/// Plays the ends of the claims on some nodes, in the order of time.
struct Timeline<'a> {
    scene: Scene<'a>,
    sketch: Sketch<'a>,
    /// Those that are still to come, the next last.
    ends: Vec<(End, ClaimId)>,
    present: End,
    progress: Vec<Progress>,
    /// The spots that the latest ends were on.
    touched: Vec<usize>,
}

impl<'a> Timeline<'a> {
    fn new(scene: Scene<'a>, tenant: TenantKey, sketch: Sketch<'a>) -> Self {
        let claims = sketch.spots().iter().flat_map(|spot| scene.books.claims_on(spot.slot));
        let ends = claims.filter_map(|(claim, _)| {
            let holding = scene.tenants.holding(claim);
            let end =
                || (End::of(holding, &scene.tenants.get(holding.tenant).terms, scene.now), claim);
            (holding.tenure == Tenure::Staying && holding.tenant != tenant).then(end)
        });
        let mut ends = Vec::from_iter(ends);
        ends.sort_unstable_by_key(|&(end, _)| Reverse(end));
        let present = End { at: scene.now, ..End::default() };
        let begin = |spot: &Spot| Progress {
            opened: spot.has_room().then_some(present),
            ..Progress::default()
        };
        let progress = Vec::from_iter(sketch.spots().iter().map(begin));
        Self { scene, ends, present, touched: (0..progress.len()).collect(), progress, sketch }
    }

    /// Frees all claims that end next, if any are left.
    fn advance(&mut self) -> Option<()> {
        self.present = self.ends.last()?.0;
        self.touched.clear();
        while let Some((end, claim)) = self.ends.pop_if(|(end, _)| *end == self.present) {
            let spot = self.sketch.give(claim)?;
            let progress = &mut self.progress[spot];
            progress.opened =
                progress.opened.or(self.sketch.spots()[spot].has_room().then_some(end));
            (progress.freed, progress.basis) = (progress.freed + 1, progress.basis.max(end.basis));
            self.touched.push(spot);
        }
        Some(())
    }

    fn seat_gang(mut self, ask: &Ask) -> Option<Forecast> {
        let seats = loop {
            if let Some(seats) = self.sketch.may_fit().then(|| self.seat_now(ask)).flatten() {
                break seats;
            }
            self.advance()?;
        };
        let mut spots = OrderedMap::<u32, usize>::from_iter(
            self.sketch.spots().iter().map(|it| it.slot).zip(0..),
        );
        let mut taken = OrderedMap::default();
        for Seat { slot, part, units } in seats.iter().copied() {
            let spot = *spots.entry(slot).or_default();
            self.sketch.take(spot, part, units);
            taken.insert(slot, spot);
        }
        let basis = taken.values().map(|&spot| self.progress[spot].basis).max()?;
        let spare =
            taken.into_iter().map(|(slot, spot)| (slot, self.sketch.spots()[spot].vacancy.clone()));
        Some(self.conclude(End { basis, ..self.present }, basis, &seats, spare.collect()))
    }

    fn seat_now(&self, ask: &Ask) -> Option<Vec<Seat>> {
        if !ask.span().is_free() {
            return self.scene.domains.seat(&self.sketch, ask.span());
        }
        let mut spots = Vec::from_iter(
            self.sketch.spots().iter().zip(&self.progress).filter(|(it, _)| it.has_room()),
        );
        // Nodes that are sure to be free just in time leave those that are free now to others.
        // Where the times are not sure, a node that is free already is worth more.
        match self.progress.iter().all(|it| it.basis == Basis::Limits) {
            true => spots.sort_by_key(|(_, it)| (Reverse(it.opened), it.freed)),
            false => spots.sort_by_key(|(_, it)| (it.opened, it.freed)),
        }
        seat(&self.sketch, spots.into_iter().map(|(spot, _)| spot).collect())
    }

    fn seat_units(mut self) -> Option<Forecast> {
        let (mut left, mut seats, mut start) = (self.sketch.parts()[0].units, Vec::new(), None);
        let (mut spare, mut basis) = (OrderedMap::<u32, Vacancy>::default(), Basis::Limits);
        loop {
            self.touched.sort_unstable_by_key(|&spot| (self.progress[spot].freed, spot));
            for &spot in &self.touched {
                let units = self.sketch.take(spot, 0, left);
                if units > 0 {
                    let Spot { slot, vacancy, .. } = &self.sketch.spots()[spot];
                    spare.entry(*slot).or_insert_with(|| vacancy.clone()).narrow(vacancy);
                    seats.push(Seat { slot: *slot, part: 0, units });
                    basis = basis.max(self.progress[spot].basis);
                    start.get_or_insert(End { basis, ..self.present });
                    left -= units;
                }
            }
            if left == 0 || self.advance().is_none() {
                return Some(self.conclude(start?, basis, &seats, spare));
            }
        }
    }

    /// `spare` counts on the claims' ends. Unless those are sure, only what is spare today counts.
    fn conclude(
        &self,
        start: End,
        basis: Basis,
        seats: &[Seat],
        mut spare: OrderedMap<u32, Vacancy>,
    ) -> Forecast {
        let Scene { books, tenants, takeovers, .. } = self.scene;
        if basis != Basis::Limits {
            spare
                .iter_mut()
                .for_each(|(&slot, spare)| *spare = takeovers.settled(books, tenants, slot));
            for seat in seats {
                self.sketch.parts()[seat.part].withhold(
                    books.live(seat.slot),
                    &mut spare[&seat.slot],
                    seat.units,
                );
            }
        }
        Forecast { start, spare }
    }
}
