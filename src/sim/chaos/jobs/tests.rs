//! Each check can fail: a master that is given other rules than the witness, or whose messages are
//! changed, is caught.

use std::time::Duration;

use super::event::Event;
use super::plan::secs;
use super::{Tampering, play};
use crate::cluster::JobEnd;
use crate::model::Time;

const NONE: Tampering = Tampering::NONE;

/// Some seed that holds as it is must break `rule` when it is tampered with.
#[track_caller]
fn assert_caught(rule: &str, tampering: Tampering) {
    let breaks = |seed| play(seed, tampering, false).is_err_and(|it| it.rule().contains(rule));
    assert!((0..400).any(|seed| breaks(seed) && play(seed, NONE, false).is_ok()), "{rule}");
}

#[test]
fn an_overfilled_node_or_device_is_caught() {
    assert_caught("is overfilled", Tampering { seat: |it| it.node = 0, ..NONE });
    let seat = |it: &mut super::nodes::Seat| it.gpus >>= it.gpus.trailing_zeros() % 8;
    assert_caught("is overfilled", Tampering { seat, ..NONE });
}

#[test]
fn a_passed_limit_is_caught() {
    assert_caught(
        "past its limit",
        Tampering {
            settings: |it| it.tree.0.iter_mut().for_each(|it| it.limit = [None; 3]),
            ..NONE
        },
    );
}

#[test]
fn a_repeated_rank_is_caught() {
    assert_caught("a rank is there twice", Tampering { seat: |it| it.rank = Some(0), ..NONE });
}

#[test]
fn a_gang_that_starts_or_goes_in_part_is_caught() {
    let tampering = Tampering {
        job: |it| {
            (it.is_gang, it.restarts_whole, it.required, it.preferred) = (false, false, None, None)
        },
        ..NONE
    };
    for rule in ["started in part", "warned in part", "stopped in part"] {
        assert_caught(rule, tampering);
    }
}

#[test]
fn a_gang_outside_its_domain_is_caught() {
    assert_caught("required domain", Tampering { job: |it| it.required = None, ..NONE });
}

#[test]
fn a_missed_fit_is_caught() {
    assert_caught(
        "fits by brute force",
        Tampering {
            job: |it| (it.required, it.preferred) = (it.required.and(Some(2)), None),
            ..NONE
        },
    );
}

#[test]
fn a_short_or_missing_warning_is_caught() {
    assert_caught("give it the grace", Tampering { settings: |it| it.grace /= 2, ..NONE });
    let event = |it| Some(it).filter(|it| !matches!(it, Event::Warned(..)));
    assert_caught("before any warning", Tampering { event, ..NONE });
}

#[test]
fn a_protected_victim_is_caught() {
    assert_caught("is protected", Tampering { job: |it| it.protection = None, ..NONE });
    assert_caught("is protected", Tampering { settings: |it| it.min_run_time = secs(0), ..NONE });
}

#[test]
fn an_eviction_without_a_right_is_caught() {
    assert_caught("has a right", Tampering { settings: |it| it.by_priority = true, ..NONE });
    assert_caught(
        "within its guarantee",
        Tampering { settings: |it| it.tree.0[1].guarantee = Default::default(), ..NONE },
    );
}

#[test]
fn a_needless_or_useless_victim_is_caught() {
    assert_caught("needless victim", Tampering { job: |it| it.kinds[0].0.0[0] += 1, ..NONE });
    assert_caught("does not fit without", Tampering { job: |it| it.kinds[0].0.0[0] = 1, ..NONE });
}

#[test]
fn an_eviction_that_costs_a_retry_is_caught() {
    let event = |it| match it {
        Event::Warned(id, _) => Some(Event::Ended(id.job(), JobEnd::Failed)),
        other => Some(other),
    };
    assert_caught("had retries left", Tampering { event, ..NONE });
    assert_caught("had retries left", Tampering { job: |it| it.retries = 0, ..NONE });
}

#[test]
fn a_delayed_reservation_is_caught() {
    assert_caught(
        "should have a reservation",
        Tampering { settings: |it| it.reserve_after = Duration::MAX, ..NONE },
    );
    assert_caught(
        "delayed past its reservation",
        Tampering { job: |it| it.priority = it.retries as i32, ..NONE },
    );
}

#[test]
fn evictions_that_never_stop_are_caught() {
    // The jobs take turns at the top, and the witness is shown no eviction to object to sooner.
    let tampering = Tampering {
        meddle: |master, now| {
            let last = master.jobs().last().map(|(job, _)| *job);
            last.map(|job| master.set_priority(now, job, now.as_millis() as i32));
        },
        job: |it| it.priority = 0,
        event: |it| match it {
            Event::Warned(id, _) => Some(Event::Lost(id)),
            other => Some(other),
        },
        ..NONE
    };
    assert_caught("evictions go on", tampering);
}

#[test]
fn a_job_that_never_ends_is_caught() {
    assert_caught("and never ends", Tampering { job: |it| it.kinds[0].0.0[0] = 100, ..NONE });
}

#[test]
fn a_wake_up_in_the_past_is_caught() {
    assert_caught("it spins", Tampering { wake_up: |_| Some(Time::ZERO), ..NONE });
}

#[test]
fn a_snapshot_that_loses_executors_is_caught() {
    let event = |it| match it {
        Event::Listed(job, _) => Some(Event::Listed(job, Vec::new())),
        other => Some(other),
    };
    assert_caught("fits by brute force", Tampering { event, ..NONE });
}
