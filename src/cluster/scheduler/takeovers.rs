//! Room that preemption is freeing, and whom it is for.
//!
//! On each node, the seats of all takers fit in what is free and what is leaving. What they do not
//! need is the node's spare, and nobody else may take more than that.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::ask::{Part, Parts};
use super::lines::AskKey;
use super::seating::Seat;
use super::tenants::{TenantKey, Tenants, Tenure};
use crate::cluster::ClaimId;
use crate::cluster::books::{Books, Claim, Vacancy};
use crate::model::{Error, Map, OrderedSet, Time, agree};
use crate::share::{Amounts, QueueKey, QueueTree};

/// A seat that is kept for a taker.
#[derive(Clone, Copy, Debug)]
pub(super) struct Promise {
    pub(super) seat: Seat,
    pub(super) anchor: Option<QueueKey>,
}

#[derive(Debug)]
pub(super) struct Takeover {
    tenant: TenantKey,
    /// What is promised of each part.
    pub(super) parts: Parts,
    pub(super) promises: BTreeMap<u32, SmallVec<[Promise; 1]>>,
    /// When the grace of its last victim ends.
    pub(super) ready_at: Time,
}

/// A gang, or one claim of another tenant, in its grace time.
#[derive(Clone, Debug)]
pub(super) struct Victim {
    pub(super) tenant: TenantKey,
    pub(super) claims: Vec<ClaimId>,
    /// The taker, if it needs the victim's part of a limit or guarantee rather than its room.
    pub(super) frees_quota_for: Option<AskKey>,
}

#[derive(Debug, Default)]
struct Fenced {
    takers: SmallVec<[AskKey; 2]>,
    spare: Option<Vacancy>,
}

/// A set of takers with nodes. Each taker has its own short list, which is quicker than one large tree.
#[derive(Debug, Default)]
struct DueSeats(BTreeMap<AskKey, Vec<u32>>);

impl DueSeats {
    fn insert(&mut self, ask: AskKey, slot: u32) {
        let slots = self.0.entry(ask).or_default();
        if let Err(at) = slots.binary_search_by(|other| slot.cmp(other)) {
            slots.insert(at, slot);
        }
    }

    fn pop_first(&mut self) -> Option<(AskKey, u32)> {
        let mut first = self.0.first_entry()?;
        let seat = (*first.key(), first.get_mut().pop()?);
        if first.get().is_empty() {
            first.remove();
        }
        Some(seat)
    }
}

#[derive(Debug, Default)]
pub(super) struct Takeovers {
    by_ask: Map<AskKey, Takeover>,
    by_slot: Map<u32, Fenced>,
    /// At least the nodes that will have more room than now, once all has left and come.
    clearing: OrderedSet<u32>,
    /// The seats that may have come free.
    due: DueSeats,
    /// The seats that wait for a queue to fall below its limit.
    over_limit: Vec<(AskKey, u32)>,
    /// By the time of the kill, and then in the order in which they were chosen.
    victims: BTreeMap<(Time, u64), Victim>,
    warned: u64,
    /// The kill times of victims that were spared only to be decided anew. One that is chosen again
    /// keeps its time, or each change of settings would put its eviction off.
    former_kills: Map<ClaimId, Time>,
}

impl Takeovers {
    pub(super) fn get(&self, ask: AskKey) -> Option<&Takeover> {
        self.by_ask.get(&ask)
    }

    /// What the seats of `ask` count as in its queue.
    pub(super) fn promised(&self, ask: AskKey, tree: &mut QueueTree) -> Amounts {
        let mut promised = Amounts::default();
        self.get(ask)
            .iter()
            .flat_map(|it| &it.parts)
            .for_each(|part| promised.add(&part.total(tree)));
        promised
    }

    /// In the order of their keys.
    pub(super) fn takers(&self) -> Vec<AskKey> {
        let mut takers = Vec::from_iter(self.by_ask.keys().copied());
        takers.sort_unstable();
        takers
    }

