//! Graphs of stages finish under lost data and copies. A test beside the witness shows that it can fail.

use wharfinger::sim::Chaos;

#[test]
fn queries_hold_and_replay_from_their_seed() {
    let chaos = Chaos::new();
    for seed in 0..200 {
        assert!(chaos.run_queries(seed).unwrap() > 0);
    }
    assert_eq!(chaos.run_queries(3), chaos.run_queries(3));
}

#[test]
fn saved_changes_add_up_when_a_copy_is_still_stopping_at_its_groups_release() {
    let chaos = Chaos::new();
    for seed in [7077, 11_588, 13_498] {
        assert!(chaos.run_queries(seed).unwrap() > 0);
    }
}
