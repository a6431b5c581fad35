//! Some nodes as they would be, and how much of an ask each would hold.

use smallvec::SmallVec;

use super::ask::Part;
use crate::cluster::ClaimId;
use crate::cluster::books::{Books, Scope, Vacancy};
use crate::model::Map;

/// One node of a [`Sketch`].
#[derive(Clone, Debug)]
pub(super) struct Spot {
    pub(super) slot: u32,
    pub(super) vacancy: Vacancy,
    /// For each part, how many units fit if no other part is there. `None` if it may not be here.
    rooms: SmallVec<[Option<u32>; 2]>,
}

impl Spot {
    pub(super) fn room(&self, part: usize) -> u32 {
        self.rooms[part].unwrap_or(0)
    }

    pub(super) fn admits(&self, part: usize) -> bool {
        self.rooms[part].is_some()
    }

    pub(super) fn has_room(&self) -> bool {
        self.rooms.iter().any(|&room| room > Some(0))
    }
}

#[derive(Clone)]
pub(super) struct Sketch<'a> {
    books: &'a Books,
    parts: &'a [Part],
    scopes: SmallVec<[Scope; 1]>,
    spots: Vec<Spot>,
    by_slot: Map<u32, usize>,
    /// For each part, the sum of the spots' rooms.
    totals: SmallVec<[u64; 2]>,
}

impl<'a> Sketch<'a> {
    /// Those of `slots` that could ever hold a unit of `parts`, each with the vacancy that `of` gives.
    pub(super) fn new(
        books: &'a Books,
        parts: &'a [Part],
        slots: impl IntoIterator<Item = u32>,
        of: impl Fn(u32) -> Vacancy,
    ) -> Self {
        let scopes = parts.iter().map(|it| books.scope(&it.request, it.request.relax)).collect();
        let (spots, by_slot) = Default::default();
        let mut sketch = Self {
            books,
            parts,
            scopes,
            spots,
            by_slot,
            totals: parts.iter().map(|_| 0).collect(),
        };
        slots.into_iter().for_each(|slot| _ = sketch.add(slot, &of));
        sketch
    }

    /// The spot of `slot`, which is added if it is new and could ever hold a unit.
    pub(super) fn add(&mut self, slot: u32, of: impl Fn(u32) -> Vacancy) -> Option<usize> {
        if let Some(&spot) = self.by_slot.get(&slot) {
            return Some(spot);
        }
        let (live, spot) = (self.books.live(slot), self.spots.len());
        let admits = |(part, scope): (&Part, &Scope)| {
            scope
                .admits_by_place(slot, live, &part.request)
                .and_then(|()| live.idle_room(&part.request))
                .ok()
                .map(|_| 0)
        };
        let rooms: SmallVec<_> = self.parts.iter().zip(&self.scopes).map(admits).collect();
        rooms.iter().any(Option::is_some).then(|| {
            self.by_slot.insert(slot, spot);
            self.spots.push(Spot { slot, vacancy: of(slot), rooms });
            self.change(spot, |_| ());
            spot
        })
    }

    pub(super) fn books(&self) -> &'a Books {
        self.books
    }

    pub(super) fn parts(&self) -> &'a [Part] {
        self.parts
    }

    pub(super) fn spots(&self) -> &[Spot] {
        &self.spots
    }

    /// The spots that have room for a unit of some part.
    pub(super) fn roomy(&self) -> Vec<&Spot> {
        self.spots.iter().filter(|spot| spot.has_room()).collect()
    }

    /// Whether each part would fit if it were alone.
    pub(super) fn may_fit(&self) -> bool {
        self.parts.iter().zip(&self.totals).all(|(part, &room)| room >= part.units.into())
    }

    /// Frees what `claim` holds, and returns its spot if it is on one.
    pub(super) fn give(&mut self, claim: ClaimId) -> Option<usize> {
        let (books, claim) = (self.books, self.books.claim(claim)?);
        let spot = *self.by_slot.get(&claim.slot)?;
        self.change(spot, |vacancy| vacancy.give(books.live(claim.slot), claim));
        Some(spot)
    }

    /// Undoes [`give`](Self::give).
    pub(super) fn occupy(&mut self, claim: ClaimId) {
        if let Some(claim) = self.books.claim(claim)
            && let Some(&spot) = self.by_slot.get(&claim.slot)
        {
            self.change(spot, |vacancy| vacancy.occupy(claim));
        }
    }

    /// Takes up to `units` of a part on a spot, and says how many that was.
    pub(super) fn take(&mut self, spot: usize, part: usize, units: u32) -> u32 {
        let units = units.min(self.spots[spot].room(part));
        let (live, part) = (self.books.live(self.spots[spot].slot), &self.parts[part]);
        if units > 0 {
            self.change(spot, |vacancy| part.take(live, vacancy, units));
        }
        units
    }

    fn change(&mut self, spot: usize, change: impl FnOnce(&mut Vacancy)) {
        let Spot { slot, vacancy, rooms } = &mut self.spots[spot];
        change(vacancy);
        for ((room, total), part) in rooms.iter_mut().zip(&mut self.totals).zip(self.parts) {
            if let Some(room) = room {
                *total -= u64::from(*room);
                *room = part.room(self.books.live(*slot), vacancy);
                *total += u64::from(*room);
            }
        }
    }
}
