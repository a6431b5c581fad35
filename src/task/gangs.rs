//! Tasks that start together, and succeed or are retried together.
//!
//! Invariant: the first member that does not succeed dooms its gang's attempt. Which failure is the
//! root cause is settled only when no member is on a worker any more.

use std::ops::Index;

use super::blame::Setback;
use super::keys::{GangKey, PoolKey, TaskKey};
use super::needs::Needs;
use super::tasks::Tasks;
use super::{AttemptId, Outcome};
use crate::model::{Map, OrderedMap, WorkerId};
use crate::support::{Slab, stored};

stored! {
    /// What follows the end of a gang's attempt.
    pub(super) enum Fate {
        Retry,
        End(Outcome),
    }
}

/// A gang, to read. Only [`Gangs`] changes it.
#[derive(Debug)]
pub(super) struct Gang {
    pub(super) members: Vec<TaskKey>,
    pub(super) parts: OrderedMap<PoolKey, Part>,
    /// How many members are on workers, or are commands that still wait for theirs.
    pub(super) running: u32,
    /// `None` while it may still succeed.
    pub(super) fate: Option<Fate>,
}

/// What is known so far of why a gang's attempt failed.
#[derive(Debug)]
struct Inquiry {
    cause: Setback,
    /// Where members were when they failed or stopped. News of those workers may still come.
    left: Map<WorkerId, AttemptId>,
}

/// What a gang needs of one pool.
#[derive(Debug, Default)]
pub(super) struct Part {
    pub(super) slots: u64,
    /// How many members there are of each size.
    pub(super) sizes: OrderedMap<Needs, u64>,
}

impl Part {
    pub(super) fn add(&mut self, size: Needs) {
        self.slots += u64::from(size.slots());
        *self.sizes.entry(size).or_default() += 1;
    }
}

#[derive(Debug, Default)]
pub(super) struct Gangs {
    all: Slab<GangKey, Gang>,
    inquiries: OrderedMap<GangKey, Inquiry>,
}

impl Gangs {
    pub(super) fn form(&mut self, members: Vec<TaskKey>, tasks: &mut Tasks) -> GangKey {
        let mut parts = OrderedMap::<_, Part>::default();
        for &member in &members {
            parts.entry(tasks[member].pool).or_default().add(tasks[member].needs.size());
            tasks.join_gang(member, self.all.next_key());
        }
        self.all.insert(Gang { members, parts, running: 0, fate: None })
    }

    /// Counts a member that is put on a worker or leaves one.
    pub(super) fn change_running(&mut self, key: GangKey, by: i32) {
        self.all[key].running = self[key].running.wrapping_add_signed(by);
    }

    pub(super) fn set_fate(&mut self, key: GangKey, fate: Fate) {
        self.all[key].fate = Some(fate);
    }

    /// Notes a member's failure. `is_member` tells the workers on which others still run.
    pub(super) fn blame(
        &mut self,
        key: GangKey,
        setback: Setback,
        is_member: impl Fn(WorkerId) -> bool,
    ) {
        let inquiry = self
            .inquiries
            .entry(key)
            .or_insert_with(|| Inquiry { cause: setback.clone(), left: Map::default() });
        inquiry.left.insert(setback.site.worker, setback.attempt);
        let is_member = |worker| inquiry.left.contains_key(&worker) || is_member(worker);
        if setback.cmp_as_cause(&inquiry.cause, is_member).is_gt() {
            inquiry.cause = setback;
        }
    }

    /// Notes where a member was that has stopped because another failed.
    pub(super) fn note_stopped(&mut self, key: GangKey, worker: WorkerId, attempt: AttemptId) {
        if let Some(inquiry) = self.inquiries.get_mut(&key) {
            inquiry.left.insert(worker, attempt);
        }
    }

    /// The gangs that have not been judged and had a member on `worker`, each with that attempt.
    pub(super) fn failed_on(&self, worker: WorkerId) -> Vec<(GangKey, AttemptId)> {
        self.inquiries
            .iter()
            .filter_map(|(&key, inquiry)| Some((key, *inquiry.left.get(&worker)?)))
            .collect()
    }

    pub(super) fn cause(&self, key: GangKey) -> Option<&Setback> {
        self.inquiries.get(&key).map(|inquiry| &inquiry.cause)
    }

    pub(super) fn take_cause(&mut self, key: GangKey) -> Option<Setback> {
        self.inquiries.swap_remove(&key).map(|inquiry| inquiry.cause)
    }

    /// The gangs that have failed, and of which every member has stopped.
    pub(super) fn to_judge(&self) -> Vec<GangKey> {
        self.inquiries.keys().copied().filter(|&key| self[key].running == 0).collect()
    }

    /// The gang's fate, once no member runs.
    pub(super) fn take_fate(&mut self, key: GangKey) -> Option<Fate> {
        let gang = &mut self.all[key];
        (gang.running == 0).then(|| gang.fate.take().unwrap_or(Fate::End(Outcome::Succeeded)))
    }

    /// Returns its members.
    pub(super) fn disband(&mut self, key: GangKey) -> Vec<TaskKey> {
        self.all.remove(key).members
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (GangKey, &Gang)> {
        self.all.iter()
    }
}

impl Index<GangKey> for Gangs {
    type Output = Gang;

    fn index(&self, key: GangKey) -> &Gang {
        &self.all[key]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::Task;
    use crate::task::tasks::tests::enter;

    #[test]
    fn a_fate_waits_for_the_last_member() {
        let (mut tasks, mut gangs) = (Tasks::default(), Gangs::default());
        let members = [1, 2].map(|id| enter(&mut tasks, Task::new(id).with_slots(3), &[]));
        let gang = gangs.form(members.into(), &mut tasks);
        assert_eq!((gangs[gang].parts[0].slots, tasks[members[1]].gang), (6, Some(gang)));
        gangs.change_running(gang, 1);
        gangs.set_fate(gang, Fate::Retry);
        assert_eq!(gangs.take_fate(gang), None);
        gangs.change_running(gang, -1);
        assert_eq!(gangs.take_fate(gang), Some(Fate::Retry));
    }
}
