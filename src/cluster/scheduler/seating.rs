//! Finds a node for every member of a gang.
//!
//! With several kinds of member this is bin packing. The search fills the nodes in the order given,
//! the scarcest kind first, and goes back on its choices until it has a fit or has tried
//! [`MAX_RETRIES`] others.

use smallvec::SmallVec;

use super::ask::Part;
use super::sketch::{Sketch, Spot};
use crate::cluster::books::Vacancy;
use crate::model::Set;

const MAX_RETRIES: u32 = 200_000;

/// Some units of one part on one node. A node's seats are taken in the order in which they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seat {
    pub(crate) slot: u32,
    pub(crate) part: usize,
    pub(crate) units: u32,
}

/// For each part, the units that have no seat yet, and on how many more nodes they may be.
type Left = SmallVec<[(u32, u32); 2]>;

/// How many units of one part go on one node, and what that leaves of the node.
struct Choice {
    units: u32,
    before: Vacancy,
    after: Vacancy,
}

/// What some nodes have room for, which bounds what they can seat.
#[derive(Clone)]
struct Supply {
    units: SmallVec<[u64; 2]>,
    millicores: u128,
    memory: u128,
}

/// Seats all parts of `sketch` on `spots`, as early in that list as it can.
pub(super) fn seat(sketch: &Sketch<'_>, mut spots: Vec<&Spot>) -> Option<Vec<Seat>> {
    let parts = sketch.parts();
    // Where only so many nodes may be used, they had better be large.
    if let Some(bounded) =
        parts.iter().position(|it| it.merge.is_some_and(|most| (most as usize) < spots.len()))
    {
        spots.sort_by_key(|spot| std::cmp::Reverse(spot.room(bounded)));
    }
    let supplies = supplies(parts, &spots);
    let mut order = Vec::from_iter(0..parts.len());
    let spare = |part: usize| supplies[0].units[part] * 1024 / u64::from(parts[part].units.max(1));
    order.sort_by_key(|&part| (spare(part), std::cmp::Reverse(parts[part].request.resources())));
    let left = parts.iter().map(|part| (part.units, part.merge.unwrap_or(u32::MAX))).collect();
    Search { sketch, spots, order, supplies, left, choices: Vec::new(), dead_ends: Set::default() }
        .run()
}

/// The supply of the spots from each position to the end.
fn supplies(parts: &[Part], spots: &[&Spot]) -> Vec<Supply> {
    let mut supply = Supply { units: parts.iter().map(|_| 0).collect(), millicores: 0, memory: 0 };
    let mut all = vec![supply.clone()];
    for spot in spots.iter().rev() {
        supply
            .units
            .iter_mut()
            .enumerate()
            .for_each(|(part, sum)| *sum += u64::from(spot.room(part)));
        supply.millicores += u128::from(spot.vacancy.free().millicores());
        supply.memory += u128::from(spot.vacancy.free().memory().get());
        all.push(supply.clone());
    }
    all.reverse();
    all
}

struct Search<'a> {
    sketch: &'a Sketch<'a>,
    spots: Vec<&'a Spot>,
    /// The parts, scarcest first.
    order: Vec<usize>,
    supplies: Vec<Supply>,
    left: Left,
    /// One for each part on each spot so far.
    choices: Vec<Choice>,
    /// What is known not to fit on the spots from a position on.
    dead_ends: Set<(usize, Left)>,
}

impl Search<'_> {
    fn run(mut self) -> Option<Vec<Seat>> {
        let mut retries = 0;
        while self.left.iter().any(|&(units, _)| units > 0) {
            let (spot, turn) = self.position(self.choices.len());
            if let Some(last) = self.choices.last().filter(|_| turn > 0) {
                self.choose(last.after.clone(), u32::MAX);
            } else if self.may_finish_from(spot) {
                self.choose(self.spots[spot].vacancy.clone(), u32::MAX);
            } else {
                retries += 1;
                self.retreat().filter(|()| retries < MAX_RETRIES)?;
            }
        }
        let seats = self.choices.iter().enumerate().map(|(depth, choice)| {
            let (spot, turn) = self.position(depth);
            Seat { slot: self.spots[spot].slot, part: self.order[turn], units: choice.units }
        });
        Some(seats.filter(|seat| seat.units > 0).collect())
    }

    /// The spot that the choice at `depth` is about, and the position of its part in the order.
    fn position(&self, depth: usize) -> (usize, usize) {
        (depth / self.order.len(), depth % self.order.len())
    }

    fn may_finish_from(&self, spot: usize) -> bool {
        let supply = &self.supplies[spot];
        let (mut millicores, mut memory) = (0, 0);
        for ((part, &(units, nodes)), &room) in
            self.sketch.parts().iter().zip(&self.left).zip(&supply.units)
        {
            if u64::from(units) > room || (units > 0 && nodes == 0) {
                return false;
            }
            let claims = if part.merge.is_some() { units.min(1) } else { units };
            millicores += u128::from(part.request.resources().millicores()) * u128::from(units);
            memory += u128::from(part.request.resources().memory().get()) * u128::from(claims);
        }
        millicores <= supply.millicores
            && memory <= supply.memory
            && (self.dead_ends.is_empty() || !self.dead_ends.contains(&(spot, self.left.clone())))
    }

    /// Makes the next choice: as many units as fit in `before`, up to `most`.
    fn choose(&mut self, before: Vacancy, most: u32) {
        let (spot, turn) = self.position(self.choices.len());
        let (spot, index) = (self.spots[spot], self.order[turn]);
        let (live, part) = (self.sketch.books().live(spot.slot), &self.sketch.parts()[index]);
        let (left, nodes) = &mut self.left[index];
        let room = if spot.room(index) > 0 && *nodes > 0 { part.room(live, &before) } else { 0 };
        let (units, mut after) = (room.min(*left).min(most), before.clone());
        part.take(live, &mut after, units);
        *left -= units;
        *nodes -= u32::from(units > 0 && part.merge.is_some());
        self.choices.push(Choice { units, before, after });
    }

    /// Takes back choices until one can be made smaller, if any can.
    fn retreat(&mut self) -> Option<()> {
        loop {
            let Choice { units, before, .. } = self.choices.pop()?;
            let (spot, turn) = self.position(self.choices.len());
            let merges = self.sketch.parts()[self.order[turn]].merge.is_some();
            let (left, nodes) = &mut self.left[self.order[turn]];
            *left += units;
            *nodes += u32::from(units > 0 && merges);
            // Fewer of a node's last part would leave room that nothing uses.
            if units > 0 && turn + 1 < self.order.len() {
                self.choose(before, units - 1);
                return Some(());
            } else if units > 0 && merges {
                self.choose(before, 0);
                return Some(());
            } else if turn == 0 {
                self.dead_ends.insert((spot, self.left.clone()));
            }
        }
    }
}
