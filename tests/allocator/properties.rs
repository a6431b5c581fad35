//! Any order of grants, exits, repeats and changes of mind.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::scenario::*;

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Tell(Box<Input>),
    Answer(BatchOutcome),
    Decide,
    Wait(u64),
}

fn host() -> impl Strategy<Value = HostName> {
    (0..6u8).prop_map(|n| format!("h{n}").into())
}

/// Few ids, so that reports repeat and come out of order.
fn container(view: View) -> impl Strategy<Value = ContainerId> {
    (1..24u64).prop_map(move |n| if view == View::Ask { n.into() } else { worker(n).into() })
}

fn input(view: View) -> impl Strategy<Value = Input> {
    let profile = || prop::sample::select(&[P, P, Q][..]);
    let cause = || {
        prop::sample::select(
            &[ExitCause::Succeeded, ExitCause::Failed, ExitCause::Preempted, ExitCause::NodeLost][..],
        )
    };
    let state =
        prop::sample::select(&[NodeState::Usable, NodeState::Draining, NodeState::Lost][..]);
    let result = prop_oneof![3 => Just(LaunchResult::Accepted), 1 => Just(LaunchResult::Unknown), 1 => cause().prop_map(|cause| LaunchResult::Refused(Exit::new(cause)))];
    let hosts = |sizes| prop::collection::vec(host(), sizes);
    let preferences = prop_oneof![
        prop::collection::vec((host(), 0..5u32), 0..4).prop_map(Preferences::weights),
        prop::collection::vec(hosts(0..3), 0..6).prop_map(Preferences::replicas),
        prop::collection::vec(hosts(1..3), 1..6)
            .prop_map(|tasks| Preferences::replicas(tasks).unplaced()),
    ];
    let placed = (container(view), profile(), host(), 0..40u8).prop_map(
        move |(container, profile, host, offer)| match view {
            View::Offer => Event::Offered(Offer::new(offer.to_string(), host, size(3, 65_536))),
            _ => Event::Granted(Grant::new(container, profile, host)),
        },
    );
    let event = prop_oneof![
        8 => placed,
        4 => (container(view), result).prop_map(|(container, result)| Event::Launched(container, result)),
        3 => (container(view), cause()).prop_map(|(container, cause)| Event::Exited(container, Exit::new(cause))),
        1 => (host(), state, 0..2u8).prop_map(|(host, state, rack)| Event::Node(NodeUpdate::new(host, state).with_rack(format!("/r{rack}")))),
        1 => container(view).prop_map(|container| Event::Waiting(container, "full".into())),
    ];
    prop_oneof![
        16 => event.prop_map(Input::Event),
        3 => (profile(), 0..8u32).prop_map(|(profile, target)| Input::SetTarget(profile, target)),
        2 => (profile(), preferences).prop_map(|(profile, wishes)| Input::SetPreferences(profile, Box::new(wishes))),
        1 => hosts(0..3).prop_map(Input::SetExcluded),
        1 => container(view).prop_map(Input::StopContainer),
    ]
}

pub(crate) fn history() -> impl Strategy<Value = (View, Vec<Step>)> {
    prop::sample::select(&[View::Ask, View::Ask, View::Create, View::Offer][..]).prop_flat_map(|view| {
        let outcome = prop_oneof![6 => Just(BatchOutcome::Applied), 1 => Just(BatchOutcome::Unknown("reset".into())), 1 => Just(BatchOutcome::RegistrationLost)];
        let step = prop_oneof![
            10 => input(view).prop_map(|input| Step::Tell(Box::new(input))),
            3 => Just(Step::Decide),
            2 => outcome.prop_map(Step::Answer),
            1 => (0..5u64).prop_map(Step::Wait),
        ];
        (Just(view), prop::collection::vec(step, 0..120))
    })
}

pub(crate) fn policies() -> Policies {
    failures(FailureConfig::new().without_budget())
}

pub(crate) fn play(view: View, steps: &[Step]) -> Scenario {
    let mut app =
        Scenario::with(AllocatorConfig::default().with_view(view), policies(), Profile::default());
    app.define(Profile::default().with_id(Q).with_slots(2).with_relax(Locality::Rack));
    (app.answers, app.accepts) = (false, false);
    for step in steps.iter().cloned() {
        match step {
            Step::Tell(input) => app.tell(*input),
            Step::Answer(outcome) if !app.batches.is_empty() => app.answer(outcome),
            Step::Answer(_) | Step::Decide => app.settle(),
            Step::Wait(time) => app.wait(secs(time)),
        };
        app.allocator.audit().unwrap();
    }
    app
}

