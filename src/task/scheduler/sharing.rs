//! One binding when there are groups: the free slots are shared out, and each group fills its share.

use super::{TaskScheduler, reserving};
use crate::model::OrderedMap;
use crate::task::groups::Sharer;
use crate::task::keys::PoolKey;
use crate::task::ready::{Claimant, Turn, Turns};
use crate::task::workers::WorkerSet;

/// What a group could start in this binding.
#[derive(Default)]
struct Claims {
    turns: Turns,
    /// Whether its queues have been given their turns. That waits until it is next for a slot, so
    /// that the groups which get none cost nothing.
    has_queues: bool,
}

/// Serves one pool, whose `freed` workers have gained room. `gang` is the turn of its first gang.
pub(super) fn bind(
    scheduler: &mut TaskScheduler,
    pool: PoolKey,
    gang: Option<Turn>,
    freed: &WorkerSet,
) {
    let mut claims = OrderedMap::<Sharer, Claims>::default();
    if let Some(turn) = gang {
        claims.entry(claim(scheduler, turn).0).or_default().turns.add([turn]);
    }
    scheduler.workers[pool].count_room(scheduler.ready[pool].queues().large().keys());
    // A group that cannot use its share leaves it to the others, in the next round.
    while let slots @ 1.. = usable_slots(scheduler, pool, gang.is_some()) {
        let shares = share_out(scheduler, (pool, slots), freed, &mut claims);
        if shares.is_empty() {
            let held_back = claims.iter().filter(|(_, it)| !it.turns.is_empty());
            held_back.for_each(|(&sharer, _)| hold_back(scheduler, pool, sharer));
            break;
        }
        for (sharer, share) in shares {
            let mut own = std::mem::take(&mut claims[&sharer].turns);
            fill(scheduler, (pool, sharer), share, &mut own, freed, &mut claims);
            claims[&sharer].turns = own;
        }
    }
    scheduler.groups.ask_all_again();
}

/// How many of a pool's free slots the waiting work could take at most. If all were shared out where
/// devices are scarcer than slots, the first group's share would cover every device.
fn usable_slots(scheduler: &TaskScheduler, pool: PoolKey, has_gang: bool) -> u64 {
    let (fleet, queues) = (&scheduler.workers[pool], scheduler.ready[pool].queues());
    if has_gang || queues.has_small() {
        return fleet.free_slots();
    }
    let by_size =
        queues.large().keys().map(|size| Some(fleet.room_for(size)? * u64::from(size.slots())));
    by_size.sum::<Option<u64>>().unwrap_or(u64::MAX).min(fleet.free_slots())
}

/// Shares `free` slots of a pool out among the groups that have a turn.
fn share_out(
    scheduler: &mut TaskScheduler,
    (pool, free): (PoolKey, u64),
    freed: &WorkerSet,
    claims: &mut OrderedMap<Sharer, Claims>,
) -> Vec<(Sharer, u64)> {
    let TaskScheduler { groups, ready, workers, tasks, .. } = scheduler;
    groups.count_loose();
    groups.share_out(free, |sharer| {
        let (own, mut slots) = (claims.entry(sharer).or_default(), 0);
        let is_new = !std::mem::replace(&mut own.has_queues, true);
        if is_new {
            ready[pool].queues_mut().wake_impatient(sharer, workers[pool].free_slots());
        }
        for key in ready[pool].queues().keys_of(sharer) {
            let mut lines = ready.lines(pool, key);
            let room = workers[pool].room_for(lines.needs).unwrap_or(u64::MAX);
            slots += lines.queue.len().min(room) * u64::from(lines.needs.slots());
            if is_new && room > 0 {
                lines.add_turns((&workers[pool], freed), tasks, &mut own.turns);
            }
        }
        if own.turns.is_empty() { 0 } else { slots.max(1) }
    })
}

/// Starts a group's work until it has taken `share` slots. Its last task may take more.
fn fill(
    scheduler: &mut TaskScheduler,
    (pool, sharer): (PoolKey, Sharer),
    share: u64,
    turns: &mut Turns,
    freed: &WorkerSet,
    others: &mut OrderedMap<Sharer, Claims>,
) {
    let free = scheduler.workers[pool].free_slots();
    loop {
        let left = share.saturating_sub(free - scheduler.workers[pool].free_slots());
        let Some(turn) = (left > 0).then(|| turns.pop()).flatten() else { return };
        scheduler.groups.count_loose();
        let (claimant, slots, allowed) = claim(scheduler, turn);
        match allowed.min(left.div_ceil(slots)) {
            // The next gang is another group's.
            _ if claimant != sharer => {
                others.entry(claimant).or_default().turns.add([turn]);
                scheduler.groups.ask_all_again();
            }
            0 => hold_back(scheduler, pool, sharer),
            most => scheduler.serve(turn, most as usize, turns, freed),
        }
    }
}

/// Whose turn it is, how many slots one start would take, and how many starts the limits allow.
fn claim(scheduler: &mut TaskScheduler, turn: Turn) -> (Sharer, u64, u64) {
    match turn.claimant {
        Claimant::Tasks(queue, _) | Claimant::Newcomers(queue) | Claimant::Wider(queue) => {
            let must_yield = reserving::must_yield(scheduler, turn.pool, queue);
            let (needs, _) = scheduler.ready[turn.pool].queues().get(queue);
            let allowed =
                if must_yield { 0 } else { reserving::allowance(scheduler, turn.pool, needs) };
            (needs.group(), needs.slots().into(), allowed)
        }
        Claimant::Gangs => scheduler.next_gang(turn.pool).map_or((None, 1, 1), |gang| {
            let (parts, group) =
                (scheduler.gangs[gang.who()].parts.values(), scheduler.group_of(gang.who()));
            let slots = parts.map(|part| part.slots).sum();
            (group, slots, scheduler.groups.headroom(group) / slots)
        }),
    }
}

/// Notes that a limit keeps a group from room that is free, so that its lines are tried again.
fn hold_back(scheduler: &mut TaskScheduler, pool: PoolKey, sharer: Sharer) {
    for key in scheduler.ready[pool].queues().keys_of(sharer) {
        scheduler.ready.lines(pool, key).queue.try_everywhere();
    }
    scheduler.pools.hold_back(pool);
}
