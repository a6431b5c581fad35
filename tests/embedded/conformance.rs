//! The embedded cluster passes the kit, and a transport with one fault breaks that fault's rule.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use wharfinger::launch::LaunchSpec;
use wharfinger::message::{
    Batch, BatchId, BatchOutcome, Create, Event, Grant, Launch, LaunchResult, ListId, Location,
    Request, Stop, View,
};
use wharfinger::sim::{Conformance, ConformanceReport, LaunchFate, Rule, SimCluster};
use wharfinger::transport::{
    EmbeddedManager, NodeManager, Provisioned, Provisioner, ResourceManager, WorkerReport,
};
use wharfinger::{Exit, ExitCause, Locality, ProfileId, Time, WorkerId};

use crate::support::*;

const VIEWS: [View; 3] = [View::Ask, View::Create, View::Offer];

/// The embedded transport behind hooks, each of which may change or drop a message.
struct Tampered {
    inner: EmbeddedManager,
    clock: Rc<Cell<Time>>,
    request: Box<dyn FnMut(Request) -> Option<Request>>,
    event: Box<dyn FnMut(Event) -> Option<Event>>,
    timeout: fn(Option<Time>) -> Option<Time>,
    call_time: Duration,
}

impl ResourceManager for Tampered {
    fn submit(&mut self, now: Time, request: Request) {
        self.clock.set(self.clock.get() + self.call_time);
        if let Some(request) = (self.request)(request) {
            self.inner.submit(now, request);
        }
    }

    fn poll_event(&mut self, now: Time) -> Option<Event> {
        std::iter::from_fn(|| self.inner.poll_event(now)).find_map(&mut self.event)
    }

    fn poll_timeout(&self) -> Option<Time> {
        (self.timeout)(self.inner.poll_timeout())
    }

    fn node_manager(&mut self) -> Option<&mut dyn NodeManager> {
        self.inner.node_manager()
    }
}

fn kit() -> Conformance {
    Conformance::new(LaunchSpec::new("sleep"), LaunchSpec::new("exit"), 3)
        .with_patience(10 * SECOND)
}

fn check_on(cluster: SimCluster, tamper: impl FnOnce(&mut Tampered)) -> ConformanceReport {
    let cluster = cluster.with_launch_delay(SECOND / 4).with_workload(|launch| {
        match *launch.spec() == LaunchSpec::new("exit") {
            true => LaunchFate::Exits(SECOND, Exit::from_code(3)),
            false => LaunchFate::Runs,
        }
    });
    let clock = Rc::new(Cell::new(Time::ZERO));
    let mut transport = Tampered {
        inner: cluster.connect(),
        clock: clock.clone(),
        request: Box::new(Some),
        event: Box::new(Some),
        timeout: |timeout| timeout,
        call_time: Duration::ZERO,
    };
    tamper(&mut transport);
    let report = kit().check(&mut transport, |wait| {
        clock.set(clock.get() + wait);
        clock.get()
    });
    if report.passed() {
        assert_eq!(cluster.containers(transport.inner.application()).len(), 0);
    }
    report
}

#[track_caller]
fn breaks(rule: Rule, views: &[View], tamper: impl Fn(&mut Tampered)) {
    for view in views {
        let report = check_on(cluster(*view, 4), &tamper);
        let broken: Vec<_> = report.broken().map(|(rule, _)| rule).collect();
        assert_eq!(broken, [rule], "in the {view:?} view:\n{report}");
    }
}

#[track_caller]
fn requests_break(
    rule: Rule,
    views: &[View],
    hook: impl FnMut(Request) -> Option<Request> + Clone + 'static,
) {
    breaks(rule, views, |transport| transport.request = Box::new(hook.clone()));
}

#[track_caller]
fn events_break(
    rule: Rule,
    views: &[View],
    hook: impl FnMut(Event) -> Option<Event> + Clone + 'static,
) {
    breaks(rule, views, |transport| transport.event = Box::new(hook.clone()));
}

/// Rebuilds each batch, with what `row` makes of its rows and what `rest` keeps of the other changes.
fn rebuilding(
    mut row: impl FnMut(Locality, Location, u32) -> Option<(Locality, Location, u32)> + Clone,
    rest: fn(Batch, &Batch) -> Batch,
) -> impl FnMut(Request) -> Option<Request> + Clone {
    move |request| {
        let Request::Update(old) = request else { return Some(request) };
        let new = old.asks().iter().fold(Batch::new(old.id()), |new, ask| {
            let rows = row(ask.relax(), ask.location().clone(), ask.count());
            new.with_asks(old.profile(ask.profile()).unwrap(), rows)
        });
        Some(Request::Update(rest(new, &old)))
    }
}

