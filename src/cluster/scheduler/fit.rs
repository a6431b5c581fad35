//! Whether an ask has room now, and taking that room.

use super::ask::{Ask, Manner, Part};
use super::reservations::{Binding, Reservations};
use super::scene::Scene;
use super::seating::Seat;
use super::sketch::Sketch;
use super::takeovers::Takeovers;
use super::tenants::TenantKey;
use crate::cluster::books::{Books, LiveNode, MAX_UNITS, Vacancy};
use crate::cluster::placing::{Fences, Terms};
use crate::cluster::{ClaimId, Inventory};

/// The claims of each part of an ask.
pub(crate) type Claims = smallvec::SmallVec<[Vec<ClaimId>; 1]>;

/// What an ask must leave to others: all takers' seats, and some reservations.
#[derive(Clone, Copy)]
pub(super) struct Kept<'a> {
    pub(super) takeovers: &'a Takeovers,
    pub(super) reservations: &'a Reservations,
    pub(super) binding: Binding,
}

impl Fences for Kept<'_> {
    fn open(&self, slot: u32, live: &LiveNode) -> Option<Vacancy> {
        let spares = [self.takeovers.spare(slot), self.reservations.spare(slot, self.binding)];
        spares.into_iter().flatten().fold(None, |open, spare| {
            let mut open = open.unwrap_or_else(|| Vacancy::of(live));
            open.narrow(spare);
            Some(open)
        })
    }
}

impl Kept<'_> {
    pub(super) fn terms(&self, merge: Option<u32>) -> Terms<'_> {
        Terms { merge, fences: self.is_any().then_some(self) }
    }

    #[inline]
    fn is_any(&self) -> bool {
        self.binding != 0 || !self.takeovers.is_empty()
    }

    pub(super) fn vacancy(&self, slot: u32, live: &LiveNode) -> Vacancy {
        self.open(slot, live).unwrap_or_else(|| Vacancy::of(live))
    }

    #[inline]
    fn room(&self, slot: u32, live: &LiveNode, part: &Part) -> u64 {
        match (live.room(&part.request), part.merge) {
            (Err(_), _) => 0,
            (Ok(room), None) if !self.is_any() => room,
            (Ok(room), None) => {
                self.open(slot, live).map_or(room, |it| it.room(live, &part.request))
            }
            (Ok(_), Some(_)) => part.room(live, &self.vacancy(slot, live)).into(),
        }
    }
}

/// Whether counting units says that `ask` fits. Otherwise its members need seats.
pub(super) fn is_counted(ask: &Ask) -> bool {
    ask.span().is_free() && ask.parts.len() == 1 && !(ask.is_gang() && ask.parts[0].merge.is_some())
}

/// Whether an ask that [is counted](is_counted) has the least that is of use to it on one node.
pub(super) fn fits_on(books: &Books, ask: &Ask, kept: Kept<'_>, slot: u32) -> bool {
    let part = &ask.parts[0];
    books.get(slot).is_some_and(|live| {
        books.scope(&part.request, part.request.relax).admits(slot, live, &part.request).is_ok()
            && kept.room(slot, live, part).min(MAX_UNITS.into()) >= least(ask, part).into()
    })
}

fn least(ask: &Ask, part: &Part) -> u32 {
    if ask.is_gang() { part.units } else { 1 }
}

