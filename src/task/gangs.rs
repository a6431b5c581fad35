//! Tasks that start together, and succeed or are retried together.
//!
//! Invariant: a gang's fate is settled by the first member that does not succeed, and is carried
//! out only when no member is on a worker any more.

use std::ops::Index;

use super::Outcome;
use super::keys::{GangKey, PoolKey, TaskKey};
use super::needs::Needs;
use super::tasks::Tasks;
use crate::model::OrderedMap;
use crate::support::{Slab, stored};

stored! {
    /// What follows the end of an attempt.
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
    /// How many members are on workers.
    pub(super) running: u32,
    /// `None` while it may still succeed.
    pub(super) fate: Option<Fate>,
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
pub(super) struct Gangs(Slab<GangKey, Gang>);

impl Gangs {
    pub(super) fn form(&mut self, members: Vec<TaskKey>, tasks: &mut Tasks) -> GangKey {
        let mut parts = OrderedMap::<_, Part>::default();
        for &member in &members {
            parts.entry(tasks[member].pool).or_default().add(tasks[member].needs.size());
            tasks.join_gang(member, self.0.next_key());
        }
        self.0.insert(Gang { members, parts, running: 0, fate: None })
    }

    /// Counts a member that is put on a worker or leaves one.
    pub(super) fn change_running(&mut self, key: GangKey, by: i32) {
        self.0[key].running = self[key].running.wrapping_add_signed(by);
    }

    pub(super) fn set_fate(&mut self, key: GangKey, fate: Fate) {
        self.0[key].fate = Some(fate);
    }

    /// The gang's fate, once no member runs.
    pub(super) fn take_fate(&mut self, key: GangKey) -> Option<Fate> {
        let gang = &mut self.0[key];
        (gang.running == 0).then(|| gang.fate.take().unwrap_or(Fate::End(Outcome::Succeeded)))
    }

    /// Returns its members.
    pub(super) fn disband(&mut self, key: GangKey) -> Vec<TaskKey> {
        self.0.remove(key).members
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (GangKey, &Gang)> {
        self.0.iter()
    }
}

impl Index<GangKey> for Gangs {
    type Output = Gang;

    fn index(&self, key: GangKey) -> &Gang {
        &self.0[key]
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
