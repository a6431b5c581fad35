//! One binding when there are groups: the free slots are shared out, and each group fills its share.

use super::TaskScheduler;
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
    // A group that cannot use its share leaves it to the others, in the next round.
    while scheduler.workers[pool].free_slots() > 0 {
        let shares = share_out(scheduler, pool, freed, &mut claims);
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

/// Shares the pool's free slots out among the groups that have a turn.
fn share_out(
    scheduler: &mut TaskScheduler,
    pool: PoolKey,
    freed: &WorkerSet,
    claims: &mut OrderedMap<Sharer, Claims>,
) -> Vec<(Sharer, u64)> {
    let TaskScheduler { groups, ready, workers, tasks, .. } = scheduler;
    groups.count_loose();
    groups.share_out(workers[pool].free_slots(), |sharer| {
        let (own, mut slots) = (claims.entry(sharer).or_default(), 0);
        let is_new = !std::mem::replace(&mut own.has_queues, true);
        if is_new {
            ready[pool].queues_mut().wake_impatient(sharer, workers[pool].free_slots());
        }
        for key in ready[pool].queues().keys_of(sharer) {
            let mut lines = ready.lines(pool, key);
            slots += lines.queue.len() * u64::from(lines.needs.slots());
            if is_new {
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
        let (claimant, slots) = claim(scheduler, turn);
        scheduler.groups.count_loose();
        match (scheduler.groups.headroom(sharer) / slots).min(left.div_ceil(slots)) {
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

/// Whose turn it is, and how many slots one start would take.
fn claim(scheduler: &mut TaskScheduler, turn: Turn) -> (Sharer, u64) {
    match turn.claimant {
        Claimant::Tasks(queue, _) | Claimant::Newcomers(queue) | Claimant::Wider(queue) => {
            let needs = scheduler.ready.lines(turn.pool, queue).needs;
            (needs.group(), needs.slots().into())
        }
        Claimant::Gangs => scheduler.next_gang(turn.pool).map_or((None, 1), |gang| {
            let parts = scheduler.gangs[gang.who()].parts.values();
            (scheduler.group_of(gang.who()), parts.map(|part| part.slots).sum())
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
