//! The rules of the ask view.

use super::Rule;
use super::probe::{Probe, Step};
use crate::model::message::{
    Batch, BatchItem, BatchOutcome, Event, Grant, Launch, Location, Stop, StopReason,
};
use crate::model::{Bytes, ContainerId, HostName, Locality, Profile, RackName, Set};

pub(super) fn check(probe: &mut Probe<'_>) -> Step {
    let lasting = start(probe, probe.lasting())?;
    probe.expect_start(lasting.container())?;
    let exiting = start(probe, probe.exiting())?;
    probe.check_fates(lasting.container(), exiting.container())?;

    let unknown = ContainerId::from(u64::from(u32::MAX));
    let stranger = Stop::new(&unknown, StopReason::Unrecognised);
    probe.call_nodes(|nodes, now| nodes.stop(now, stranger))?;
    let outcome = probe.send(|batch| batch.with_releases([unknown.clone()]))?;
    let harmless = match &outcome {
        BatchOutcome::Rejected(item, _) => *item == BatchItem::Release(unknown),
        other => *other == BatchOutcome::Applied,
    };
    probe.judge(Rule::UnknownContainers, harmless, format_args!("its release got {outcome:?}"));

    let stop = Stop::new(lasting.container(), StopReason::Requested)
        .with_place(lasting.host(), lasting.node().cloned());
    probe.call_nodes(|nodes, now| nodes.stop(now, stop))?;
    probe.apply(|batch| batch.with_releases([lasting.container().clone()]))?;
    probe.expect_stop(lasting.container())?;

    check_limits(probe)?;
    check_rows(probe, lasting.host())
}

fn anywhere(batch: Batch, profile: &Profile, count: u32) -> Batch {
    batch.with_asks(profile, [(Locality::Anywhere, Location::Anywhere, count)])
}

fn granted(event: &Event) -> Option<&Grant> {
    match event {
        Event::Granted(grant) => Some(grant),
        _ => None,
    }
}

/// Takes each grant the first time that it comes after `mark`. Events may repeat.
fn first_grants(probe: &Probe<'_>, mark: usize) -> impl FnMut(&Event) -> Option<Grant> + use<> {
    let old = probe.log[..mark].iter().filter_map(granted);
    let mut seen: Set<_> = old.map(|grant| grant.container().clone()).collect();
    move |event| granted(event).filter(|grant| seen.insert(grant.container().clone())).cloned()
}

fn next_grant(probe: &mut Probe<'_>, mark: usize) -> Step<Option<Grant>> {
    probe.event(mark, first_grants(probe, mark))
}

/// Every grant since `mark`, once the quiet time has passed.
fn all_grants(probe: &mut Probe<'_>, mark: usize) -> Step<Vec<Grant>> {
    probe.keep_quiet()?;
    Ok(probe.log[mark..].iter().filter_map(first_grants(probe, mark)).collect())
}

/// Gets a container of `profile` anywhere, and launches a worker in it.
fn start(probe: &mut Probe<'_>, profile: Profile) -> Step<Grant> {
    let mark = probe.log.len();
    probe.apply(|batch| anywhere(batch, &profile, 1))?;
    let grant = next_grant(probe, mark)?;
    let grant = probe.need(Rule::Grants, grant, "an ask for one container got none")?;
    probe.apply(|batch| anywhere(batch, &profile, 0))?;

    let (asked, got) = (profile.id(), grant.profile());
    probe.judge(Rule::Grants, asked == got, format_args!("profile {asked} came back as {got}"));
    let asked = profile.container_size().memory();
    let got = grant.resources().map_or(asked, |size| size.memory());
    probe.judge(Rule::Grants, asked <= got, format_args!("an ask for {asked} got {got}"));

    let launch = Launch::new(probe.next_worker(), profile, grant.clone());
    probe.call_nodes(|nodes, now| nodes.launch(now, launch))?;
    Ok(grant)
}

fn check_limits(probe: &mut Probe<'_>) -> Step {
    let maximum = probe.log.iter().rev().find_map(|event| match event {
        Event::Limits(limits) => Some(limits.maximum().memory()),
        _ => None,
    });
    let Some(memory) = maximum.and_then(|most| most.get().checked_add(Bytes::gib(1).get())) else {
        return Ok(());
    };
    let profile = probe.exiting().with_off_heap(Bytes::new(memory));
    let outcome = probe.send(|batch| anywhere(batch, &profile, 1))?;
    let rejected = matches!(&outcome, BatchOutcome::Rejected(BatchItem::Profile(id), _) if *id == profile.id());
    probe.judge(Rule::RejectsOversized, rejected, format_args!("one got {outcome:?}"));
    let outcome = probe.send(|batch| anywhere(batch, &profile, 0))?;
    let applied = outcome == BatchOutcome::Applied;
    probe.judge(Rule::RejectsOversized, applied, format_args!("its zeros got {outcome:?}"));
    Ok(())
}

/// A wish for one host stays pending for as long as the host is blacklisted. That gives a table
/// to work on, on a cluster of any size.
fn check_rows(probe: &mut Probe<'_>, host: &HostName) -> Step {
    let (profile, rack) = (probe.lasting(), rack_of(probe, host));
    let wish = |batch: Batch, count: u32| {
        let places = [Location::Host(host.clone()), Location::Anywhere];
        let places = places.into_iter().chain(rack.clone().map(Location::Rack));
        batch.with_asks(&profile, places.map(|place| (Locality::Host, place, count)))
    };

    let mark = probe.log.len();
    probe.apply(|batch| wish(batch, 2).with_blacklist([host.clone()], []))?;
    let mut grants = all_grants(probe, mark)?;
    let stayed_pending = grants.is_empty();
    let obeyed = grants.iter().all(|grant| grant.host() != host);
    probe.judge(Rule::Blacklist, obeyed, format_args!("the blacklisted {host} was granted"));

    if stayed_pending {
        probe.apply(|batch| wish(batch, 1))?;
        probe.apply(|batch| batch.with_blacklist([], [host.clone()]))?;
        let served = next_grant(probe, mark)?.is_some();
        let seen = format_args!("a wish for {host} stayed unserved after it left the blacklist");
        probe.judge(Rule::StrictLocality, served, seen);
        grants = all_grants(probe, mark)?;
        let count = grants.len();
        probe.judge(Rule::AbsoluteAsks, count <= 1, format_args!("rows of 2, then 1, got {count}"));
    }
    for grant in &grants {
        let seen = format_args!("a wish for {host} alone was served on {}", grant.host());
        probe.judge(Rule::StrictLocality, grant.host() == host, seen);
    }

    let unused = grants.iter().map(|grant| grant.container().clone());
    probe.apply(|batch| wish(batch, 0).with_releases(unused))?;
    for grant in &grants {
        probe.expect_exit(Rule::ConfirmsReleases, grant.container(), "a grant was released")?;
    }
    if !stayed_pending {
        return Ok(());
    }

    let mark = probe.log.len();
    probe.apply(|batch| wish(batch, 1).with_blacklist([host.clone()], []))?;
    probe.apply(|batch| wish(batch, 0))?;
    probe.apply(|batch| batch.with_blacklist([], [host.clone()]))?;
    let cancelled = all_grants(probe, mark)?.is_empty();
    probe.judge(Rule::AbsoluteAsks, cancelled, "rows that were set to zero were granted");
    Ok(())
}

fn rack_of(probe: &Probe<'_>, host: &HostName) -> Option<RackName> {
    probe.log.iter().rev().find_map(|event| match event {
        Event::Node(update) if update.host() == host => update.rack().cloned(),
        _ => None,
    })
}
