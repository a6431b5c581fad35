//! The rules of the create view.

use super::Rule;
use super::probe::{Probe, Step};
use super::workers::end_in;
use crate::model::message::{Create, Event, LaunchResult, Request};
use crate::model::{ContainerId, HostName, Locality};

pub(super) fn check(probe: &mut Probe<'_>) -> Step {
    let order = Create::new(probe.next_worker(), probe.lasting());
    let lasting = create(probe, order.clone());
    probe.expect_start(&lasting)?;

    let mark = probe.log.len();
    create(probe, order);
    probe.keep_quiet()?;
    let end = probe.log[mark..].iter().find_map(|event| end_in(event, &lasting));
    if let Some(exit) = end {
        return probe.need(Rule::CreatesOnce, None, format_args!("on a repeat the worker {exit}"));
    }
    let hosts = hosts_of(probe, &lasting);
    probe.judge(Rule::CreatesOnce, hosts.len() <= 1, format_args!("it was placed on {hosts:?}"));

    let order = Create::new(probe.next_worker(), probe.exiting());
    let exiting = create(probe, order);
    probe.check_fates(&lasting, &exiting)?;
    let last_list = probe.log.iter().rev().find_map(|event| match event {
        Event::Listed(_, listed) => Some(listed.iter().filter(|id| **id != exiting).count()),
        _ => None,
    });
    let copies = last_list.unwrap_or(1);
    probe.judge(Rule::CreatesOnce, copies <= 1, format_args!("{copies} workers are listed"));
    probe.check_deletes(&lasting)?;

    hosts.first().map_or(Ok(()), |host| check_placement(probe, host))
}

fn create(probe: &mut Probe<'_>, order: Create) -> ContainerId {
    let container = order.container();
    probe.submit(Request::Create(order));
    container
}

/// The distinct hosts that `container` was said to be on.
fn hosts_of(probe: &Probe<'_>, container: &ContainerId) -> Vec<HostName> {
    let mut hosts = Vec::new();
    for event in &probe.log {
        if let Event::Granted(grant) = event
            && grant.container() == container
            && !hosts.contains(grant.host())
        {
            hosts.push(grant.host().clone());
        }
    }
    hosts
}

fn check_placement(probe: &mut Probe<'_>, host: &HostName) -> Step {
    let wishing = |probe: &mut Probe<'_>, relax| {
        Create::new(probe.next_worker(), probe.lasting()).with_preference([host.clone()], [], relax)
    };

    // The first may land there by chance. A manager that spreads puts the second elsewhere.
    let strict = [(); 2].map(|()| {
        let order = wishing(probe, Locality::Host);
        create(probe, order)
    });
    probe.expect_start(&strict[0])?;
    probe.keep_quiet()?;
    for container in &strict {
        let hosts = hosts_of(probe, container);
        let seen = format_args!("a worker for {host} alone was placed on {hosts:?}");
        probe.judge(Rule::StrictLocality, hosts.iter().all(|placed| placed == host), seen);
        remove(probe, container)?;
    }

    // On a cluster of one host this worker stays pending, which is right too.
    let order = wishing(probe, Locality::Anywhere).with_avoided([host.clone()]);
    let avoiding = create(probe, order);
    probe.keep_quiet()?;
    let obeyed = !hosts_of(probe, &avoiding).contains(host);
    probe.judge(Rule::Blacklist, obeyed, format_args!("a worker that avoids {host} landed there"));
    remove(probe, &avoiding)
}

/// Deletes a worker that may not have started.
fn remove(probe: &mut Probe<'_>, container: &ContainerId) -> Step {
    let refused = probe.log.iter().any(
        |event| matches!(event, Event::Launched(id, LaunchResult::Refused(_)) if id == container),
    );
    if refused {
        return Ok(());
    }
    probe.delete(container);
    probe.expect_stop(container)
}
