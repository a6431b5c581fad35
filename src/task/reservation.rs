//! Keeps smaller tasks off the room that the gang or large task at the head of the line needs.
//!
//! Invariant: a pool has at most one reservation, and it holds up only work that was behind its holder
//! when it was made. It covers every worker that could serve, since any one of them may be busy for ever.

use super::gangs::Part;
use super::groups::{Groups, Sharer, SlotLimit};
use super::keys::{GangKey, PoolKey, TaskKey};
use super::needs::Needs;
use super::ready::{Position, Queue, QueueKey, Ready, Waiting, WaitingGang};
use super::workers::Worker;
use crate::model::{Locality, Time};

#[derive(Clone, Debug)]
pub(super) struct Reservation {
    /// With no gang there is one size, and any group's task with those needs may take the room.
    gang: Option<GangKey>,
    sizes: Vec<Needs>,
    slots: u64,
    /// The queues of large tasks that came before the holder.
    ahead: Vec<Needs>,
    /// Off from the holder's start until the next review.
    in_force: bool,
    /// The group of the work that made it.
    group: Sharer,
    /// The limit that the work waits for. Then it keeps the slots under that limit, and none on any worker.
    limit: Option<SlotLimit>,
}

/// The first task of a queue.
pub(super) type Head = (Position<TaskKey>, Needs);

impl Reservation {
    /// Whether a gang or a large task waits beside work that has other needs.
    #[inline]
    pub(super) fn is_possible(waiting: &Waiting) -> bool {
        let (queues, gangs) = (waiting.queues(), waiting.gangs().len());
        let has_large =
            || !queues.large().is_empty() || queues.watched().any(|(it, _)| it.is_large());
        // Calm queues of one size differ only in their groups.
        let are_alike = || {
            queues.large().len() + usize::from(queues.has_small()) < 2
                && queues.watched().next().is_none()
        };
        queues.keys().len() + gangs >= 2 && (gangs > 0 || (has_large() && !are_alike()))
    }

    /// The reservation that a gang may make, and since when it has waited. It may reserve if it is
    /// first in line, or if later tasks have overtaken it while those ahead of it wait for
    /// something else.
    pub(super) fn for_gang(
        gang: &WaitingGang,
        part: &Part,
        group: Sharer,
        heads: &[Head],
    ) -> Option<(Time, Self)> {
        let ahead = || heads.iter().filter(|(head, _)| head.is_ahead_of(gang.position));
        if !ahead().all(|(head, needs)| {
            gang.overtaken && (needs.is_large() || head.rank() == gang.position.rank())
        }) {
            return None;
        }
        let reservation = Self {
            gang: Some(gang.position.who()),
            sizes: part.sizes.keys().cloned().collect(),
            slots: part.slots,
            ahead: ahead().map(|(_, needs)| needs).filter(|it| it.is_large()).cloned().collect(),
            in_force: true,
            group,
            limit: None,
        };
        Some((gang.since, reservation))
    }

    /// The same for a task that is first in line.
    pub(super) fn for_task(ready: &Ready, (head, needs): &Head) -> Option<(Time, Self)> {
        let ((since, reach), slots) = (ready.wait_of(head.who()), needs.slots_of(u32::MAX).into());
        (needs.is_large() && reach.level == Locality::Anywhere).then(|| {
            (
                since,
                Self {
                    gang: None,
                    sizes: vec![needs.clone()],
                    slots,
                    ahead: Vec::new(),
                    in_force: true,
                    group: needs.group(),
                    limit: None,
                },
            )
        })
    }

    /// The same for work that waits for `limit`.
    pub(super) fn under(self, limit: Option<SlotLimit>) -> Self {
        Self { limit, ..self }
    }

    /// Whether the work waits for its own group's maximum.
    pub(super) fn waits_for_own_group(&self) -> bool {
        self.limit.is_some_and(|limit| !limit.is_shared)
    }

    /// Whether it keeps the slots under a limit from a task with `needs`.
    pub(super) fn keeps_limit_from(&self, needs: &Needs, groups: &Groups) -> bool {
        self.limit.is_some_and(|limit| groups.counts_against(needs.group(), limit))
            && self.binds(needs, None)
    }