    /// A node on which a seat is kept for `tenant`.
    pub(super) fn a_seat_of(&self, tenant: TenantKey) -> Option<u32> {
        let own = self.by_ask.iter().filter(|(_, it)| it.tenant == tenant);
        own.min_by_key(|&(&ask, _)| ask)?.1.promises.keys().next().copied()
    }

    pub(super) fn takers_on(&self, slot: u32) -> &[AskKey] {
        self.by_slot.get(&slot).map_or(&[], |fenced| &fenced.takers)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.by_slot.is_empty()
    }

    /// What the takers on a node do not need, if there are any.
    pub(super) fn spare(&self, slot: u32) -> Option<&Vacancy> {
        self.by_slot.get(&slot)?.spare.as_ref()
    }

    /// What a node will have free once all that leaves has left, and its takers have come.
    pub(super) fn settled(&self, books: &Books, tenants: &Tenants, slot: u32) -> Vacancy {
        self.spare(slot).cloned().unwrap_or_else(|| without_leaving(books, tenants, slot))
    }

    /// Notes that a node may have become one of those that are [clearing](Self::clearing).
    pub(super) fn note_may_clear(&mut self, slot: u32) {
        self.clearing.insert(slot);
    }

    /// The nodes whose [settled](Self::settled) room is in some way more than they have free now.
    pub(super) fn clearing(&mut self, books: &Books, tenants: &Tenants) -> Vec<u32> {
        let mut clearing = std::mem::take(&mut self.clearing);
        clearing.retain(|&slot| {
            books.get(slot).is_some_and(|live| {
                !self.settled(books, tenants, slot).is_within(&Vacancy::of(live))
            })
        });
        self.clearing = clearing;
        self.clearing.iter().copied().collect()
    }

    /// Adds seats for `ask`. Each of their slots must be [refreshed](Self::refresh).
    pub(super) fn promise(
        &mut self,
        (tenant, ask): (TenantKey, AskKey),
        parts: &Parts,
        promises: impl IntoIterator<Item = Promise>,
        ready_at: Time,
    ) {
        let takeover = self.by_ask.entry(ask).or_insert_with(|| {
            let mut parts = parts.clone();
            parts.iter_mut().for_each(|part| part.units = 0);
            Takeover { tenant, parts, promises: BTreeMap::new(), ready_at }
        });
        takeover.ready_at = ready_at.max(takeover.ready_at);
        for promise in promises {
            let Seat { slot, part, units } = promise.seat;
            takeover.parts[part].units += units;
            takeover.promises.entry(slot).or_default().push(promise);
            let takers = &mut self.by_slot.entry(slot).or_default().takers;
            if !takers.contains(&ask) {
                takers.push(ask);
            }
        }
    }

    /// Takes back up to `units` of the seats of `ask` on a node, the first first. The slot must be
    /// [refreshed](Self::refresh).
    pub(super) fn withdraw(&mut self, ask: AskKey, slot: u32, mut units: u32) {
        let Some(takeover) = self.by_ask.get_mut(&ask) else { return };
        let Some(promises) = takeover.promises.get_mut(&slot) else { return };
        self.clearing.insert(slot);
        promises.retain(|Promise { seat, .. }| {
            let taken = units.min(seat.units);
            (units, seat.units) = (units - taken, seat.units - taken);
            takeover.parts[seat.part].units -= taken;
            seat.units > 0
        });
        if promises.is_empty() {
            takeover.promises.remove(&slot);
            self.by_slot.entry(slot).or_default().takers.retain(|taker| *taker != ask);
        }
        if takeover.promises.is_empty() {
            self.by_ask.remove(&ask);
        }
    }

