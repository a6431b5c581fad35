//! Gangs that require or prefer one domain.

use wharfinger::cluster::*;

use crate::scenario::*;

/// Racks as their block, name and the cores of each node. The nodes of rack `B` are `B1`, `B2` and so on.
fn racks(racks: &[(u32, &str, &[u32])]) -> Scenario {
    let mut cluster = Scenario::prompt(levels(), &[]);
    for &(block, rack, nodes) in racks {
        for (number, &count) in (1..).zip(nodes) {
            let node = Node::new(format!("{rack}{number}"), cores(count)).with_rack(rack);
            cluster.register(node.with_label(&format!("block={block}")));
        }
    }
    cluster
}

fn levels() -> JobMasterConfig {
    preempting([]).with_topology(["block", "rack", "host"])
}

/// The cluster of Kueue's tests.
fn two_blocks() -> Scenario {
    racks(&[(1, "A", &[1]), (1, "B", &[1, 1, 1]), (2, "C", &[1]), (2, "D", &[2])])
}

/// From Kueue.
#[test]
fn a_gang_takes_the_tightest_domain_that_holds_it() {
    let mut cluster = two_blocks();
    let job = cluster.submit(gang(2, 1).with_required_domain("rack"));
    assert_eq!(cluster.placed(job), "D1 D1");
}

/// From Kueue.
#[test]
fn a_gang_that_no_required_domain_holds_is_told_how_much_fits() {
    let mut cluster = two_blocks();
    let job = cluster.submit(gang(4, 1).with_required_domain("rack"));
    let why = cluster.why(job);
    assert!(why.contains("one idle rack would have room for 3 of 4"), "{why}");
}

/// From Kueue.
#[test]
fn a_preference_widens_by_one_level() {
    let mut cluster = two_blocks();
    let job = cluster.submit(gang(4, 1).with_preferred_domain("rack"));
    assert_eq!(cluster.placed(job), "A1 B1 B2 B3");
}

/// From Kueue.
#[test]
fn a_gang_with_a_preference_is_measured_against_the_whole_cluster() {
    let mut cluster = two_blocks();
    let large = cluster.submit(gang(10, 1).with_preferred_domain("block"));
    assert!(cluster.why(large).contains("room for 7 of 10"), "{}", cluster.why(large));
    let exact = cluster.submit(gang(7, 1).with_preferred_domain("block"));
    assert_eq!(cluster.held(exact), 7);
}

/// From Kueue.
#[test]
fn fewer_racks_beat_fewer_hosts() {
    let mut cluster = racks(&[(1, "A", &[2]), (1, "B", &[2]), (1, "C", &[1, 1, 1, 1])]);
    let job = cluster.submit(gang(4, 1).with_required_domain("block"));
    assert_eq!(cluster.placed(job), "C1 C2 C3 C4");
}

#[test]
fn one_rack_name_in_two_blocks_is_two_racks_and_a_node_with_none_is_in_no_rack() {
    let mut cluster = racks(&[(1, "A", &[1])]);
    cluster.register(Node::new("other", cores(1)).with_rack("A").with_label("block=2"));
    cluster.register(Node::new("bare", cores(8)));
    let job = cluster.submit(gang(2, 1).with_required_domain("rack"));
    assert_eq!(cluster.placed(job), "");
}

#[test]
fn a_preference_never_widens_past_the_required_level() {
    let mut cluster = two_blocks();
    let job =
        cluster.submit(gang(5, 1).with_preferred_domain("rack").with_required_domain("block"));
    assert_eq!(cluster.placed(job), "");
}

#[test]
fn a_replacement_stays_in_the_gangs_required_domain_also_after_a_restart() {
    let mut cluster = racks(&[(1, "A", &[1, 1]), (1, "B", &[8])]);
    let job = cluster.submit(gang(2, 1).with_required_domain("rack"));
    cluster.disconnect("A2");
    let mut cluster = cluster.restarted(levels());
    assert_eq!(cluster.placed(job), "A1");
    cluster.register(Node::new("A3", cores(1)).with_rack("A").with_label("block=1"));
    assert_eq!(cluster.placed(job), "A1 A3");
}

#[test]
fn a_gang_that_loses_its_whole_rack_starts_in_one_other() {
    let mut cluster = racks(&[(1, "A", &[2]), (1, "B", &[1]), (1, "C", &[1, 1, 1])]);
    let job = cluster.submit(gang(2, 1).with_required_domain("rack"));
    cluster.disconnect("A1");
    assert_eq!(cluster.placed(job).matches('C').count(), 2, "{}", cluster.placed(job));
}

#[test]
fn victims_are_taken_in_the_one_rack_that_is_cheapest_to_clear() {
    let mut cluster = racks(&[(1, "A", &[2, 2]), (1, "B", &[2, 2])]);
    cluster.submit(gang(4, 1).with_required_domain("rack"));
    let small = cluster.submit(job(1, 1));
    let rack = cluster.placed(small).remove(0);
    let taker = cluster.submit(gang(2, 2).with_required_domain("rack").with_priority(1));
    cluster.wait(GRACE);
    assert_eq!(
        (cluster.killed(), cluster.placed(taker)),
        (vec![small], format!("{rack}1 {rack}2"))
    );
}

#[test]
fn a_waiting_gang_reserves_one_rack_and_its_status_names_the_level() {
    let mut cluster = racks(&[(1, "A", &[2, 2]), (1, "B", &[2, 2])]);
    let in_a_rack =
        |count, limit| batch(count, 1).with_required_domain("rack").with_time_limit(secs(limit));
    let [late, soon] = [2 * HOUR, HOUR].map(|limit| cluster.submit(in_a_rack(3, limit)));
    let racks = [late, soon].map(|it| cluster.placed(it).remove(0));
    let waiting = cluster.submit(in_a_rack(4, HOUR));
    cluster.wait(60);
    assert!(
        cluster.why(waiting).contains("one rack has room for 1 of 4"),
        "{}",
        cluster.why(waiting)
    );
    let endless = cluster.submit(job(2, 1));
    assert_eq!((cluster.held(endless), cluster.placed(endless).remove(0)), (1, racks[0]));
    cluster.wait(HOUR);
    assert_eq!(cluster.started(waiting), Some(HOUR));
}

#[test]
fn a_domain_that_makes_no_sense_is_refused() {
    let mut cluster = two_blocks();
    for spec in [gang(1, 1).with_required_domain("zone"), job(1, 1).with_required_domain("rack")] {
        cluster.master.submit(cluster.now, spec).unwrap_err();
    }
    cluster.submit(gang(9, 1).with_required_domain("block"));
    let error = cluster.master.reconfigure(cluster.now, patient()).unwrap_err();
    assert!(error.to_string().contains("`block`"), "{error}");
}

#[test]
fn a_waiting_gang_keeps_its_level_when_the_levels_change() {
    let mut cluster = racks(&[(1, "A", &[1]), (1, "B", &[1])]);
    cluster.reconfigure(preempting([]).with_topology(["rack", "host"]));
    let job = cluster.submit(gang(2, 1).with_required_domain("rack"));
    cluster.reconfigure(levels());
    assert_eq!(cluster.placed(job), "");
}
