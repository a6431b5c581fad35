//! Works out what a profile waits for.

use super::books::Books;
use super::profiles::ProfileKey;
use super::views::Conversation;
use crate::allocator::{Counts, Explanation, Wait};
use crate::failure::BlacklistReason;
use crate::model::Locality;

/// `outage` is there while the manager cannot be reached, with the reason if that is known.
pub(super) fn explain(
    books: &Books,
    view: &dyn Conversation,
    key: ProfileKey,
    outage: Option<&str>,
) -> Explanation {
    let (demand, standing) = (books.profiles.demand(key), &books.profiles[key]);
    let counts = Counts {
        target: demand.target().into(),
        pending: view.pending(books, Some(key)),
        starting: (demand.held() - standing.running).into(),
        running: standing.running.into(),
        releasing: standing.releasing.into(),
    };
    let (wait, detail) = wait(books, view, key, outage);
    Explanation::new(standing.id, counts, wait)
        .with_detail(detail.unwrap_or_default())
        .with_last_exit(standing.last_exit.clone())
}

fn wait<'a>(
    books: &'a Books,
    view: &dyn Conversation,
    key: ProfileKey,
    outage: Option<&'a str>,
) -> (Wait, Option<&'a str>) {
    let (demand, standing) = (books.profiles.demand(key), &books.profiles[key]);
    let own_hosts_blacklisted = || {
        demand.relax() == Locality::Host
            && demand.wishes().hosts().all(|&host| books.hosts.is_blacklisted(host))
    };
    // A static list is often shared between clusters.
    let is_about_this_cluster = |host| {
        books.health.tracker().blacklisted(books.host_name(host)) != Some(BlacklistReason::Static)
    };
    let missing = demand.target().saturating_sub(demand.held());
    if books.profiles.is_shut_down() {
        (
            Wait::Stopped,
            books.health.tracker().is_budget_spent().then_some("the failure budget is spent"),
        )
    } else if standing.running >= demand.target() {
        (Wait::Nothing, None)
    } else if missing == 0 {
        (Wait::Starting, standing.complaint.as_deref())
    } else if let Some(why) = &standing.impossible {
        (Wait::Impossible, Some(why))
    } else if outage.is_some() {
        (Wait::Manager, outage)
    } else if books.hosts.all_blacklisted(is_about_this_cluster) || own_hosts_blacklisted() {
        (Wait::Blacklisted, None)
    } else if let Some(until) = standing.held_back_until.filter(|_| standing.asked < missing) {
        (Wait::BackingOff(until), standing.complaint.as_deref())
    } else if standing.asked == 0 || view.is_capped(books, key) {
        (Wait::Capped, None)
    } else if demand.relax() < Locality::Anywhere {
        (Wait::Locality(None), books.pending.reason(key))
    } else {
        let local_until = match books.profiles.rows(key).first().map_or(0, |strict| strict.total())
        {
            0 => view.local_until(books, key),
            _ => books.profiles.builder().poll_timeout(),
        };
        (
            local_until.map_or(Wait::Busy, |until| Wait::Locality(Some(until))),
            books.pending.reason(key),
        )
    }
}
