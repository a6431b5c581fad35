//! One binding when there are groups: the free slots are shared out, and each group fills its share.

use super::TaskScheduler;
use crate::model::OrderedMap;
use crate::task::groups::Sharer;
use crate::task::keys::PoolKey;
use crate::task::ready::{Claimant, Turn, Turns};
use crate::task::workers::WorkerSet;

/// Serves `turns`, which are those of one pool, whose `freed` workers have gained room.
pub(super) fn bind(
    scheduler: &mut TaskScheduler,
    pool: PoolKey,
    mut turns: Turns,
    freed: &WorkerSet,
) {
    let mut by_sharer = OrderedMap::<Sharer, Turns>::default();
    while let Some(turn) = turns.pop() {
        by_sharer.entry(claim(scheduler, turn).0).or_default().add([turn]);
    }
    // A group that cannot use its share leaves it to the others, in the next round.
    while !by_sharer.is_empty() {
        scheduler.groups.count_loose();
        let mut wanted =
            OrderedMap::<Sharer, u64>::from_iter(by_sharer.keys().map(|&sharer| (sharer, 0)));
        for (needs, queue) in scheduler.ready[pool].queues() {
            wanted
                .entry(needs.group())
                .and_modify(|slots| *slots += queue.len() * u64::from(needs.slots()));
        }
        let wanted =
            Vec::from_iter(wanted.into_iter().map(|(sharer, slots)| (sharer, slots.max(1))));
        let shares = scheduler.groups.share_out(&wanted, scheduler.workers[pool].free_slots());
        if shares.is_empty() {
            break;
        }
        for (sharer, share) in shares {
            let mut own = by_sharer.swap_remove(&sharer).unwrap_or_default();
            fill(scheduler, (pool, sharer), share, &mut own, freed, &mut by_sharer);
            by_sharer.extend((!own.is_empty()).then_some((sharer, own)));
        }
    }
    for sharer in by_sharer
        .into_keys()
        .take_while(|_| scheduler.workers[pool].free_slots() > 0)
        .collect::<Vec<_>>()
    {
        hold_back(scheduler, pool, sharer);
    }
}

/// Starts a group's work until it has taken `share` slots. Its last task may take more.
fn fill(
    scheduler: &mut TaskScheduler,
    (pool, sharer): (PoolKey, Sharer),
    share: u64,
    turns: &mut Turns,
    freed: &WorkerSet,
    others: &mut OrderedMap<Sharer, Turns>,
) {
    let free = scheduler.workers[pool].free_slots();
    loop {
        let left = share.saturating_sub(free - scheduler.workers[pool].free_slots());
        let Some(turn) = (left > 0).then(|| turns.pop()).flatten() else { return };
        let (claimant, slots) = claim(scheduler, turn);
        scheduler.groups.count_loose();
        match (scheduler.groups.headroom(sharer) / slots).min(left.div_ceil(slots)) {
            // The next gang is another group's.
            _ if claimant != sharer => others.entry(claimant).or_default().add([turn]),
            0 => hold_back(scheduler, pool, sharer),
            most => scheduler.serve(turn, most as usize, turns, freed),
        }
    }
}

/// Whose turn it is, and how many slots one start would take.
fn claim(scheduler: &mut TaskScheduler, turn: Turn) -> (Sharer, u64) {
    match turn.claimant {
        Claimant::Tasks(queue, _) => {
            let needs = scheduler.ready.lines(turn.pool, queue).needs;
            (needs.group(), needs.slots().into())
        }
        Claimant::Gangs => scheduler.next_gang(turn.pool).map_or((None, 1), |gang| {
            let gang = &scheduler.gangs[gang.who()];
            (
                scheduler.tasks[gang.members[0]].needs.group(),
                gang.parts.values().map(|part| part.slots).sum(),
            )
        }),
    }
}

/// Notes that a limit keeps a group from room that is free, so that its lines are tried again.
fn hold_back(scheduler: &mut TaskScheduler, pool: PoolKey, sharer: Sharer) {
    let queues = scheduler.ready[pool].queues_mut().filter(|(needs, _)| needs.group() == sharer);
    queues.for_each(|(_, queue)| queue.try_everywhere());
    scheduler.pools.hold_back(pool);
}
