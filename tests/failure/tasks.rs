//! A bad host against a bad job.

use wharfinger::failure::FailureTracker;

use crate::script::*;

/// Runs `tasks` on hosts drawn at random, each of which fails at its `rate`. A listed host gets no
/// more. Returns how many tasks host 0 ran.
fn run(app: &mut Script, hosts: u32, tasks: u32, rate: impl Fn(u32) -> f64) -> u32 {
    let mut random = fastrand::Rng::with_seed(1);
    let mut on_first = 0;
    for _ in 0..tasks {
        let host = random.u32(0..hosts);
        let name = format!("h{host}");
        if app.stay(&name).is_zero() {
            on_first += u32::from(host == 0);
            app.task(&name, random.f64() >= rate(host));
        }
    }
    on_first
}

/// A cluster on which every host has just finished a task.
fn healthy(hosts: u32) -> Script {
    let mut app = Script::on_hosts(hosts);
    for host in 0..hosts {
        app.task(&format!("h{host}"), true);
    }
    app
}

fn fail_tasks<'a>(app: &'a mut Script, host: &str, tasks: u32) -> &'a mut Script {
    (0..tasks).fold(app, |app, _| app.task(host, false))
}

#[test]
fn a_job_that_fails_everywhere_lists_no_host_and_costs_no_budget() {
    for hosts in [2, 5, 40, 1500] {
        for rate in [0.02, 0.3, 0.7, 1.0] {
            let mut app = Script::on_hosts(hosts);
            run(&mut app, hosts, 4000, |_| rate);
            assert_eq!(app.listed(), NOTHING, "{hosts} hosts that fail {rate}");
            assert_eq!((app.failures(), app.pause().as_secs()), (0, 0));
        }
    }
}

#[test]
fn a_host_that_fails_everything_is_caught_even_in_a_bad_job() {
    for (hosts, rate, most_tasks) in [(2, 0.0, 20), (40, 0.0, 5), (40, 0.1, 12), (40, 0.5, 40)] {
        let mut app = Script::on_hosts(hosts);
        let wasted = run(&mut app, hosts, 4000, |host| if host == 0 { 1.0 } else { rate });
        assert_eq!(app.listed(), ["h0"], "{hosts} hosts that fail {rate}");
        assert!(wasted <= most_tasks, "{wasted} tasks on {hosts} hosts that fail {rate}");
    }
}

#[test]
fn several_hosts_that_fail_half_their_tasks_are_all_caught() {
    let mut app = Script::on_hosts(30);
    run(&mut app, 30, 4000, |host| if host < 3 { 0.5 } else { 0.01 });
    assert_eq!(app.listed(), ["h0", "h1", "h2"]);
}

#[test]
fn among_healthy_peers_it_takes_five_failures() {
    let mut app = healthy(40);
    assert_eq!(fail_tasks(&mut app, "h0", 4).listed(), NOTHING);
    assert_eq!(app.task("h0", false).stay("h0"), HOUR);
    assert_eq!(fail_tasks(&mut app, "h0", 20).stay("h0"), HOUR);
}

#[test]
fn successes_clear_suspicion() {
    let mut app = healthy(40);
    for _ in 0..10 {
        fail_tasks(&mut app, "h0", 4);
        (0..17).fold(&mut app, |app, _| app.task("h0", true));
    }
    assert_eq!(app.listed(), NOTHING);
}

#[test]
fn a_host_without_peers_is_not_blamed() {
    assert_eq!(fail_tasks(&mut Script::default(), "h0", 500).listed(), NOTHING);
}

#[test]
fn the_first_hosts_to_meet_a_bad_stage_are_freed_when_the_rest_fail_too() {
    let mut app = healthy(12);
    assert_eq!(fail_tasks(&mut app, "h0", 16).listed(), ["h0"]);
    for host in 1..12 {
        fail_tasks(&mut app, &format!("h{host}"), 16);
    }
    assert_eq!(app.listed(), NOTHING);
}

#[test]
fn a_bad_stage_much_later_frees_nobody() {
    let mut app = healthy(12);
    fail_tasks(&mut app, "h0", 16).waits(5 * MINUTE);
    run(&mut app, 12, 200, |_| 1.0);
    assert_eq!(app.listed(), ["h0"]);
}

#[test]
fn a_bad_stage_does_not_free_a_host_whose_containers_failed_as_well() {
    let mut app = healthy(12);
    fail_tasks(&mut app, "h0", 16).fails("h0", 2);
    run(&mut app, 12, 200, |_| 1.0);
    assert_eq!(app.listed(), ["h0"]);
}

#[test]
fn the_peers_and_the_appeals_that_are_kept_stop_at_32() {
    let mut app = Script::default();
    for bad in 0..40 {
        (0..32).for_each(|good| _ = app.task(&format!("good{good}"), true));
        (0..8).for_each(|_| _ = app.task(&format!("bad{bad}"), false));
    }
    let state = app.tracker.save(app.now);
    let rows = |kind: &str| state.rows().filter(|(name, _)| name.starts_with(kind)).count();
    assert_eq!((app.listed().len(), rows("peer"), rows("appeal")), (40, 32, 32));
}
