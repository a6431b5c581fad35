//! What the step finds out by reading several components together.

use super::TaskScheduler;
use crate::task::UnplaceableReason;
use crate::task::gangs::Gangs;
use crate::task::keys::{GangKey, PoolKey};
use crate::task::outlook::Obstacle;
use crate::task::placement::Capacity;
use crate::task::pools::Pool;
use crate::task::ready::Ready;
use crate::task::scaling::Findings;
use crate::task::workers::Fleet;

/// What keeps the workers from holding a gang, if anything does, and a number that rises as they come
/// nearer to it.
pub(super) fn gang_obstacle(scheduler: &TaskScheduler, key: GangKey) -> (u64, Option<Obstacle>) {
    let (mut progress, mut obstacles) = (0, Vec::new());
    for (&pool, part) in &scheduler.gangs[key].parts {
        let (supply, fleet) = (scheduler.pools[pool].supply(), &scheduler.workers[pool]);
        let mut meet = |reason, for_good| {
            obstacles.push(supply.obstacle(reason, for_good, scheduler.now, &scheduler.config))
        };
        if supply.container.is_some() {
            for reason in part.sizes.keys().filter_map(|size| supply.for_commands(size, fleet)) {
                meet(reason.clone(), reason == UnplaceableReason::TooLarge);
            }
            continue;
        }
        // Counting spares a seating at each arrival, until there are enough workers to try.
        let seating = scheduler.seating(key);
        let space = (seating.space_of)(pool);
        let (have, need) = (space.supply(), space.need(part));
        progress += have.min(need);
        let capacity = if have < need {
            Capacity::Short { seated: 0, proven: true }
        } else {
            seating.capacity(pool)
        };
        let Capacity::Short { seated, proven } = capacity else {
            progress += part.sizes.values().sum::<u64>();
            continue;
        };
        progress += seated as u64;
        // A worker that is drained may be resumed, and one that is missing may come.
        let is_complete = fleet.draining().is_empty() && !supply.may_grow(fleet);
        match fleet.len() {
            0 => meet(UnplaceableReason::NoWorkers, false),
            _ => meet(UnplaceableReason::GangTooLarge, proven && is_complete),
        }
    }
    (progress, obstacles.into_iter().min_by_key(|(_, deadline)| *deadline))
}

pub(super) fn findings<'a>(
    pool: &Pool,
    key: PoolKey,
    ready: &Ready,
    gangs: &'a Gangs,
    fleet: &Fleet,
) -> Findings<'a> {
    let first = ready.gangs_of(key).next();
    let stranded =
        ready[key].queues().watched().filter(|(_, queue)| queue.outlook.wants_new_worker());
    let mut exchanged =
        stranded.filter_map(|(needs, _)| pool.supply().worth_exchanging(needs, fleet));
    Findings {
        first_gang: first.and_then(|gang| gangs[gang.position.who()].parts.get(&key)),
        gang_is_short: first.is_some_and(|gang| gang.outlook.obstacle().is_some()),
        exchanged: exchanged.next(),
        ..Findings::default()
    }
}