    /// The group of the task that made it, until a holder starts.
    pub(super) fn waiting_group(&self) -> Option<Sharer> {
        (self.in_force && self.gang.is_none()).then_some(self.group)
    }

    /// Whether the two keep the same room from the same tasks.
    pub(super) fn keeps_the_same(&self, other: &Self) -> bool {
        let terms = |it: &Self| (it.gang.is_some(), it.slots, it.sizes.len(), it.limit);
        terms(self) == terms(other)
            && self.ahead == other.ahead
            && self.sizes.iter().zip(&other.sizes).all(|(own, other)| own.is_like(other))
    }

    /// Ends the reservation if the task that just started was its holder.
    pub(super) fn redeem(&mut self, needs: &Needs, gang: Option<GangKey>) {
        self.in_force &= !self.is_for(needs, gang);
    }

    /// How many of a worker's slots a task with `needs`, or a member of `gang`, must leave free.
    /// If workers are `exclusive`, each runs one task in its life.
    pub(super) fn slots_kept(
        &self,
        worker: &Worker,
        needs: &Needs,
        gang: Option<GangKey>,
        exclusive: bool,
    ) -> u32 {
        if self.limit.is_some() || !self.binds(needs, gang) {
            return 0;
        }
        let kept = |size: &Needs| {
            if exclusive || (size.devices().is_some() && needs.devices().is_some()) {
                worker.slots
            } else if worker.room.device_times(size) == 0 {
                // Slots are of no use to the holder until a device comes free.
                0
            } else {
                self.slots.min(worker.slots.into()) as u32
            }
        };
        self.sizes.iter().filter(|size| worker.could_run(size)).map(kept).max().unwrap_or(0)
    }

    fn binds(&self, needs: &Needs, gang: Option<GangKey>) -> bool {
        let is_ahead = gang.is_none() && self.ahead.contains(needs);
        self.in_force && !is_ahead && !self.is_for(needs, gang)
    }

    fn is_for(&self, needs: &Needs, gang: Option<GangKey>) -> bool {
        self.gang == gang && (gang.is_some() || self.sizes[0].is_like(needs))
    }
}

/// The first task of each of a pool's `queues` that has nothing in its way.
pub(super) fn heads(
    ready: &mut Ready,
    pool: PoolKey,
    queues: impl IntoIterator<Item = QueueKey>,
) -> Vec<Head> {
    let head = |key| {
        let mut lines = ready.lines(pool, key);
        lines
            .queue
            .outlook
            .obstacle()
            .is_none()
            .then(|| Some((lines.first(Queue::ALL)?, lines.needs.clone())))?
    };
    queues.into_iter().filter_map(head).collect()
}

/// The gang for which a pool's room may be kept: the first that its workers could hold. Where each
/// task uses up a worker, a gang only ever gets enough if it `collects` the new ones as they come.
pub(super) fn leading_gang(ready: &Ready, pool: PoolKey, collects: bool) -> Option<&WaitingGang> {
    match collects {
        true => ready.gangs_of(pool).next(),
        false => ready.other_gangs_of(pool).find(|gang| gang.outlook.obstacle().is_none()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::Key;
    use crate::task::Task;
    use crate::task::ready::tests::lined_up;
    use crate::task::workers::fleet_of;

    #[test]
    fn a_large_task_keeps_slots_only_on_workers_that_could_run_it() {
        let (mut ready, _) = lined_up([(Task::new(1).with_slots(3), &[][..]), (Task::new(2), &[])]);
        let heads = heads(&mut ready, Key::new(0), [Key::new(0)]);
        let (_, mut reservation) = Reservation::for_task(&ready, &heads[0]).unwrap();
        let (fleet, small) = (fleet_of(&[2, 8]), Needs::new(1, None));
        let kept = |held: &Reservation| {
            Vec::from_iter(fleet.iter().map(|(_, it)| held.slots_kept(it, &small, None, false)))
        };
        assert_eq!(kept(&reservation), [0, 3]);
        reservation.redeem(&Needs::new(3, None), None);
        assert_eq!(kept(&reservation), [0, 0]);
    }
}
