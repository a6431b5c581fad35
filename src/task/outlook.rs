//! Whether any worker could run a queue's tasks or a gang, and when to give up if none could.
//!
//! Invariant: an outlook is as of one epoch of the workers, and is worked out again only when that
//! changes. While the work stays stuck, its deadline does not move away.

use std::sync::Arc;
use std::time::Duration;

use super::keys::WorkerKey;
use super::needs::{Avoid, Needs};
use super::workers::{Duty, Fleet, Scope};
use super::{ScalingConfig, TaskConfig, UnplaceableReason};
use crate::model::{Resources, Time};

/// How long work waits for a maximum of zero to be raised, unless the caller has set a timeout.
const NO_WORKER_ALLOWED: Duration = Duration::from_secs(600);

/// Whether a pool can get more workers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Supply<'a> {
    /// `None` if it has just the workers that the caller adds.
    pub(super) scaling: Option<&'a ScalingConfig>,
    /// Why the caller said that it cannot.
    pub(super) unservable: Option<&'a Arc<str>>,
    /// In a pool of commands, what each one's container has.
    pub(super) container: Option<&'a Resources>,
}

/// What is in the way, and when to give up. That is never, unless it is known to be for good.
pub(super) type Obstacle = (UnplaceableReason, Time);

impl Supply<'_> {
    /// The obstacle to report for work that is stuck for `reason` from `now` on.
    pub(super) fn obstacle(
        self,
        reason: UnplaceableReason,
        for_good: bool,
        now: Time,
        config: &TaskConfig,
    ) -> Obstacle {
        let soon = now + config.unplaceable_timeout();
        match (self.unservable, config.no_worker_timeout()) {
            (Some(why), _) => (UnplaceableReason::Unservable(why.clone()), soon),
            _ if for_good => (reason, soon),
            (_, Duration::MAX) if self.scaling.is_some_and(|it| it.max() == 0) => {
                (reason, now + NO_WORKER_ALLOWED)
            }
            (_, wait) => (reason, now + wait),
        }
    }

    /// Whether more workers may come than `fleet` has.
    pub(super) fn may_grow(self, fleet: &Fleet) -> bool {
        self.unservable.is_none() && self.scaling.is_some_and(|scaling| fleet.len() < scaling.max())
    }

    /// Whether work that the present workers cannot hold may wait for more without any deadline.
    pub(super) fn is_patient(self, fleet: &Fleet, config: &TaskConfig) -> bool {
        self.may_grow(fleet) && config.no_worker_timeout() == Duration::MAX
    }

    /// Whether nothing is in the way of tasks of this `size` that have never failed.
    pub(super) fn serves(self, size: &Needs, fleet: &Fleet) -> bool {
        assess(size, fleet, self).1.is_none()
    }

    /// What keeps commands with `needs` from running.
    pub(super) fn for_commands(self, needs: &Needs, fleet: &Fleet) -> Option<UnplaceableReason> {
        match self.container.is_some_and(|size| needs.fits_container(size)) {
            true => (fleet.len() == 0 || self.unservable.is_some())
                .then_some(UnplaceableReason::NoWorkers),
            false => Some(UnplaceableReason::TooLarge),
        }
    }

    /// A worker on which tasks with `needs` have failed, and that is worth exchanging for a new one.
    /// It has done nothing of use, and is not one of those that are kept warm.
    pub(super) fn worth_exchanging(self, needs: &Needs, fleet: &Fleet) -> Option<WorkerKey> {
        let usable = fleet.usable(Scope::Everywhere);
        self.scaling.filter(|it| self.unservable.is_none() && usable.len() > it.min() as usize)?;
        usable.iter().find(|&key| {
            fleet[key].is_idle()
                && !fleet[key].proven
                && needs.avoids(fleet[key].site(), Avoid::Workers)
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Outlook {
    epoch: Option<u64>,
    obstacle: Option<Obstacle>,
    avoid: Avoid,
    /// When retries stop passing over the sites where they failed.
    avoid_until: Option<Time>,
    /// Whether the tasks have failed on every worker that fits them, and another can be had.
    wants_new_worker: bool,
    /// The nearest that the workers have come to holding a gang during this wait.
    best_progress: u64,
}

impl Outlook {
    /// Brings the outlook of a queue up to date, and returns whether its tasks avoid other sites now.
    /// `wished` is the worker that they want, if it is in the fleet.
    pub(super) fn review_queue(
        &mut self,
        now: Time,
        needs: &Needs,
        (fleet, wished): (&Fleet, Option<WorkerKey>),
        supply: Supply<'_>,
        config: &TaskConfig,
    ) -> bool {
        let patience_is_over = self.avoid_until.is_some_and(|until| until <= now);
        if self.is_as_of(fleet.epoch()) && !(patience_is_over && self.avoid != Avoid::Nothing) {
            return false;
        }
        let (mut avoid, reason) = match (
            needs.wish(),
            wished.map(|key| &fleet[key]).filter(|it| it.duty == Duty::Usable),
        ) {
            (Some(wish), None) if wish.is_required => {
                (Avoid::Nothing, Some(UnplaceableReason::WorkerGone(wish.worker)))
            }
            (Some(wish), Some(worker)) if wish.is_required => {
                (Avoid::Nothing, (!worker.could_run(needs)).then_some(UnplaceableReason::TooLarge))
            }
            (Some(_), Some(worker)) if worker.could_run(needs) && !patience_is_over => {
                (Avoid::Hosts, None)
            }
            (None, _) if !patience_is_over => assess(needs, fleet, supply),
            _ => (Avoid::Nothing, assess(&needs.size(), fleet, supply).1),
        };
        self.wants_new_worker = reason == Some(UnplaceableReason::FailedEverywhere);
        let reason = reason.filter(|_| !self.wants_new_worker);
        if self.wants_new_worker
            && !supply.may_grow(fleet)
            && supply.worth_exchanging(needs, fleet).is_none()
        {
            // No other worker can be had, so a retry in place is the only chance.
            (avoid, self.wants_new_worker) = (Avoid::Nothing, false);
        }
        let for_good =
            matches!(reason, Some(UnplaceableReason::TooLarge | UnplaceableReason::WorkerGone(_)));
        self.update(
            fleet.epoch(),
            reason.map(|reason| supply.obstacle(reason, for_good, now, config)),
        );
        std::mem::replace(&mut self.avoid, avoid) != avoid
    }

    /// Records how near the workers of `epoch` are to holding a gang.
    pub(super) fn review_gang(&mut self, epoch: u64, progress: u64, obstacle: Option<Obstacle>) {
        if progress > self.best_progress {
            // Workers are still coming, so the wait for them starts afresh.
            (self.best_progress, self.obstacle) = (progress, None);
        }
        self.update(epoch, obstacle);
    }

    fn update(&mut self, epoch: u64, found: Option<Obstacle>) {
        use UnplaceableReason::{NoWorkers, TooLarge, Unservable};
        self.epoch = Some(epoch);
        self.obstacle = match (self.obstacle.take(), found) {
            // The workers were released because they were too small, so keep that as the reason.
            (Some(old @ (TooLarge, _)), Some((NoWorkers, _))) => Some(old),
            // The profile can be served again, so its workers get the full time to come.
            (Some((Unservable(_), _)), Some(new)) if !matches!(new.0, Unservable(_)) => Some(new),
            (Some((_, old)), Some((reason, new))) if new < Time::MAX => {
                Some((reason, old.min(new)))
            }
            (_, found) => found,
        };
    }

    /// The reason to fail work with, if the deadline has passed. It then moves to `next`.
    pub(super) fn take_due(&mut self, now: Time, next: Time) -> Option<UnplaceableReason> {
        let (reason, deadline) = self.obstacle.as_mut().filter(|(_, deadline)| *deadline <= now)?;
        *deadline = next;
        Some(reason.clone())
    }

    /// Whether the tasks could run and keep away from where they failed, with no end to that yet.
    pub(super) fn avoids_without_limit(&self) -> bool {
        self.avoid != Avoid::Nothing && self.avoid_until.is_none() && self.obstacle.is_none()
    }

    pub(super) fn limit_avoidance(&mut self, until: Time) {
        self.avoid_until = Some(until);
    }

    pub(super) fn wants_new_worker(&self) -> bool {
        self.wants_new_worker
    }

    pub(super) fn is_as_of(&self, epoch: u64) -> bool {
        self.epoch == Some(epoch)
    }

    pub(super) fn avoid(&self) -> Avoid {
        self.avoid
    }

    /// When the tasks stop avoiding where they failed, if they still do.
    pub(super) fn avoid_until(&self) -> Option<Time> {
        self.avoid_until.filter(|_| self.avoid != Avoid::Nothing)
    }

    pub(super) fn obstacle(&self) -> Option<&Obstacle> {
        self.obstacle.as_ref()
    }

    pub(super) fn reason(&self) -> Option<&UnplaceableReason> {
        self.obstacle.as_ref().map(|(reason, _)| reason)
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.obstacle.as_ref().map(|&(_, deadline)| deadline)
    }
}

/// How far tasks with `needs` can keep from where they failed, and what keeps them from running at all.
fn assess(needs: &Needs, fleet: &Fleet, supply: Supply<'_>) -> (Avoid, Option<UnplaceableReason>) {
    if supply.container.is_some() {
        return (Avoid::Hosts, supply.for_commands(needs, fleet));
    }
    let usable = fleet.usable(Scope::Everywhere);
    let serves = |avoid| {
        usable
            .iter()
            .any(|key| fleet[key].could_run(needs) && !needs.avoids(fleet[key].site(), avoid))
    };
    if serves(Avoid::Hosts) {
        return (Avoid::Hosts, None);
    }
    let has_failed = !needs.failed_on().is_empty();
    let grows = supply.scaling.is_some() && supply.unservable.is_none();
    let replaced = || grows && fleet.draining().iter().any(|key| fleet[key].could_run(needs));
    // Tasks that never failed keep their default, which spares a pass over their lines.
    let avoid = if has_failed { Avoid::Workers } else { Avoid::Hosts };
    let reason = match has_failed {
        true if serves(Avoid::Workers) => None,
        true if serves(Avoid::Nothing) => Some(UnplaceableReason::FailedEverywhere),
        _ if replaced() => None,
        // A worker that is large enough may be back from its drain.
        _ if usable.is_empty()
            || fleet.draining().iter().any(|key| fleet[key].could_run(needs)) =>
        {
            Some(UnplaceableReason::NoWorkers)
        }
        _ => Some(UnplaceableReason::TooLarge),
    };
    (avoid, reason)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::workers::fleet_of;

    #[test]
    fn workers_that_come_and_do_not_help_do_not_put_the_deadline_off() {
        let (mut outlook, needs, config) =
            (Outlook::default(), Needs::new(4, None), TaskConfig::new());
        let supply = Supply::default();
        outlook.review_queue(Time::ZERO, &needs, (&fleet_of(&[1]), None), supply, &config);
        outlook.review_queue(
            Time::from_secs(100),
            &needs,
            (&fleet_of(&[1, 2]), None),
            supply,
            &config,
        );
        assert_eq!(outlook.obstacle(), Some(&(UnplaceableReason::TooLarge, Time::from_secs(120))));
        outlook.review_queue(
            Time::from_secs(110),
            &needs,
            (&fleet_of(&[1, 2, 4]), None),
            supply,
            &config,
        );
        assert_eq!(outlook.obstacle(), None);
    }
}
