//! What the manager's reports of containers mean for the books.
//!
//! Any report may be repeated, come late, come before the one that it should follow, or name a
//! container that we do not know.

use std::time::Duration;

use super::books::Books;
use super::ledger::{ContainerKey, State};
use super::nodes;
use crate::model::message::{Grant, LaunchResult, StopReason};
use crate::model::{
    ContainerId, Error, Exit, ExitCause, HostId, ProfileId, Resources, WorkerId, clip,
};

/// Checks all of a grant before anything changes, and returns its host.
#[inline]
pub(super) fn check_grant(books: &mut Books, grant: &Grant) -> Result<HostId, Error> {
    grant.container.check()?;
    grant.resources.iter().try_for_each(Resources::check)?;
    grant.node().iter().try_for_each(|node| node.check())?;
    nodes::meet_live_host(books, &grant.host)
}

/// Takes in a checked grant. Returns its entry if it is a new container.
#[inline]
pub(super) fn granted(books: &mut Books, grant: Grant, host: HostId) -> Option<ContainerKey> {
    match books.ledger().find(&grant.container) {
        Some(key) if books.ledger()[key].worker().is_some() => placed(books, key, grant, host),
        Some(key) => seen_again(books, key),
        None => return Some(enter(books, grant, host)),
    }
    None
}

#[inline]
fn enter(books: &mut Books, grant: Grant, host: HostId) -> ContainerKey {
    let key = books.enter(grant.container, books.profiles.find(grant.profile));
    books.place(key, Some(host), grant.resources, grant.details);
    books.history_mut(key).accounted_for = true;
    key
}

/// The manager has said where a known worker is.
fn placed(books: &mut Books, key: ContainerKey, grant: Grant, host: HostId) {
    books.history_mut(key).accounted_for = true;
    if books.ledger()[key].host().is_some() {
        return;
    }
    let refused = books.hosts.refuses(host, grant.node()) || books.hosts.is_at_cap(host);
    books.place(key, Some(host), grant.resources, grant.details);
    match books.ledger()[key].state() {
        State::Pending if refused => {
            books.dismiss(key, StopReason::AvoidedHost);
            books.hosts.shut_out(host);
            let complaint =
                format!("the manager placed a worker on {}, which is avoided", grant.host);
            books.complain(books.profile_of(key), complaint);
        }
        State::Pending => books.start_pending(key),
        _ => {}
    }
}

/// The entry that `result` is the awaited start of, if it is one.
#[inline]
pub(super) fn awaited_start(
    books: &Books,
    container: &ContainerId,
    result: &LaunchResult,
) -> Option<ContainerKey> {
    let key = books.ledger().find_likely_first(container, State::Starting)?;
    let entry = &books.ledger()[key];
    let awaited =
        entry.history.launched && matches!(entry.state(), State::Pending | State::Starting);
    (awaited && matches!(result, LaunchResult::Accepted)).then_some(key)
}

#[inline]
pub(super) fn started(books: &mut Books, key: ContainerKey) {
    let history = books.history_mut(key);
    (history.accounted_for, history.launch_in_doubt) = (true, false);
    if books.ledger()[key].state() == State::Pending {
        books.start_pending(key);
    }
    let history = books.ledger()[key].history;
    if !books.config().await_ready() || history.has_command {
        books.announce_running(key, false);
    } else if history.untimed {
        books.restart_launch_timeout(key);
    }
}

/// Takes any launch result but an [awaited start](awaited_start). Returns the pending worker whose
/// create has an unknown fate, if it is one.
#[cold]
pub(super) fn not_started(
    books: &mut Books,
    container: ContainerId,
    result: LaunchResult,
) -> Option<WorkerId> {
    let Some(key) = books.ledger().find(&container) else {
        if result == LaunchResult::Accepted && container.as_worker().is_some() {
            release_unknown(books, container);
        }
        return None;
    };
    match (books.ledger()[key].state(), result) {
        (State::Pending | State::Starting, LaunchResult::Refused(exit)) => {
            books.give_up(key, exit, StopReason::Failed)
        }
        (State::Pending, LaunchResult::Unknown) => return books.ledger()[key].worker(),
        (State::Ended, LaunchResult::Accepted) => seen_again(books, key),
        _ => {}
    }
    None
}

/// A worker is ready, or has sent a heartbeat.
pub(super) fn alive(books: &mut Books, worker: WorkerId) {
    let launched = |key: &ContainerKey| books.ledger()[*key].history.launched;
    let Some(key) = books.ledger().find_worker(worker).filter(launched) else { return };
    match books.ledger()[key].state() {
        State::Running => {
            books.history_mut(key).untimed = false;
            return books.renew_heartbeat(key);
        }
        State::Pending => books.start_pending(key),
        _ => {}
    }
    books.announce_running(key, true);
}

