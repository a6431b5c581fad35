//! Who may reserve a pool's room: its first gang, or else the large task that is next for a slot.
//! A large task that waits for its group's maximum needs no reservation, and holds up only its group.

use super::TaskScheduler;
use crate::model::Time;
use crate::task::groups::Sharer;
use crate::task::keys::PoolKey;
use crate::task::needs::Needs;
use crate::task::ready::QueueKey;
use crate::task::reservation::{Reservation, heads, leading_gang};

/// The reservation that would be made in a pool, and from when.
#[inline(always)]
pub(super) fn claim(scheduler: &mut TaskScheduler, pool: PoolKey) -> Option<(Time, Reservation)> {
    if !Reservation::is_possible(&scheduler.ready[pool]) || scheduler.pools[pool].has_commands() {
        return None;
    }
    scheduler.groups.count_loose();
    of_gang(scheduler, pool).or_else(|| of_task(scheduler, pool))
}

/// How many more tasks with `needs` the limits allow, if the pool's reservation is kept.
pub(super) fn allowance(scheduler: &TaskScheduler, pool: PoolKey, needs: &Needs) -> u64 {
    match &scheduler.pools[pool].reservation {
        Some(held) if held.keeps_limit_from(needs, &scheduler.groups) => 0,
        _ => scheduler.groups.headroom(needs.group()) / u64::from(needs.slots()),
    }
}

/// Whether a queue must leave the slots under its group's maximum to the group's first task.
pub(super) fn must_yield(scheduler: &mut TaskScheduler, pool: PoolKey, queue: QueueKey) -> bool {
    let queues = scheduler.ready[pool].queues();
    if queues.large().is_empty() || !scheduler.groups.have_limits() {
        return false;
    }
    let needs = queues.get(queue).0.clone();
    of_group(scheduler, pool, needs.group()).is_some_and(|(from, claim)| {
        from <= scheduler.now
            && claim.waits_for_own_group()
            && claim.keeps_limit_from(&needs, &scheduler.groups)
    })
}

fn of_gang(scheduler: &mut TaskScheduler, pool: PoolKey) -> Option<(Time, Reservation)> {
    let collects = scheduler.collects(pool);
    let key = leading_gang(&scheduler.ready, pool, collects)?.position.who();
    let queues = scheduler.ready[pool].queues().keys();
    let heads = heads(&mut scheduler.ready, pool, queues);
    let (gang, group) = (&scheduler.gangs[key], scheduler.group_of(key));
    let (since, claim) =
        Reservation::for_gang(scheduler.ready.gang(key)?, gang.parts.get(&pool)?, group, &heads)?;
    let limit =
        scheduler.groups.limit_in_the_way(group, gang.parts.values().map(|it| it.slots).sum());
    Some((since + scheduler.config.reserve_after(), claim.under(limit)))
}

fn of_task(scheduler: &mut TaskScheduler, pool: PoolKey) -> Option<(Time, Reservation)> {
    if !scheduler.groups.are_in_use() {
        return of_group(scheduler, pool, None);
    }
    // The groups that it holds up soon have the fewest slots. If it yielded to them then, it would
    // never start.
    let holder = scheduler.pools[pool].reservation.as_ref().and_then(Reservation::waiting_group);
    let standing = holder.and_then(|group| of_group(scheduler, pool, group));
    standing.filter(|(_, it)| !it.waits_for_own_group()).or_else(|| of_next_group(scheduler, pool))
}

/// Only the group that is next for a slot may reserve, or one group's old tasks would take every share.
fn of_next_group(scheduler: &mut TaskScheduler, pool: PoolKey) -> Option<(Time, Reservation)> {
    let mut passed = None;
    let found = loop {
        let TaskScheduler { groups, ready, .. } = scheduler;
        let next = groups.share_out(1, |group| {
            let queues = ready[pool].queues().keys_of(group);
            u64::from(Some(group) != passed && !heads(ready, pool, queues).is_empty())
        });
        let Some(&(group, _)) = next.first() else { break None };
        match of_group(scheduler, pool, group) {
            Some((_, claim)) if claim.waits_for_own_group() => passed = Some(group),
            found => break found,
        }
    };
    scheduler.groups.ask_all_again();
    found
}

fn of_group(
    scheduler: &mut TaskScheduler,
    pool: PoolKey,
    group: Sharer,
) -> Option<(Time, Reservation)> {
    let queues = scheduler.ready[pool].queues().all_keys_of(group);
    let heads = heads(&mut scheduler.ready, pool, queues);
    let first = heads.iter().min_by_key(|(position, _)| position)?;
    let (since, claim) = Reservation::for_task(&scheduler.ready, first)?;
    let limit = scheduler.groups.limit_in_the_way(group, first.1.slots().into());
    Some((since + scheduler.config.reserve_after(), claim.under(limit)))
}
