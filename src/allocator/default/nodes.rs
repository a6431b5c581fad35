//! What news of hosts means for the books: they come, drain, fail and are blacklisted.

use std::time::Duration;

use super::books::Books;
use super::ledger::{ContainerKey, History};
use crate::allocator::Notice;
use crate::failure::BlacklistChange;
use crate::model::message::{NodeState, NodeUpdate, Preemption, StopReason};
use crate::model::{ContainerId, Error, Exit, ExitCause, HostId, HostName};

/// How long a drain of unknown length lasts, in case the news of its end is lost.
const LONGEST_DRAIN: Duration = Duration::from_secs(3600);

/// The id of a host on which the manager has placed or offered something, which shows that it is up.
#[inline]
pub(super) fn meet_live_host(books: &mut Books, name: &HostName) -> Result<HostId, Error> {
    let host = books.profiles.add_host(name)?;
    meet(books, host, name);
    set_lost(books, host, false);
    Ok(host)
}

/// The manager matches names exactly, so its spelling is used from the first time that we see it.
#[inline]
fn meet(books: &mut Books, host: HostId, name: &HostName) {
    if books.hosts.meet(host) && !books.host_name(host).is_spelt_like(name) {
        respell(books, host, name);
    }
}

#[cold]
fn respell(books: &mut Books, host: HostId, name: &HostName) {
    books.profiles.respell(host, name);
    books.hosts.respell(host);
}

pub(super) fn updated(books: &mut Books, update: &NodeUpdate) -> Result<(), Error> {
    let node = update.node();
    node.iter().try_for_each(|node| node.check())?;
    let host = match update.rack() {
        Some(rack) => books.profiles.set_rack(update.host(), Some(rack))?,
        None => books.profiles.add_host(update.host())?,
    };
    meet(books, host, update.host());
    let ledger = books.ledger();
    let here = |key: &ContainerKey| {
        node.is_none() || ledger[*key].node().is_none_or(|own| Some(own) == node)
    };
    let containers = Vec::from_iter(ledger.on_host(host).filter(here));

    if update.state() == NodeState::Draining {
        let until = books.now() + update.grace().unwrap_or(LONGEST_DRAIN);
        books.hosts.begin_drain((host, node.cloned()), until);
        tell_builder(books, host);
        books.hosts.set_forewarned(host, true);
        for key in containers {
            change_notice(books, key, update.grace(), |history| history.draining = true);
        }
        return Ok(());
    }
    books.hosts.end_drain(host, node);
    tell_builder(books, host);
    set_lost(books, host, update.state() == NodeState::Lost);
    books.hosts.set_forewarned(host, false);
    for key in containers {
        match update.state() {
            NodeState::Lost => {
                books.give_up(key, Exit::new(ExitCause::NodeLost), StopReason::Failed)
            }
            _ => change_notice(books, key, None, |history| history.draining = false),
        }
    }
    Ok(())
}

#[inline]
fn set_lost(books: &mut Books, host: HostId, lost: bool) {
    if books.hosts.set_lost(host, lost) {
        follow_loss(books, host, lost);
    }
}

#[cold]
fn follow_loss(books: &mut Books, host: HostId, lost: bool) {
    let (now, name) = (books.now(), books.host_name(host).clone());
    match lost {
        true if books.hosts.is_forewarned(host) => {}
        true => books.tracker().record_host_lost(now, &name),
        false => books.tracker().record_host_back(now, &name),
    }
    tell_builder(books, host);
}

pub(super) fn preempting(books: &mut Books, warning: Preemption) {
    for container in warning.containers() {
        if let Some(key) = books.ledger().find(container) {
            change_notice(books, key, warning.grace(), |history| history.preempting = true);
        }
    }
    books.notices.push(Notice::Preemption(warning));
}

pub(super) fn not_preempting(books: &mut Books, containers: &[ContainerId]) {
    for container in containers {
        if let Some(key) = books.ledger().find(container) {
            change_notice(books, key, None, |history| history.preempting = false);
        }
    }
}

/// Tells the caller if `change` gives a worker notice, or takes the last reason for it away.
fn change_notice(
    books: &mut Books,
    key: ContainerKey,
    grace: Option<Duration>,
    change: impl FnOnce(&mut History),
) {
    let (Some(worker), before) = (books.ledger()[key].worker(), books.ledger()[key].history) else {
        return;
    };
    change(books.history_mut(key));
    match (before.has_notice(), books.ledger()[key].history.has_notice()) {
        (false, true) if books.is_reserved(key) => books.dismiss(key, StopReason::AvoidedHost),
        (false, true) => {
            books.notices.push(Notice::Draining(worker, grace.map(|grace| books.now() + grace)))
        }
        (true, false) => books.notices.push(Notice::Resumed(worker)),
        _ => {}
    }
}

/// Ends the drains that are due, and takes up the tracker's changes to the blacklist.
#[inline]
pub(super) fn review(books: &mut Books) {
    let now = books.now();
    while books.hosts.drains().next().is_some_and(|until| until <= now) {
        let first = books.hosts.drains().iter().next().map(|(node, _)| node.clone());
        if let Some((host, node)) = first {
            books.hosts.end_drain(host, node.as_ref());
            tell_builder(books, host);
        }
    }
    books.update_scale();
    follow_blacklist(books);
}

/// Takes up the tracker's changes to the blacklist, and says whether there were any.
#[inline]
pub(super) fn follow_blacklist(books: &mut Books) -> bool {
    let (now, mut has_changed) = (books.now(), false);
    while let Some(change) = books.health.tracker_mut().poll_change(now) {
        change_blacklist(books, change);
        has_changed = true;
    }
    has_changed
}

fn change_blacklist(books: &mut Books, change: BlacklistChange) {
    let (name, listed) = match change {
        BlacklistChange::Added(name) => (name, true),
        BlacklistChange::Removed(name) => (name, false),
    };
    match books.profiles.add_host(&name) {
        Ok(host) if books.hosts.set_blacklisted(host, listed) => {
            let notice = if listed { Notice::Blacklisted } else { Notice::Unblacklisted };
            books.notices.push(notice(books.host_name(host).clone()));
            for key in Vec::from_iter(
                books.ledger().on_host(host).filter(|&key| listed && books.is_reserved(key)),
            ) {
                books.dismiss(key, StopReason::AvoidedHost);
            }
            tell_builder(books, host);
        }
        Ok(_) => {}
        Err(error) => {
            books.notices.push(Notice::PolicyFault(format!("the failure tracker's {error}")))
        }
    }
}

/// Lets the request builder know whether `host` is worth asking for.
pub(super) fn tell_builder(books: &mut Books, host: HostId) {
    books.profiles.set_avoided(host, books.hosts.is_unusable(host));
}