    /// Works out a node's spare anew, and has its takers look at their seats.
    ///
    /// # Errors
    /// The seats of this taker no longer fit.
    pub(super) fn refresh(
        &mut self,
        books: &Books,
        tenants: &Tenants,
        slot: u32,
    ) -> Result<(), AskKey> {
        let Some(fenced) = self.by_slot.get(&slot) else { return Ok(()) };
        if fenced.takers.is_empty() {
            self.by_slot.remove(&slot);
            return Ok(());
        }
        let spare = self.seat_takers(books, slot, without_leaving(books, tenants, slot), None)?;
        self.by_slot.entry(slot).or_default().spare = Some(spare);
        self.wake(books, slot);
        Ok(())
    }

    /// Does for [`refresh`](Self::refresh) when the node's spare is known to be as it was.
    pub(super) fn keep_spare(&mut self, books: &Books, slot: u32) {
        match self.takers_on(slot) {
            [] => _ = self.by_slot.remove(&slot),
            _ => self.wake(books, slot),
        }
    }

    /// Has those takers on a node look at their seats that it has any room for now.
    pub(super) fn wake(&mut self, books: &Books, slot: u32) {
        for &ask in self.by_slot.get(&slot).into_iter().flat_map(|fenced| &fenced.takers) {
            let mut parts = self.by_ask[&ask].parts.iter();
            if parts.any(|part| books.live(slot).room(&part.request).is_ok()) {
                self.due.insert(ask, slot);
            }
        }
    }

    /// Whether the takers on a node would still fit if the claims in `staying`, which are due to
    /// leave it, stayed.
    pub(super) fn fit_beside(&self, books: &Books, tenants: &Tenants, staying: &[&Claim]) -> bool {
        let is_needed = |spare: &Vacancy| !staying[0].resources.fits_within(spare.free());
        if self.spare(staying[0].slot).is_some_and(is_needed) {
            return false;
        }
        let mut vacancy = without_leaving(books, tenants, staying[0].slot);
        staying.iter().for_each(|claim| vacancy.occupy(claim));
        self.seat_takers(books, staying[0].slot, vacancy, None).is_ok()
    }

    /// Whether all takers would fit if `victims` left too, and `ask` had these `seats` as well.
    ///
    /// The search for victims cannot tell. Each share goes on the fullest device that has room, so
    /// more room on one device can move the earlier takers' shares into the new one's way.
    pub(super) fn would_fit(
        &self,
        (books, tenants): (&Books, &Tenants),
        victims: impl Iterator<Item = ClaimId>,
        (ask, parts, seats): (AskKey, &[Part], &[Seat]),
    ) -> bool {
        let has_devices = |slot| !books.live(slot).pool.devices().is_empty();
        let mut nodes = BTreeMap::<u32, (Vec<&Claim>, Vec<Seat>)>::new();
        for claim in victims.filter_map(|it| books.claim(it)).filter(|it| has_devices(it.slot)) {
            nodes.entry(claim.slot).or_default().0.push(claim);
        }
        for seat in seats.iter().filter(|it| has_devices(it.slot)) {
            nodes.entry(seat.slot).or_default().1.push(*seat);
        }
        nodes.into_iter().all(|(slot, (leaving, seats))| {
            let mut vacancy = without_leaving(books, tenants, slot);
            leaving.into_iter().for_each(|claim| vacancy.give(books.live(slot), claim));
            self.seat_takers(books, slot, vacancy, Some((ask, parts, &seats))).is_ok()
        })
    }

