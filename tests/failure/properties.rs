//! Rules that hold under any order of events.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use wharfinger::failure::{BlacklistReason, FailureConfig, FailureTracker};
use wharfinger::{ExitCause, PolicyState, Time};

use crate::script::*;

const HOSTS: &[&str] = &["a", "b", "c", "d", "e", "f"];

#[derive(Clone, Debug)]
enum Step {
    Wait(Duration),
    End(&'static str, ExitCause, Duration),
    Tasks(&'static str, bool),
    Lose(&'static str),
    Regain(&'static str),
    Exclude(Vec<&'static str>),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    use ExitCause::*;
    let host = || select(HOSTS);
    let span = || select(&[Duration::ZERO, SECOND, MINUTE, HOUR, DAY][..]);
    let cause = select(&[Failed, Failed, NodeLost, NodeFault, LimitExceeded, Succeeded][..]);
    let step = prop_oneof![
        2 => span().prop_map(Step::Wait),
        4 => (host(), cause, span()).prop_map(|(host, cause, ran)| Step::End(host, cause, ran)),
        2 => (host(), any::<bool>()).prop_map(|(host, good)| Step::Tasks(host, good)),
        1 => host().prop_map(Step::Lose),
        1 => host().prop_map(Step::Regain),
        1 => subsequence(HOSTS, 0..=6).prop_map(Step::Exclude),
    ];
    vec(step, 0..60)
}

fn take(app: &mut Script, step: &Step) {
    match *step {
        Step::Wait(span) => _ = app.waits(span),
        Step::End(host, cause, ran_for) => _ = app.ends(host, cause, ran_for),
        Step::Tasks(host, good) => (0..5).for_each(|_| _ = app.task(host, good)),
        Step::Lose(host) => _ = app.loses(host),
        Step::Regain(host) => _ = app.regains(host),
        Step::Exclude(ref hosts) => _ = app.excludes(hosts),
    }
}

fn observe(app: &mut Script) -> impl PartialEq + std::fmt::Debug + use<> {
    let hosts: Vec<_> = HOSTS.iter().map(|host| (app.stay(host), app.failures_on(host))).collect();
    (app.listed(), hosts, app.failures(), app.gave_up(), app.pause())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_changes_add_up_to_a_list_that_keeps_to_the_cap(steps in steps()) {
        let (mut app, mut told) = (Script::on_hosts(6), BTreeSet::new());
        for step in &steps {
            take(&mut app, step);
            for change in app.changes() {
                let (sign, host) = change.split_at(1);
                let is_news = if sign == "+" { told.insert(host.into()) } else { told.remove(host) };
                prop_assert!(is_news, "{change}");
            }
            prop_assert_eq!(&told, &app.listed().into_iter().collect::<BTreeSet<String>>());
            let list = app.tracker.blacklist();
            let automatic = list.iter().filter(|host| app.tracker.blacklisted(host) != Some(BlacklistReason::Excluded)).count();
            prop_assert!(automatic <= 2 && (automatic == 0 || list.len() < 6), "{list:?}");
            prop_assert!(app.tracker.poll_timeout().is_none_or(|next| next > app.now));
        }
    }

    #[test]
    fn a_restart_at_any_step_changes_nothing_that_follows(before in steps(), after in steps()) {
        let mut app = Script::on_hosts(6);
        before.iter().for_each(|step| take(&mut app, step));
        let mut restarted = app.restarted(FailureConfig::new(), Time::ZERO);
        for step in &after {
            prop_assert_eq!(observe(&mut app), observe(&mut restarted));
            take(&mut app, step);
            take(&mut restarted, step);
        }
    }

    #[test]
    fn no_number_in_a_stored_state_causes_a_panic(
        steps in steps(),
        row in 0..20usize,
        column in 0..4usize,
        number in select(&[0, 1, u32::MAX as u64, u64::MAX][..]),
    ) {
        let mut app = Script::on_hosts(6);
        steps.iter().for_each(|step| take(&mut app, step));
        let saved = app.tracker.save(app.now);
        let mut damaged = PolicyState::new(saved.name(), saved.version());
        for (at, (key, values)) in saved.rows().enumerate() {
            let values = values.iter().enumerate();
            damaged.push(key, values.map(|(i, old)| if (at, i) == (row, column) { number } else { *old }));
        }
        if app.tracker.restore(app.now, &damaged).is_err() {
            prop_assert_eq!(app.tracker.save(app.now), saved);
        }
        steps.iter().for_each(|step| take(&mut app, step));
    }
}