/// Enough of the nodes with room to seat `ask` if any can, or `None` if some part has too little room.
pub(super) fn roomy_nodes(books: &mut Books, ask: &Ask, kept: Kept<'_>) -> Option<Vec<u32>> {
    // A part that has as many nodes as the gang has members finds room whatever the others take.
    let members: u64 = ask.parts.iter().map(|part| u64::from(least(ask, part))).sum();
    let needs_all =
        !ask.span().is_free() || (ask.is_gang() && ask.parts.iter().any(|it| it.merge.is_some()));
    let limit = if needs_all { usize::MAX } else { members as usize };
    let mut slots = Vec::new();
    for part in &ask.parts {
        let scope = books.scope(&part.request, part.request.relax);
        let has_room = |slot, live: &LiveNode| {
            scope.admits(slot, live, &part.request).is_ok() && kept.room(slot, live, part) > 0
        };
        let first = slots.len();
        slots.extend(
            books
                .search(&scope, books.any_order(), &part.request, limit, has_room)
                .iter()
                .map(|it| it.1),
        );
        let rooms = slots[first..].iter().map(|&slot| kept.room(slot, books.live(slot), part));
        if rooms.fold(0, u64::saturating_add).min(MAX_UNITS.into()) < least(ask, part).into() {
            return None;
        }
    }
    Some(slots)
}

/// Seats for a gang, or for one unit of another ask, on `slots` with the vacancies that `of` gives.
pub(super) fn seats(
    scene: Scene<'_>,
    (tenant, ask): (Option<TenantKey>, &Ask),
    slots: Vec<u32>,
    of: impl Fn(u32) -> Vacancy,
) -> Option<Vec<Seat>> {
    let slots = match ask.manner {
        Manner::Beside(_) => scene.areas(ask, tenant, slots.into_iter()).concat(),
        _ => slots,
    };
    scene.domains.seat(&Sketch::new(scene.books, &ask.parts_to_plan(1), slots, of), ask.span())
}

/// Claims a whole gang where the placement policy says.
///
/// # Errors
/// This part could not be placed that way. Nothing is claimed.
pub(super) fn claim_by_policy(
    inventory: &mut Inventory,
    parts: &[Part],
    kept: Kept<'_>,
) -> Result<Claims, usize> {
    let mut all = Claims::new();
    for (index, part) in parts.iter().enumerate() {
        all.push(Vec::new());
        let placed =
            inventory.place(&part.request, part.units, kept.terms(part.merge), &mut all[index]);
        // A fence does not see what an earlier part has taken behind it.
        let books = &inventory.books;
        let is_fenced = |claim: &ClaimId| {
            books.claim(*claim).is_some_and(|it| kept.open(it.slot, books.live(it.slot)).is_some())
        };
        if placed < part.units || (index + 1 < parts.len() && all[index].iter().any(is_fenced)) {
            inventory.release_all(all.into_iter().flatten());
            return Err(index + usize::from(placed == part.units));
        }
    }
    Ok(all)
}

/// Claims `seats`, which were found in the vacancies that `of` gives. A node's seats are consecutive.
pub(super) fn claim_seats(
    books: &mut Books,
    parts: &[Part],
    seats: &[Seat],
    of: impl Fn(u32, &LiveNode) -> Vacancy,
) -> Claims {
    let mut all: Claims = parts.iter().map(|_| Vec::new()).collect();
    for seats in seats.chunk_by(|a, b| a.slot == b.slot) {
        let mut open = of(seats[0].slot, books.live(seats[0].slot));
        for &Seat { slot, part: index, units } in seats {
            let part = &parts[index];
            for _ in 0..part.claims_for(units) {
                all[index].push(books.take_within(slot, &part.request, 0, &mut open));
            }
            if let Some(&merged) = all[index].last().filter(|_| part.merge.is_some()) {
                let millicores = part.step() * u64::from(units - 1);
                books.grow(merged, millicores);
                open.take_millicores(millicores);
            }
        }
    }
    all
}

/// Whether all of `seats` are free now.
pub(super) fn are_free(books: &Books, parts: &[Part], seats: &[Seat]) -> bool {
    seats.chunk_by(|a, b| a.slot == b.slot).all(|seats| {
        let live = books.live(seats[0].slot);
        let mut free = Vacancy::of(live);
        !live.draining
            && seats.iter().all(|seat| {
                let fits = parts[seat.part].room(live, &free) >= seat.units;
                parts[seat.part].take(live, &mut free, if fits { seat.units } else { 0 });
                fits
            })
    })
}