/// Plays a manager that works: it serves what it has been asked for, and nothing else.
fn heal(app: &mut Scenario, view: View) {
    (app.answers, app.accepts) = (true, true);
    app.settle();
    if !app.batches.is_empty() {
        app.answer(BatchOutcome::Applied);
    }
    (0..6).for_each(|n| _ = app.node(&format!("h{n}"), NodeState::Usable));
    app.exclude(&[]).wait(secs(400)).tell(Input::SetPreferences(Q, Box::default()));
    for round in 0..20 {
        let fresh = format!("fresh{round}");
        match view {
            View::Ask => {
                let asked = [P, Q]
                    .into_iter()
                    .filter(|profile| app.asked_of(*profile) > 0)
                    .collect::<Vec<_>>();
                app.events(asked.into_iter().map(|profile| {
                    Event::Granted(Grant::new(
                        format!("{fresh}-{profile}"),
                        profile,
                        fresh.as_str(),
                    ))
                }));
            }
            View::Create => {
                let pending =
                    app.allocator.workers().into_iter().map(|worker| worker.container().clone());
                app.events(
                    pending.map(|container| Event::Launched(container, LaunchResult::Accepted)),
                );
            }
            _ => {
                _ = app.event(Event::Offered(Offer::new(
                    fresh.as_str(),
                    fresh.as_str(),
                    size(8, 65_536),
                )))
            }
        }
        app.wait(secs(10));
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn each_grant_has_one_fate_and_running_reaches_the_target((view, steps) in history()) {
        let mut app = play(view, &steps);
        // A worker whose slow start was explained has no timeout, and waits for its result.
        for worker in app.allocator.workers() {
            app.event(Event::Launched(worker.container().clone(), LaunchResult::Accepted));
        }
        heal(&mut app, view);

        let launched: BTreeSet<_> = app.launches.iter().map(|launch| launch.container().clone()).collect();
        prop_assert_eq!(launched.len(), app.launches.len(), "a container was launched twice");
        let returned = pick(&app.notices, |notice| if let Notice::Returned(id, _) = notice { Some(id.clone()) } else { None });
        prop_assert!(returned.iter().all(|id| !launched.contains(id)), "a container was both used and given back");
        let ended = pick(&app.notices, |notice| if let Notice::Ended(worker, ..) = notice { Some(worker.clone()) } else { None });
        let workers: Vec<_> = ended.into_iter().chain(app.allocator.workers()).collect();
        prop_assert_eq!(workers.iter().map(Worker::id).collect::<BTreeSet<_>>().len(), workers.len(), "a worker ended twice");

        let told = |wanted: fn(&Event) -> Option<ContainerId>| pick(&steps, |step| match step {
            Step::Tell(input) => if let Input::Event(event) = &**input { wanted(event) } else { None },
            _ => None,
        });
        let exited = told(|event| if let Event::Exited(id, _) = event { Some(id.clone()) } else { None });
        for id in told(|event| if let Event::Granted(grant) = event { Some(grant.container().clone()) } else { None }) {
            let used = workers.iter().any(|worker| *worker.container() == id);
            prop_assert!(used || returned.contains(&id) || exited.contains(&id), "{id} has no fate");
        }

        for profile in [P, Q] {
            let counts = app.allocator.explain(profile).counts();
            let running = app.allocator.workers().iter().filter(|worker| worker.profile() == profile).count();
            prop_assert!(counts.running() >= counts.target(), "{}", app.allocator.explain(profile));
            prop_assert_eq!((counts.running(), counts.starting(), counts.pending()), (running as u64, 0, 0));
        }
        prop_assert!(app.rows.is_empty(), "rows are left: {:?}", app.rows);
        let blacklist = pick(&app.allocator.failure_tracker().blacklist(), |host| Some(host.to_string()));
        prop_assert_eq!(app.blacklist.iter().cloned().collect::<Vec<_>>(), blacklist);
        prop_assert_eq!(app.told("the request builder") + app.told("the locality matcher"), 0);
    }

    #[test]
    fn the_same_inputs_give_the_same_outputs((view, steps) in history()) {
        let (one, other) = (play(view, &steps), play(view, &steps));
        prop_assert_eq!((one.batches, one.requests, one.launches, one.notices), (other.batches, other.requests, other.launches, other.notices));
    }

    #[test]
    fn no_row_exceeds_its_total_and_the_totals_are_what_is_missing((view, steps) in history()) {
        let mut app = play(view, &steps);
        app.answers = true;
        if view == View::Ask && !app.settle().batches.is_empty() {
            app.answer(BatchOutcome::Applied);
            for ((profile, relax, _), count) in &app.rows {
                prop_assert!(Some(count) <= app.rows.get(&(*profile, *relax, "*".into())));
            }
            for explanation in [P, Q].map(|profile| app.allocator.explain(profile)) {
                let counts = explanation.counts();
                let missing = counts.target().saturating_sub(counts.starting() + counts.running());
                prop_assert_eq!(u64::from(app.asked_of(explanation.profile())), counts.pending());
                prop_assert!(counts.pending() == missing || !matches!(explanation.wait(), Wait::Busy | Wait::Locality(_)));
            }
        }
    }
}