/// The manager has said why a worker has not started.
pub(super) fn waiting(books: &mut Books, container: &ContainerId, why: &str) {
    let Some(key) = books.ledger().find(container) else { return };
    let (profile, why) = (books.profile_of(key), clip(why, 1024).to_owned());
    match (books.ledger()[key].state(), books.ledger()[key].worker()) {
        (State::Pending, Some(worker)) => books.pending.set_waiting(profile, worker, why),
        (State::Starting, _) => {
            books.history_mut(key).untimed = true;
            books.profiles.set_complaint(profile, Some(why));
        }
        _ => seen_again(books, key),
    }
}

/// Takes over a running container. It is kept even beyond the target or on an avoided host.
pub(super) fn adopted(books: &mut Books, mut grant: Grant) -> Result<(), Error> {
    let host = check_grant(books, &grant)?;
    let known = books.ledger().find(&grant.container);
    if let Some(key) = known.filter(|&key| books.ledger()[key].state() != State::Granted) {
        if books.ledger()[key].worker().is_some() {
            // If its grant came first, the launch that is queued would be its second.
            books.history_mut(key).launched = true;
            placed(books, key, grant, host);
        }
        match books.ledger()[key].state() {
            State::Pending | State::Starting => started(books, key),
            _ => seen_again(books, key),
        }
        return Ok(());
    }
    let profiles = &books.profiles;
    if let (None, Some(size)) = (profiles.find(grant.profile), grant.resources())
        && let Some(profile) = profiles.keys().find(|&profile| profiles.fits(profile, size))
    {
        grant.profile = profiles[profile].id;
    }
    let former_id = grant.worker();
    let key = known.unwrap_or_else(|| enter(books, grant, host));
    books.history_mut(key).launched = true;
    if books.profiles.is_shut_down() {
        books.give_back(key, StopReason::ShuttingDown);
    } else if books.ledger()[key].profile().is_none() {
        books.give_back(key, StopReason::Unrecognised);
    } else {
        let worker = keep_or_issue(books, former_id);
        books.make_starting(key, worker, Duration::MAX);
        started(books, key);
    }
    Ok(())
}

pub(super) fn adopted_pending(
    books: &mut Books,
    container: ContainerId,
    profile: ProfileId,
) -> Result<(), Error> {
    container.check()?;
    let profile = books.profiles.find(profile).filter(|_| !books.profiles.is_shut_down());
    match (books.ledger().find(&container), profile) {
        (Some(key), _) => seen_again(books, key),
        (None, None) => release_unknown(books, container),
        (None, Some(profile)) => {
            let worker = keep_or_issue(books, container.as_worker());
            let key = books.enter(container, Some(profile));
            books.make_pending(key, worker, None, Duration::MAX);
            books.history_mut(key).accounted_for = true;
        }
    }
    Ok(())
}

/// An adopted worker keeps its former id, unless another worker has that.
fn keep_or_issue(books: &mut Books, former: Option<WorkerId>) -> WorkerId {
    let free = former.filter(|worker| books.ledger().find_worker(*worker).is_none());
    let worker = free.unwrap_or_else(|| books.ids.issue());
    books.ids.reserve(worker);
    worker
}

/// Takes the end of a container whose process was one task, or its failure to launch.
pub(super) fn task_exited(books: &mut Books, key: ContainerKey, exit: Exit) {
    use ExitCause::{BadLaunchSpec, LaunchFailed};
    books.history_mut(key).is_one_task = true;
    // After a failed launch the container may still be held.
    match matches!(exit.cause(), LaunchFailed | BadLaunchSpec)
        && books.ledger()[key].worker().is_some()
    {
        true => books.give_up(key, exit, StopReason::Failed),
        false => books.record_exit(key, exit),
    }
}

/// Releases a container that the manager has and the ledger does not.
pub(super) fn release_unknown(books: &mut Books, container: ContainerId) {
    if let Some(worker) = container.as_worker() {
        books.ids.reserve(worker);
    }
    let key = books.enter(container, None);
    books.give_back(key, StopReason::Unrecognised);
}

/// The manager has shown a container. If we had presumed it gone, it is released again.
pub(super) fn seen_again(books: &mut Books, key: ContainerKey) {
    let (state, history) = (books.ledger()[key].state(), books.ledger()[key].history);
    // A create or an accept can arrive after the delete that was meant to undo it.
    if state == State::Ended && (!history.exit_reported || history.deleted) {
        books.release(key, history.stop_reason);
    }
}
