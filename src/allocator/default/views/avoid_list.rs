//! The hosts that a create names as avoided, and when a change of them is worth a new create.
//!
//! A host reaches the cap and leaves it with every worker that starts or ends there. Invariant:
//! each time, only as many pending workers are replaced as it could then take.

use std::sync::Arc;

use crate::allocator::default::books::Books;
use crate::allocator::default::pending::Order;
use crate::allocator::default::profiles::ProfileKey;
use crate::model::{HostId, HostName, grown};
use crate::support::Key;

/// Host names, in order.
type Names = Arc<[HostName]>;

#[derive(Debug, Default)]
pub(super) struct AvoidList {
    all: Names,
    /// Those that are not merely at the cap.
    barred: Names,
    /// By profile: how many pending workers may be replaced since a host has left the cap.
    allowance: Vec<u32>,
}

impl AvoidList {
    pub(super) fn refresh(&mut self, books: &Books) {
        let avoided = || books.hosts.avoided().iter().copied();
        let all = sorted(books, avoided(), &[]);
        let freed = self.all.iter().filter(|host| all.binary_search(host).is_err()).count() as u32;
        for profile in books.profiles.keys() {
            self.allow(profile, freed.saturating_mul(books.config().max_per_host().unwrap_or(0)));
        }
        let barred = sorted(books, avoided().filter(|&host| books.hosts.is_barred(host)), &[]);
        // Pending workers share the list, so that they can tell by its address that it is the same.
        if barred != self.barred {
            self.barred = barred;
        }
        self.all = all;
    }

    pub(super) fn allow(&mut self, profile: ProfileKey, count: u32) {
        let allowance = grown(&mut self.allowance, profile.index());
        *allowance = allowance.saturating_add(count);
    }

    /// All that a create avoids, and the barred part of that, if it avoids `own` hosts too.
    pub(super) fn with(&self, books: &Books, own: &[HostId]) -> (Names, Names) {
        let with_own = |names: &Names| {
            if own.is_empty() { names.clone() } else { sorted(books, own.iter().copied(), names) }
        };
        (with_own(&self.all), with_own(&self.barred))
    }

    /// Whether to replace a stuck pending worker because the hosts to avoid have changed since its
    /// `order`. `own` are the hosts that it avoids for its own reasons.
    pub(super) fn outdates(
        &mut self,
        books: &Books,
        profile: ProfileKey,
        order: &Order,
        own: &[HostId],
    ) -> bool {
        let (all, barred) = self.with(books, own);
        let allowance = grown(&mut self.allowance, profile.index());
        let takes_room = *allowance > 0
            && !Arc::ptr_eq(&order.create.avoid, &all)
            && order.create.avoid.iter().any(|host| all.binary_search(host).is_err());
        *allowance -= u32::from(takes_room);
        takes_room || (!Arc::ptr_eq(&order.barred, &barred) && order.barred != barred)
    }
}

fn sorted(books: &Books, hosts: impl Iterator<Item = HostId>, more: &[HostName]) -> Names {
    let mut names = Vec::from_iter(hosts.map(|host| books.host_name(host)).chain(more).cloned());
    names.sort();
    names.dedup();
    names.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::default::books::tests::wanting;
    use crate::model::message::Create;
    use crate::model::{Profile, WorkerId};

    #[test]
    fn a_host_that_has_left_the_cap_is_worth_only_so_many_new_creates() {
        let ((books, profile), mut list) = (wanting(0), AvoidList::default());
        let create =
            Create::new(WorkerId::new(1, 1), Profile::default()).with_avoided(["full".into()]);
        let order = Order { create, barred: Names::default(), first_choice: None, hosts_named: 0 };
        list.allow(profile, 1);
        assert_eq!([(); 2].map(|()| list.outdates(&books, profile, &order, &[])), [true, false]);
    }
}