    /// What the takers on a node leave of `vacancy`, or the first that does not fit. `more` are
    /// seats there that an ask is about to be promised.
    fn seat_takers(
        &self,
        books: &Books,
        slot: u32,
        mut vacancy: Vacancy,
        more: Option<(AskKey, &[Part], &[Seat])>,
    ) -> Result<Vacancy, AskKey> {
        let mut take = |ask, part: &Part, units| {
            let fits = part.room(books.live(slot), &vacancy) >= units;
            fits.then(|| part.take(books.live(slot), &mut vacancy, units)).ok_or(ask)
        };
        let takers = self.takers_on(slot);
        let newcomer = more.map(|(ask, ..)| ask).filter(|ask| !takers.contains(ask));
        for ask in takers.iter().copied().chain(newcomer) {
            if let Some(Takeover { parts, promises, .. }) = self.get(ask) {
                let mut seats = promises.get(&slot).into_iter().flatten().map(|it| it.seat);
                seats.try_for_each(|seat| take(ask, &parts[seat.part], seat.units))?;
            }
            if let Some((_, parts, seats)) = more.filter(|(own, ..)| *own == ask) {
                seats.iter().try_for_each(|seat| take(ask, &parts[seat.part], seat.units))?;
            }
        }
        Ok(vacancy)
    }

    /// Works out each node's spare anew, and compares.
    pub(super) fn audit(&self, books: &Books, tenants: &Tenants) -> Result<(), Error> {
        self.by_slot.iter().try_for_each(|(&slot, fenced)| {
            let spare =
                self.seat_takers(books, slot, without_leaving(books, tenants, slot), None).ok();
            agree("a node's spare", &fenced.spare, &spare)
        })
    }

    pub(super) fn has_due(&self) -> bool {
        !self.due.0.is_empty()
    }

    /// A taker and a node on which its seats may have come free.
    pub(super) fn pop_due(&mut self) -> Option<(AskKey, u32)> {
        let is_kept = |(ask, slot): &(AskKey, u32)| {
            self.by_ask.get(ask).is_some_and(|it| it.promises.contains_key(slot))
        };
        std::iter::from_fn(|| self.due.pop_first()).find(is_kept)
    }

    pub(super) fn await_limit(&mut self, ask: AskKey, slot: u32) {
        self.over_limit.push((ask, slot));
    }

    /// Notes that some queue holds less.
    #[inline]
    pub(super) fn ease_limits(&mut self) {
        self.over_limit.drain(..).for_each(|(ask, slot)| self.due.insert(ask, slot));
    }

    pub(super) fn warn(&mut self, victim: Victim, kill_at: Time) {
        self.warned += 1;
        self.victims.insert((kill_at, self.warned), victim);
    }

    /// Each victim with the time of its kill, earliest first.
    pub(super) fn victims(&self) -> impl Iterator<Item = ((Time, u64), &Victim)> {
        self.victims.iter().map(|(key, victim)| (*key, victim))
    }

    pub(super) fn victim(&self, key: (Time, u64)) -> Option<&Victim> {
        self.victims.get(&key)
    }

    /// Notes the kill time of a victim that is about to be spared, and may be chosen again at once.
    pub(super) fn remember_kill(&mut self, key: (Time, u64)) {
        let claims = self.victims.get(&key).into_iter().flat_map(|victim| &victim.claims);
        self.former_kills.extend(claims.map(|&claim| (claim, key.0)));
    }

    /// When `claims` were to be killed, if they all were.
    pub(super) fn former_kill(&self, claims: &[ClaimId]) -> Option<Time> {
        claims.iter().try_fold(Time::ZERO, |at, claim| Some(at.max(*self.former_kills.get(claim)?)))
    }

    /// Call it once all is decided: a victim that is still spared then has been let off.
    #[inline]
    pub(super) fn forget_kills(&mut self) {
        self.former_kills.clear();
    }

    pub(super) fn remove_victim(&mut self, key: (Time, u64)) -> Option<Victim> {
        self.victims.remove(&key)
    }
}

fn without_leaving(books: &Books, tenants: &Tenants, slot: u32) -> Vacancy {
    let live = books.live(slot);
    let mut vacancy = Vacancy::of(live);
    for (id, claim) in books.claims_on(slot).take_while(|_| tenants.is_any_leaving()) {
        if tenants.holding(id).tenure != Tenure::Staying {
            vacancy.give(live, claim);
        }
    }
    vacancy
}