fn releases(new: Batch, old: &Batch) -> Batch {
    new.with_releases(old.releases().to_vec())
}

fn blacklist(new: Batch, old: &Batch) -> Batch {
    new.with_blacklist(old.blacklist_additions().to_vec(), old.blacklist_removals().to_vec())
}

fn both(new: Batch, old: &Batch) -> Batch {
    blacklist(releases(new, old), old)
}

#[test]
fn the_embedded_cluster_passes_in_every_view_and_every_rule_is_tried() {
    let mut held = BTreeSet::new();
    for view in VIEWS {
        let one_node = SimCluster::new(view).with_racks(1, 1, size(3)).unwrap();
        for cluster in [cluster(view, 4), one_node] {
            let report = check_on(cluster, |_| ());
            assert!(report.passed(), "in the {view:?} view:\n{report}");
            held.extend(report.held());
        }
    }
    assert_eq!(held.len(), 22);
}

#[test]
fn a_transport_that_loses_answers_and_says_so_passes() {
    for view in VIEWS {
        let mut lose = false;
        let report = check_on(cluster(view, 4), |transport| {
            transport.event = Box::new(move |event| match event {
                Event::Answered(id, _) if !std::mem::replace(&mut lose, false) => {
                    lose = true;
                    Some(Event::Answered(id, BatchOutcome::Unknown("timed out".into())))
                }
                other => Some(other),
            });
        });
        assert!(report.passed(), "in the {view:?} view:\n{report}");
    }
}

#[test]
fn a_slow_call_is_caught() {
    breaks(Rule::NeverBlocks, &[View::Create], |transport| transport.call_time = 3 * SECOND);
}

#[test]
fn unannounced_news_is_caught() {
    breaks(Rule::Wakes, &VIEWS, |transport| transport.timeout = |_| None);
}

#[test]
fn a_timeout_in_the_past_is_caught() {
    breaks(Rule::NeverSpins, &[View::Create], |transport| transport.timeout = |_| Some(Time::ZERO));
}

#[test]
fn an_unanswered_repeat_of_a_registration_or_a_finish_is_caught() {
    let only_once = |is: fn(&Request) -> bool| {
        let mut seen = false;
        move |request| (!is(&request) || !std::mem::replace(&mut seen, true)).then_some(request)
    };
    requests_break(Rule::Registers, &VIEWS, only_once(|it| matches!(it, Request::Register(_))));
    requests_break(Rule::Finishes, &VIEWS, only_once(|it| matches!(it, Request::Finish(_))));
}

#[test]
fn an_answer_under_another_id_is_caught() {
    events_break(Rule::AnswersBatches, &VIEWS, |event| match event {
        Event::Answered(id, outcome) => Some(Event::Answered(BatchId::new(id.get() + 1), outcome)),
        other => Some(other),
    });
}

#[test]
fn a_grant_without_its_profile_is_caught() {
    events_break(Rule::Grants, &[View::Ask], |event| match event {
        Event::Granted(it) => {
            Some(Event::Granted(Grant::new(it.container(), ProfileId::DEFAULT, it.host())))
        }
        other => Some(other),
    });
}

#[test]
fn dropped_zeros_are_caught() {
    let hook = rebuilding(|relax, at, count| (count > 0).then_some((relax, at, count)), both);
    requests_break(Rule::AbsoluteAsks, &[View::Ask], hook);
}

#[test]
fn a_rejection_that_is_hidden_is_caught() {
    events_break(Rule::RejectsOversized, &[View::Ask], |event| match event {
        Event::Answered(id, _) => Some(Event::Answered(id, BatchOutcome::Applied)),
        other => Some(other),
    });
}

#[test]
fn dropped_releases_are_caught() {
    let hook = rebuilding(|relax, at, count| Some((relax, at, count)), blacklist);
    requests_break(Rule::ConfirmsReleases, &[View::Ask], hook);
}

#[test]
fn a_strict_wish_that_relaxes_is_caught() {
    let hook = rebuilding(|_, at, count| Some((Locality::Anywhere, at, count)), both);
    requests_break(Rule::StrictLocality, &[View::Ask], hook);
    requests_break(Rule::StrictLocality, &[View::Create], |request| match request {
        Request::Create(it) => {
            Some(Request::Create(it.with_preference([], [], Locality::Anywhere)))
        }
        other => Some(other),
    });
}

#[test]
fn an_ignored_blacklist_is_caught() {
    let hook = rebuilding(|relax, at, count| Some((relax, at, count)), releases);
    requests_break(Rule::Blacklist, &[View::Ask], hook);
    requests_break(Rule::Blacklist, &[View::Create], |request| match request {
        Request::Create(order) => Some(Request::Create(order.with_avoided([]))),
        other => Some(other),
    });
}

