//! Forgets the hosts that no longer matter. Where every worker gets a new host, that is nearly all.
//!
//! Invariant: a host is forgotten only if nothing has its id, since that goes to a later host. So
//! whatever keeps a host id between two calls must be listed in `in_use`.

use super::batches::Batches;
use super::books::Books;
use super::views::Views;
use crate::locality::LocalityMatcher;
use crate::model::{HostId, Set};

/// Whether a host could be left out of a snapshot, or forgotten, if it is old.
pub(super) fn is_dispensable(books: &Books, host: HostId) -> bool {
    books.hosts.is_dispensable(host, books.profiles.topology().rack_of(host).is_some())
}

#[inline]
pub(super) fn are_many(books: &Books) -> bool {
    books.profiles.topology().is_crowded(books.ledger().len())
}

#[cold]
pub(super) fn forget(
    books: &mut Books,
    batches: &Batches,
    views: &mut Views,
    matcher: &dyn LocalityMatcher,
) {
    let (topology, cluster_size) = (books.profiles.topology(), books.hosts.cluster_size());
    let may_go = |host| is_dispensable(books, host);
    let mut unused = topology.unused(
        cluster_size,
        may_go,
        in_use(books, batches).chain(views.offers().hosts_in_use()),
    );
    if !unused.is_empty() {
        let of_policies = books.profiles.builder().hosts_in_use().zip(matcher.hosts_in_use());
        let kept = of_policies
            .map(|(builder, matcher)| Set::from_iter(builder.into_iter().chain(matcher)));
        unused.retain(|host| kept.as_ref().is_some_and(|kept| !kept.contains(host)));
    }
    unused.iter().for_each(|&host| books.hosts.forget(host));
    books.profiles.forget_hosts(&unused);
}

fn in_use(books: &Books, batches: &Batches) -> impl Iterator<Item = HostId> {
    let pending = books.profiles.keys().flat_map(|key| books.pending.of(key).values());
    let commands = books.commands.iter().flat_map(|it| it.hosts.iter().chain(&it.avoided));
    books
        .ledger()
        .hosts()
        .chain(books.hosts.in_use())
        .chain(books.profiles.hosts_in_use())
        .chain(batches.hosts_in_use(books.profiles.topology()))
        .chain(pending.filter_map(|worker| worker.order.as_ref()?.first_choice))
        .chain(commands.copied())
}