#[test]
fn a_missing_launch_result_is_caught() {
    events_break(Rule::Launches, &VIEWS, |it| (!matches!(it, Event::Launched(..))).then_some(it));
}

#[test]
fn a_wrong_or_missing_exit_is_caught() {
    let changing = |from: ExitCause, to: Option<Exit>| {
        move |event| match event {
            Event::Exited(id, exit) if exit.cause() == from => Some(Event::Exited(id, to.clone()?)),
            other => Some(other),
        }
    };
    let success = Some(Exit::from_code(0));
    events_break(Rule::ReportsExits, &VIEWS, changing(ExitCause::Failed, success.clone()));
    events_break(Rule::ReportsExits, &VIEWS, changing(ExitCause::Failed, None));
    events_break(Rule::Stops, &VIEWS, changing(ExitCause::Released, success));
}

#[test]
fn an_unconfirmed_delete_of_an_unknown_worker_is_caught() {
    let mut known = BTreeSet::new();
    events_break(Rule::UnknownContainers, &[View::Create, View::Offer], move |event| {
        match &event {
            Event::Launched(id, _) => drop(known.insert(id.clone())),
            Event::Exited(id, _) if !known.contains(id) => return None,
            _ => {}
        }
        Some(event)
    });
}

#[test]
fn a_second_worker_from_a_repeated_create_is_caught() {
    let mut seen = BTreeSet::new();
    requests_break(Rule::CreatesOnce, &[View::Create], move |request| match request {
        Request::Create(order) if !seen.insert(order.worker()) => {
            Some(Request::Create(Create::new(WorkerId::new(9, 9), order.profile().clone())))
        }
        other => Some(other),
    });
}

#[test]
fn each_ignored_word_about_offers_is_caught() {
    let offer = &[View::Offer];
    requests_break(Rule::Offers, offer, |it| (it != Request::Revive).then_some(it));
    requests_break(Rule::Suppresses, offer, |it| (it != Request::Suppress).then_some(it));
    requests_break(Rule::Declines, offer, |request| match request {
        Request::Decline { offer, .. } => Some(Request::decline(offer, Duration::ZERO)),
        other => Some(other),
    });
    events_break(Rule::OfferUsedOnce, offer, |event| match event {
        Event::Launched(id, _) => Some(Event::Launched(id, LaunchResult::Accepted)),
        other => Some(other),
    });
}

#[test]
fn a_wrong_list_is_caught_and_no_list_is_allowed() {
    events_break(Rule::Lists, &VIEWS, |event| match event {
        Event::Listed(id, _) => Some(Event::Listed(id, Vec::new())),
        other => Some(other),
    });
    events_break(Rule::Lists, &VIEWS, |event| match event {
        Event::Listed(_, listed) => Some(Event::Listed(ListId::new(0), listed)),
        other => Some(other),
    });
    let report = check_on(cluster(View::Ask, 4), |transport| {
        transport.request = Box::new(|it| (!matches!(it, Request::List(_))).then_some(it));
    });
    assert!(report.passed() && report.held().all(|rule| rule != Rule::Lists), "{report}");
}

#[test]
fn a_provisioner_that_names_no_hosts_passes() {
    struct Pool(Vec<WorkerReport>);
    impl Provisioner for Pool {
        fn create(&mut self, order: &Create) -> Result<(), Box<dyn std::error::Error>> {
            if *order.spec() == LaunchSpec::new("exit") {
                self.0.push(WorkerReport::Exited(order.worker(), Exit::from_code(3)));
            }
            Ok(())
        }

        fn stop(&mut self, _worker: WorkerId) {}

        fn poll_report(&mut self) -> Option<WorkerReport> {
            self.0.pop()
        }
    }

    let mut now = Time::ZERO;
    let report = kit().check(&mut Provisioned::new(Pool(Vec::new())), |wait| {
        now += wait;
        now
    });
    assert!(report.passed() && report.held().any(|rule| rule == Rule::Stops), "{report}");
}

#[test]
fn a_separate_node_manager_is_the_one_that_is_checked() {
    struct Deaf;
    impl NodeManager for Deaf {
        fn launch(&mut self, _now: Time, _launch: Launch) {}
        fn stop(&mut self, _now: Time, _stop: Stop) {}
    }

    let mut now = Time::ZERO;
    let report = kit().check_pair(&mut cluster(View::Ask, 4).connect(), &mut Deaf, |wait| {
        now += wait;
        now
    });
    assert_eq!(Vec::from_iter(report.broken().map(|(rule, _)| rule)), [Rule::Launches]);
}
